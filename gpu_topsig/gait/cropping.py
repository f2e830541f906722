"""Cropped, bit-packed figures at their own resolution: what decoding gives and a mask store keeps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gpu_topsig.columns import Columns, Ragged
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.gait.figures import FoundFigures, find_figures
from gpu_topsig.masks.crop import WORD_BITS, Figures
from gpu_topsig.masks.foreground import MAX_FLASHES
from gpu_topsig.masks.quality import not_a_figure, quality
from gpu_topsig.methods.base import FACTS
from gpu_topsig.readers.excerpts import LEAST_QUALITY

# A frame's box in the picture. The centroid is measured from the box's left side, in 1/256 pixel.
BOX_FIELDS = ("top", "left", "height", "width", "centroid")
TOP, LEFT, HEIGHT, WIDTH, CENTROID = range(5)
SUBPIXELS = 256
LEFTWARD, UNKNOWN, RIGHTWARD = -1, 0, 1

STRIDE_FRAMES = 24  # about a second, at the usual rates
STRIDE_HEIGHTS = 0.8  # how far a stride goes, in heights of the figure
TRAVEL_HEIGHTS = 0.5  # a figure that moves further than this is crossing the picture
FULL_HEIGHT = 0.85  # a figure with this share of the picture's height was cropped already
SPECK_HEIGHT_RATIO = 8  # a speck is more than this many times shorter than the typical figure,
SPECK_AREA_RATIO = 25  # or more than this many times smaller


@dataclass(frozen=True)
class Masks:
    """A row for each sequence. `bits` has each frame's rows in turn, `width // 64 + 1` words to a row."""

    boxes: Ragged
    bits: Ragged

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: slice | np.ndarray) -> Masks:
        return Masks(self.boxes[rows], self.bits[rows])

    def figures(self, row: int) -> list[np.ndarray]:
        """Booleans (row, column) for each frame of one sequence: what is in its box."""
        boxes = self.boxes[row]
        row_words = boxes[:, WIDTH] // WORD_BITS + 1
        frames = np.split(self.bits[row], np.cumsum(boxes[:, HEIGHT] * row_words)[:-1])
        return [
            np.unpackbits(bits.view(np.uint8).reshape(box[HEIGHT], -1), axis=1, count=box[WIDTH], bitorder="little") > 0
            for box, bits in zip(boxes, frames, strict=True)
        ]


@dataclass(frozen=True)
class Cropped:
    """One sequence's usable frames, and what was learnt of it."""

    masks: Masks
    kept: np.ndarray  # the numbers of the usable frames
    dropped: int  # how many frames were not usable
    direction: int  # LEFTWARD, UNKNOWN or RIGHTWARD
    short: bool  # whether it is less than a stride
    quality: int  # how much it looks like one figure in motion, from 0 to 100
    people: int  # how many were seen, of whom one was followed


def crop(frames: Iterable[np.ndarray], invert: bool = False, least_quality: int = LEAST_QUALITY) -> Cropped:
    """Crop each frame to its figure, and drop those that are blank or cut off by the picture's edge."""
    found = find_figures(list(frames) if isinstance(frames, Iterator) else frames, invert)
    seen = _frames_with_figure(found.figures, found.shapes, invert)
    usable = seen[~_cut_off(found.figures[seen], found.shapes[seen])]
    if len(usable) < 2:
        raise EmptySequenceError(f"{len(usable)} of {len(found.figures)} frames show a whole figure; two are needed.")
    figures = found.figures[usable]
    drift = found.drift[usable]
    boxes = _boxes(figures, drift)
    if _are_cropped_singly(found.shapes[usable]):  # their places are lost, and feet are steadier than heads
        boxes[:, TOP] = figures.height.max() - figures.height
    bits = found.bits_of(usable)
    # The few frames of noise that happen not to be cut off may happen to be alike, too.
    score = quality(boxes, bits) if 2 * len(usable) >= len(seen) else _quality_of(found, seen)
    if score < least_quality:
        raise EmptySequenceError(not_a_figure(score, least_quality))
    positions = _positions(figures) + drift[:, LEFT] / _usual_height(figures)
    return Cropped(
        Masks(Ragged(boxes, np.array([0, len(boxes)])), Ragged(bits, np.array([0, len(bits)]))),
        kept=usable,
        dropped=len(found.figures) - len(usable),
        direction=_direction(positions),
        short=bool(len(usable) < STRIDE_FRAMES and np.ptp(positions) < STRIDE_HEIGHTS),
        quality=min(score, found.quality),
        people=found.people,
    )


