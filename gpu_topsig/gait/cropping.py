"""Crops the frames of each pass to one figure, drops those that cannot be used, and notes the pass's facts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from gpu_topsig.columns import Columns, Ragged, offsets_of, ragged
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.masks.crop import MEASURE_COUNT, Figures, crop_figures, unpack, word_counts
from gpu_topsig.masks.foreground import map_foreground, map_stacked_foreground, possible_flashes
from gpu_topsig.masks.passes import Reel, find_passes, require_usable
from gpu_topsig.masks.quality import not_a_figure, quality
from gpu_topsig.masks.tracking import Crowd, Followed, Refused
from gpu_topsig.methods.base import FACTS
from gpu_topsig.readers.excerpts import LEAST_QUALITY

# A frame's box in the picture. The centroid is measured from the box's left side, in 1/256 pixel.
BOX_FIELDS = ("top", "left", "height", "width", "centroid")
TOP, LEFT, HEIGHT, WIDTH, CENTROID = range(5)  # the first four are as in `Figures`
SUBPIXELS = 256
LEFTWARD, UNKNOWN, RIGHTWARD = -1, 0, 1
LATER_FACTS = {"quality": 2, "people": 2, "pass_number": 5, "first_frame": 5, "last_frame": 5}  # with their versions
MASK_FACTS = ("frames", "dropped", "gaps", "direction", "short", *LATER_FACTS)
NOT_KNOWN = -1  # the number of a frame, for masks that were stored without them

STRIDE_FRAMES = 24  # about a second, at the usual rates
STRIDE_HEIGHTS = 0.8  # how far a stride goes, in heights of the figure
TRAVEL_HEIGHTS = 0.5  # a figure that moves further than this is crossing the picture
FULL_HEIGHT = 0.85  # a figure with this share of the picture's height was cropped already
SPECK_HEIGHT_RATIO = 8  # a speck is more than this many times shorter than the typical figure,
SPECK_AREA_RATIO = 25  # or more than this many times smaller
TYPICAL_AMONG = 2_000  # the largest figures of a recording, from which the typical one is taken
RIVAL_AREA = 0.3  # foreground apart from the figure that has this share of its area may be someone else,
RIVAL_FRAMES = 3  # if so many frames have it


@dataclass(frozen=True)
class Masks:
    """Cropped figures at their own resolution, with a row for each sequence.

    `bits` has each frame's rows in turn, `width // 64 + 1` words to a row.
    """

    boxes: Ragged
    bits: Ragged

    @classmethod
    def of(cls, columns: Columns) -> Masks:
        """From the columns of a mask store."""
        return cls(ragged(columns["boxes"]), ragged(columns["bits"]))

    def __len__(self) -> int:
        return len(self.boxes)

    def figures(self, row: int) -> list[np.ndarray]:
        """Booleans (row, column) for each frame of one sequence: what is in its box."""
        boxes = self.boxes[row]
        return list(map(unpack, boxes, Ragged(self.bits[row], offsets_of(word_counts(boxes)))))


class Cropped(NamedTuple):
    """One sequence's usable frames, and what was learnt of it."""

    masks: Masks
    kept: np.ndarray  # the numbers of the usable frames
    dropped: int  # how many frames were not usable
    direction: int  # LEFTWARD, UNKNOWN or RIGHTWARD
    short: bool  # whether it is less than a stride
    quality: int  # how much it looks like one figure in motion, from 0 to 100
    people: int  # how many were seen, of whom one was followed

    def columns(self, gaps: int = 0, start: int = 0, pass_number: int = 1) -> Columns:
        """As one row of a mask store. `gaps` counts the frames that the files lack, and `start` those left unread."""
        numbers = (start + self.kept).astype(np.int32)
        facts = self._asdict() | {"frames": len(numbers), "gaps": gaps, "pass_number": pass_number}
        facts |= {"first_frame": numbers[0], "last_frame": numbers[-1]}
        return {
            "boxes": self.masks.boxes,
            "bits": self.masks.bits,
            "numbers": Ragged(numbers, self.masks.boxes.offsets),
            FACTS: np.array([[facts[name] for name in MASK_FACTS]], np.int32),
        }


