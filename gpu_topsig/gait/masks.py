"""Cropped, bit-packed figures at their own resolution: what decoding gives and a mask store keeps."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gpu_topsig.columns import Ragged
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.geometry.figure import crop_figure
from gpu_topsig.geometry.foreground import map_foreground

# A frame's box in the picture. The centroid is measured from the box's left side, in 1/256 pixel.
BOX_FIELDS = ("top", "left", "height", "width", "centroid")
TOP, LEFT, HEIGHT, WIDTH, CENTROID = range(5)
AREA, MOMENT, BORDER = range(4, 7)  # in what `crop_figure` measures
SUBPIXELS = 256
LEFTWARD, UNKNOWN, RIGHTWARD = -1, 0, 1

STRIDE_FRAMES = 24  # about a second, at the usual rates
STRIDE_HEIGHTS = 0.8
FLASHES = 3


@dataclass(frozen=True)
class Masks:
    """A row for each sequence. `bits` has each frame's rows in turn, `width // 64 + 1` words to a row."""

    boxes: Ragged
    bits: Ragged

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: slice | np.ndarray) -> Masks:
        return Masks(self.boxes[rows], self.bits[rows])


@dataclass(frozen=True)
class Cropped:
    """One sequence's usable frames."""

    masks: Masks
    dropped: int
    direction: int
    short: bool


def crop(frames: Iterable[np.ndarray], invert: bool = False) -> Cropped:
    """Crop each frame to its figure, and drop those that are blank or cut off by the picture's edge."""
    found = map_foreground(lambda mask: (*crop_figure(mask.view(np.uint8)), mask.shape), frames, invert)
    measures = np.array([measure for measure, _, _ in found], np.int64).reshape(-1, 7)
    sizes = np.array([shape for _, _, shape in found]).reshape(-1, 2)
    usable = _holds_figure(measures, sizes, invert)
    _refuse_time_last(measures[usable], sizes[usable])
    usable[usable] = ~_cut_off(measures[usable], sizes[usable])
    if usable.sum() < 2:
        raise EmptySequenceError(f"{usable.sum()} of {len(found)} frames show a whole figure; two are needed.")
    measures = measures[usable]
    area, moment = measures[:, AREA], measures[:, MOMENT]
    # Rounding halves to even treats a frame and its mirror image alike.
    boxes = np.column_stack([measures[:, :4], np.rint(moment * (SUBPIXELS // 2) / area)]).astype(np.int32)
    bits = np.concatenate([found[frame][1] for frame in np.flatnonzero(usable)])
    places = _places(measures)
    direction = int(np.sign(places[-1] - places[0])) if abs(places[-1] - places[0]) > 0.5 else UNKNOWN
    short = len(boxes) < STRIDE_FRAMES and np.ptp(places) < STRIDE_HEIGHTS
    masks = Masks(Ragged.from_rows([boxes]), Ragged.from_rows([bits]))
    return Cropped(masks, len(found) - len(boxes), direction, bool(short))


def _holds_figure(measures: np.ndarray, sizes: np.ndarray, invert: bool) -> np.ndarray:
    """False for blank frames, for those with nothing but specks, and for those flooded with foreground."""
    heights, area, border = measures[:, HEIGHT], measures[:, AREA], measures[:, BORDER]
    flooded = 3 * border > 2 * (2 * sizes.sum(axis=1) - 4)
    # A dark rim, such as a plot's axes leave, can keep a light background from the picture's edge.
    flooded |= (5 * area > 4 * sizes.prod(axis=1)) & (area < heights * measures[:, WIDTH])
    patterned = (area > 0) & (area < sizes.prod(axis=1))
    if 2 * (flooded & patterned).sum() > patterned.sum():
        cause, fix = ("light on dark", "false") if invert else ("dark on light", "true")
        raise InputError(f"The foreground fills the picture, so the figure seems {cause}. Set invert={fix}.")
    present = (area > 0) & ~flooded
    if not present.any():
        return present
    # Weighted by area, so that any number of frames with only a speck leaves the typical figure as it is.
    # The few largest weigh no more than the next, or a flash of light would make specks of all the others.
    weights = np.minimum(area[present], np.sort(area[present])[-1 - min(present.sum() // 8, FLASHES)])
    typical_height, typical_area = np.quantile(
        [heights[present], area[present]], 0.5, axis=1, weights=weights, method="inverted_cdf"
    )
    return present & (8 * heights >= typical_height) & (25 * area >= typical_area)


def _refuse_time_last(measures: np.ndarray, sizes: np.ndarray) -> None:
    """Cut across time, a figure is a band from one side to the other, with space above and below it."""
    spans_width = measures[:, WIDTH] == sizes[:, 1]
    has_margins = (measures[:, TOP] > 0) & (measures[:, TOP] + measures[:, HEIGHT] < sizes[:, 0])
    if 2 * spans_width.sum() > len(measures) and has_margins.all():
        raise InputError(
            "The figure is a band from side to side, so time seems to be the array's last axis. "
            "It must be (frame, row, column): use np.moveaxis(array, -1, 0)."
        )


def _cut_off(measures: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Frames whose figure is entering or leaving. Ready-cropped frames touch their edges by design."""
    cut = np.zeros(len(measures), bool)
    if len(measures) == 0 or (sizes != sizes[0]).any():
        return cut
    top, left, height, width = measures[:, :4].T
    rows, columns = sizes[0]
    sides, ends = (left == 0, left + width == columns), (top == 0, top + height == rows)
    travels = np.ptp(_places(measures)) > 0.5
    if not travels and all(touches.any() for touches in (*sides, *ends)):  # one box around the whole motion
        return cut
    fills_height = np.median(height) >= 0.85 * rows
    for touches in sides:
        if travels:
            cut |= touches
        elif not fills_height and touches.mean() < 0.5:
            cut |= touches & (2 * width < columns)  # a centred figure reaches a side only by being wide
    for touches in () if fills_height else ends:
        cut |= touches & (touches.mean() < 0.5)
    return cut


def _places(measures: np.ndarray) -> np.ndarray:
    """Each centroid's distance from the picture's left side, in heights of the figure."""
    return (measures[:, LEFT] + measures[:, MOMENT] / (2 * measures[:, AREA])) / np.median(measures[:, HEIGHT])