def _quality_of(found: FoundFigures, frames: np.ndarray) -> int:
    boxes = _boxes(found.figures[frames], found.drift[frames])
    return quality(boxes, found.bits_of(frames))


def _boxes(figures: Figures, drift: np.ndarray) -> np.ndarray:
    """A row of `BOX_FIELDS` for each frame, placed as a camera that kept still would have seen it."""
    corners = np.column_stack([figures.top, figures.left]) + drift
    # Rounding halves to even treats a frame and its mirror image alike.
    centroid = np.rint(figures.moment * (SUBPIXELS // 2) / figures.area)
    return np.column_stack([corners, figures.height, figures.width, centroid]).astype(np.int32)


def _positions(figures: Figures) -> np.ndarray:
    """Each centroid's distance from the picture's left side, in heights of the figure."""
    centroid_columns = figures.left + figures.moment / (2 * figures.area)
    return centroid_columns / _usual_height(figures)


def _usual_height(figures: Figures) -> float:
    """The median, in a tenth of the time that NumPy's takes for so few."""
    heights = sorted(figures.height.tolist())
    return (heights[len(heights) // 2] + heights[(len(heights) - 1) // 2]) / 2


def _direction(positions: np.ndarray) -> int:
    travel = positions[-1] - positions[0]
    if abs(travel) <= TRAVEL_HEIGHTS:
        return UNKNOWN
    return RIGHTWARD if travel > 0 else LEFTWARD


def _frames_with_figure(figures: Figures, shapes: np.ndarray, invert: bool) -> np.ndarray:
    """The numbers of the frames that show a figure. `shapes` has each picture's (rows, columns)."""
    flooded = _flooded(figures, shapes)
    _refuse_wrong_polarity(figures, shapes, flooded, invert)
    usable = np.flatnonzero((figures.area > 0) & ~flooded)
    if len(usable) == 0:
        return usable
    usable = usable[~_specks(figures[usable])]
    _refuse_time_last(figures[usable], shapes[usable])
    return usable


def _flooded(figures: Figures, shapes: np.ndarray) -> np.ndarray:
    """Whether each frame's foreground seems to be its background."""
    rows, columns = shapes.T
    perimeter = 2 * (rows + columns) - 4
    covers_edge = 3 * figures.border > 2 * perimeter
    # A dark rim, such as a plot's axes leave, can keep a light background from the picture's edge.
    covers_picture = 5 * figures.area > 4 * rows * columns
    has_holes = figures.area < figures.height * figures.width
    return covers_edge | (covers_picture & has_holes)


def _refuse_wrong_polarity(figures: Figures, shapes: np.ndarray, flooded: np.ndarray, invert: bool) -> None:
    """If most of the frames that show anything are flooded, `invert` is wrong."""
    shows_something = (figures.area > 0) & (figures.area < shapes.prod(axis=1))
    if 2 * np.count_nonzero(flooded & shows_something) > np.count_nonzero(shows_something):
        polarity = "light on dark" if invert else "dark on light"
        setting = "false" if invert else "true"
        raise InputError(f"The foreground fills the picture, so the figure seems {polarity}. Set invert={setting}.")


def _specks(figures: Figures) -> np.ndarray:
    """Whether each figure is far smaller than the typical one."""
    # The median is weighted by area, so that any number of frames with only a speck leaves it as it is.
    # The few largest weigh no more than the next, or a flash of light would make specks of all the others.
    flashes = min(len(figures) // 8, MAX_FLASHES)
    greatest_weight = np.sort(figures.area)[-1 - flashes]
    weights = np.minimum(figures.area, greatest_weight)
    too_short = SPECK_HEIGHT_RATIO * figures.height < _weighted_median(figures.height, weights)
    too_small = SPECK_AREA_RATIO * figures.area < _weighted_median(figures.area, weights)
    return too_short | too_small


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> int:
    """The least value that has half of the weight at or below it."""
    order = values.argsort()
    weight_so_far = weights[order].cumsum()
    return values[order[weight_so_far.searchsorted(weight_so_far[-1] / 2)]]


def _refuse_time_last(figures: Figures, shapes: np.ndarray) -> None:
    """Cut across time, a figure is a band from one side to the other, with space above and below it."""
    rows, columns = shapes.T
    spans_width = figures.width == columns
    has_margins = (figures.top > 0) & (figures.bottom < rows)
    if 2 * np.count_nonzero(spans_width) > len(figures) and has_margins.all():
        raise InputError(
            "The figure is a band from side to side, so time seems to be the array's last axis. "
            "It must be (frame, row, column): use np.moveaxis(array, -1, 0)."
        )


def _cut_off(figures: Figures, shapes: np.ndarray) -> np.ndarray:
    """Whether each figure is entering or leaving the picture. Ready-cropped frames touch their edges by design."""
    cut = np.zeros(len(figures), bool)
    if len(figures) == 0 or _are_cropped_singly(shapes):
        return cut
    rows, columns = shapes[0]
    at_sides = [figures.left == 0, figures.right == columns]
    at_top_and_bottom = [figures.top == 0, figures.bottom == rows]
    travels = np.ptp(_positions(figures)) > TRAVEL_HEIGHTS
    reaches_every_edge = all(touches.any() for touches in at_sides + at_top_and_bottom)
    if reaches_every_edge and not travels:  # all were cropped to one box around the whole motion
        return cut
    fills_height = _usual_height(figures) >= FULL_HEIGHT * rows
    for touches in at_sides:
        if travels:
            cut |= touches
        elif not fills_height and _is_seldom(touches):
            cut |= touches & (2 * figures.width < columns)  # a centred figure reaches a side only by being wide
    for touches in at_top_and_bottom:
        if not fills_height and _is_seldom(touches):
            cut |= touches
    return cut


def _are_cropped_singly(shapes: np.ndarray) -> bool:
    """Whether each frame was cropped to a box of its own."""
    return bool((shapes != shapes[0]).any())


def _is_seldom(happens: np.ndarray) -> bool:
    return bool(2 * np.count_nonzero(happens) < len(happens))


LATER_FACTS = ("quality", "people")  # which the first version of a mask store lacks
MASK_FACTS = ("frames", "dropped", "gaps", "direction", "short", *LATER_FACTS)


def frames_to_masks(
    frames: Iterable[np.ndarray], *, invert: bool, gaps: int = 0, least_quality: int = LEAST_QUALITY
) -> Columns:
    """Crop one sequence's frames to its figure, as one row. `gaps` counts the frames that its files lack."""
    return cropped_to_columns(crop(frames, invert, least_quality), gaps)


def cropped_to_columns(cropped: Cropped, gaps: int) -> Columns:
    """One sequence's masks and facts, as one row."""
    facts = {
        "frames": len(cropped.masks.boxes.values),
        "dropped": cropped.dropped,
        "gaps": gaps,
        "direction": cropped.direction,
        "short": cropped.short,
        "quality": cropped.quality,
        "people": cropped.people,
    }
    return {
        "boxes": cropped.masks.boxes,
        "bits": cropped.masks.bits,
        FACTS: np.array([[facts[name] for name in MASK_FACTS]], np.int32),
    }