def crop(frames: Iterable[np.ndarray], invert: bool = False, least_quality: int = LEAST_QUALITY) -> Cropped:
    """Crop each frame to its figure, and drop those that are blank or cut off by the picture's edge."""
    (whole,) = crop_passes(frames, invert, least_quality, gap=0)
    return cast(Cropped, whole)


def crop_passes(
    frames: Iterable[np.ndarray], invert: bool, least_quality: int, gap: int, clock: np.ndarray | None = None
) -> list[Cropped | Refused]:
    """Split a recording as `find_passes` does, and `crop` each pass alone. It raises if none can be used."""
    if isinstance(frames, Followed):
        return _crop_followed(frames, invert, least_quality)
    frames = list(frames) if isinstance(frames, Iterator) else frames
    found = _find_figures(frames, invert)
    seen = _frames_with_figure(found.figures, found.shapes, invert)
    spans = find_passes(seen, gap, clock)
    if not spans or spans == [range(seen[0], seen[-1] + 1)]:
        alone = _one_person(found, frames, invert)
        return [_judge(alone, invert, least_quality, seen=seen if alone is found else None)]
    reel = Reel(frames)

    def crop_span(span: range) -> Cropped:
        return _judge(_one_person(found.during(span), reel.part(span), invert), invert, least_quality, span.start)

    if len(spans) == 1:  # with a flicker far from it
        cropped = crop_span(spans[0])
        return [cropped._replace(dropped=len(found.figures) - len(cropped.kept))]
    passes = [_or_refused(crop_span, span) for span in spans]
    require_usable(passes)
    return passes


def _crop_followed(followed: Followed, invert: bool, least_quality: int) -> list[Cropped | Refused]:
    """A video's passes were found along with its people."""

    def crop_span(person: Followed, span: range) -> Cropped:
        return _judge(_of_followed(person, span), invert, least_quality, span.start)

    if not followed.passes:
        return [crop_span(followed, range(len(followed)))]
    passes = [
        one
        if isinstance(one, Refused)
        else _or_refused(partial(crop_span, one), range(min(one.detections), max(one.detections) + 1))
        for one in followed.passes
    ]
    require_usable(passes)
    return passes


def _or_refused(crop_span: Callable[[range], Cropped], span: range) -> Cropped | Refused:
    try:
        return crop_span(span)
    except InputError as error:
        return Refused(span, str(error))


def _judge(found: _Found, invert: bool, least_quality: int, start: int = 0, seen: np.ndarray | None = None) -> Cropped:
    """Keep the usable frames of a pass that begins at `start`. `seen` has those with a figure, if they are known."""
    if seen is None:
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
    if 2 * len(usable) >= len(seen):
        score = quality(boxes, bits)
    else:  # the few frames of noise that happen not to be cut off may happen to be alike, too
        score = quality(_boxes(found.figures[seen], found.drift[seen]), found.bits_of(seen))
    if score < least_quality:
        raise EmptySequenceError(not_a_figure(score, least_quality))
    positions = _positions(figures) + drift[:, LEFT] / _usual_height(figures)
    return Cropped(
        Masks(Ragged(boxes, np.array([0, len(boxes)])), Ragged(bits, np.array([0, len(bits)]))),
        kept=start + usable,
        dropped=len(found.figures) - len(usable),
        direction=_direction(positions),
        short=is_short(positions),
        quality=min(score, found.quality),
        people=found.people,
    )


def is_short(positions: np.ndarray) -> bool:
    """Whether frames with the figure at these positions, in its heights, make less than a stride."""
    return bool(len(positions) < STRIDE_FRAMES and np.ptp(positions) < STRIDE_HEIGHTS)


class _Found(NamedTuple):
    """What was found in each frame, before any is judged."""

    figures: Figures
    bits: np.ndarray  # each figure's words in turn
    shapes: np.ndarray  # each picture's rows and columns
    drift: np.ndarray  # what to add to a figure's top and left to undo the camera's movement
    people: int = 1  # how many were seen in the whole sequence
    quality: int = 100  # by the evidence of a video, if they are from one

    @classmethod
    def gather(cls, parts: list[tuple[np.ndarray, ...]]) -> _Found:
        """From the measures, the bits and the shapes of a few frames at a time."""
        no_frames = np.zeros((0, MEASURE_COUNT), np.int64), np.zeros(0, np.uint64), np.zeros((0, 2), np.int64)
        measures, bits, shapes = map(np.concatenate, zip(no_frames, *parts, strict=True))
        return cls(Figures(measures), bits, shapes, drift=np.zeros_like(shapes))

    def during(self, frames: range) -> _Found:
        """What was found in these frames alone."""
        chosen = np.array(frames)
        return _Found(self.figures[chosen], self.bits_of(chosen), self.shapes[chosen], self.drift[chosen])

    def bits_of(self, frames: np.ndarray) -> np.ndarray:
        """The words of these ascending frames' figures."""
        if len(frames) == len(self.figures):
            return self.bits
        words = word_counts(self.figures.measures)
        first, stop = frames[0], frames[-1] + 1
        is_chosen = np.zeros(stop - first, bool)
        is_chosen[frames - first] = True
        return self.bits[words[:first].sum() : words[:stop].sum()][is_chosen.repeat(words[first:stop])]


def _find_figures(frames: Iterable[np.ndarray], invert: bool) -> _Found:
    """Each frame's largest piece, with the pieces near it."""

    def crop_some(masks: np.ndarray) -> tuple[np.ndarray, ...]:
        return *crop_figures(masks), np.full((len(masks), 2), masks.shape[1:])

    return _Found.gather(map_stacked_foreground(crop_some, frames, invert))


def _one_person(found: _Found, frames: Iterable[np.ndarray], invert: bool) -> _Found:
    """What was found in the frames or, if they show several people, one of those throughout."""
    has_rival = found.figures.elsewhere > RIVAL_AREA * found.figures.area
    if np.count_nonzero(has_rival) >= RIVAL_FRAMES and not _are_cropped_singly(found.shapes):
        crowd = Crowd()
        for mask, shape in zip(map_foreground(np.packbits, frames, invert), found.shapes, strict=True):
            crowd.add(np.unpackbits(mask, count=shape.prod()).reshape(shape))
        if crowd.has_several:
            return _of_followed(crowd.follow_one(), range(len(crowd)))
    return found


def _of_followed(followed: Followed, frames: range) -> _Found:
    """No mask of the whole picture is drawn. That would take longer than finding the person did."""
    shapes = np.array([followed.shape])
    blank = np.zeros((1, MEASURE_COUNT), np.int64), np.zeros(0, np.uint64), shapes
    parts: list[tuple[np.ndarray, ...]] = [blank] * len(frames)
    for number, detection in followed.detections.items():
        measures, bits = crop_figures(np.pad(detection.mask, 1)[np.newaxis])  # so none is on the picture's edge
        measures[:, TOP] += detection.box.top - 1
        measures[:, LEFT] += detection.box.left - 1
        parts[number - frames.start] = measures, bits, shapes
    found = _Found.gather(parts)
    for number, (across, down) in followed.drift.items():
        found.drift[number - frames.start] = round(down), round(across)
    drift = found.drift - found.drift.min(axis=0)
    return found._replace(drift=drift, people=followed.people, quality=followed.quality)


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
    covers_edge = 3 * figures.border > 2 * perimeter  # two thirds of it
    # A dark rim, such as a plot's axes leave, can keep a light background from the picture's edge.
    covers_picture = 5 * figures.area > 4 * rows * columns  # four fifths of it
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
    # The median is weighted by area, so that frames with only a speck leave it as it is.
    # The few largest weigh no more than the next, or a flash of light would make specks of all the others.
    by_area = figures.area.argsort()
    weights = np.minimum(figures.area, figures.area[by_area[-1 - possible_flashes(len(figures))]])
    weights[by_area[:-TYPICAL_AMONG]] = 0  # in a long recording, specks would add up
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
