"""Chooses the scale and the ground line of each frame.

Scaling each frame to one height shrinks a body whose arms go up, and passes every error at the head or the feet on to
the whole figure. So by default a sequence has one scale, which follows only slow changes in the person's distance.

All of this runs on the host whatever the device, and uses only operations that every machine rounds alike.
"""

from typing import NamedTuple

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, Int, Pointer, tail
from gpu_topsig.gait.masks import HEIGHT, TOP, Masks
from gpu_topsig.gait.parameters import Scale

REACH = 20  # how many frames to either side a trend looks: about a stride
REFITS = 3  # how often a trend is fitted again, each time with less weight on the frames that stray from it
TOLERANCE = 0.01  # of the figure's height: a frame that strays less than this keeps its full weight
# The root of the figure's area changes as its height does if the distance changes, but by a quarter of that or
# less if the person bends or reaches up. This share parts the two.
DISTANCE_SHARE = 0.6
USUAL_SPREAD = 0.05  # of the height: about how far the head rises and falls in a walk
# The room in a stack, in heights of the body.
ROOM_ABOVE = 1 / 4
ROOM_BELOW = 1 / 12
STANDING_QUANTILE = 0.95


class BodyRows(NamedTuple):
    """Where the body lies among the rows of a stack."""

    top: int  # how many rows are above its head
    height: int

    @classmethod
    def within(cls, rows: int, scale: Scale) -> "BodyRows":
        """Under one scale for the sequence, there is room for raised arms above, and for a step or a landing below."""
        if scale == "frame":
            return cls(top=0, height=rows)
        height = 3 * rows // 4
        below = rows // 16
        return cls(top=rows - height - below, height=height)


class BodyLines(NamedTuple):
    """Where the body lies in each frame, in that frame's pixels."""

    top: np.ndarray  # from the top of the frame's box down to the line of the head
    height: np.ndarray  # from that line down to the ground


def body_lines(masks: Masks, bit_offsets: np.ndarray, scale: Scale) -> BodyLines:
    """The lines for every frame of a batch. `bit_offsets` says where each frame's bits start, and the last's stop."""
    box_tops = masks.boxes.values[:, TOP].astype(float)
    box_heights = masks.boxes.values[:, HEIGHT].astype(float)
    if scale == "frame":
        return BodyLines(top=np.zeros_like(box_tops), height=box_heights)
    grounds, heights = _follow_distance(masks, bit_offsets, box_tops, box_heights)
    lines = BodyLines(top=grounds - heights - box_tops, height=heights)
    offsets = masks.boxes.offsets
    is_cut = np.logical_or.reduceat(_sticks_out(lines, box_heights), offsets[:-1])
    for sequence in np.flatnonzero(is_cut):
        frames = slice(offsets[sequence], offsets[sequence + 1])
        cutting = BodyLines(lines.top[frames], lines.height[frames])
        lines.top[frames], lines.height[frames] = _make_room(cutting, box_heights[frames])
    return lines


def _sticks_out(lines: BodyLines, box_heights: np.ndarray) -> np.ndarray:
    """Whether each frame's box reaches above or below the stack."""
    above = lines.top > ROOM_ABOVE * lines.height
    below = box_heights - lines.top > (1 + ROOM_BELOW) * lines.height
    return above | below


def _make_room(lines: BodyLines, box_heights: np.ndarray) -> BodyLines:
    """Lines that cut nothing off one sequence, as for someone who mostly sits or lies, or who leaps."""
    grounds = lines.top + lines.height
    heights = np.minimum(lines.height, box_heights.max())
    standing = np.quantile(box_heights / heights, STANDING_QUANTILE, method="lower")
    if standing > 1 + ROOM_ABOVE:
        heights *= standing
    heights = np.maximum(heights, box_heights / (1 + ROOM_ABOVE + ROOM_BELOW))
    grounds = grounds.clip(box_heights - ROOM_BELOW * heights, (1 + ROOM_ABOVE) * heights)
    return BodyLines(top=grounds - heights, height=heights)


def _follow_distance(
    masks: Masks, bit_offsets: np.ndarray, tops: np.ndarray, box_heights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's ground line in its picture, and the body's height there."""
    sequences = _Sequences(masks.boxes.offsets)
    areas = np.add.reduceat(np.bitwise_count(masks.bits.values), bit_offsets[:-1], dtype=np.int64)
    tolerances = TOLERANCE * sequences.means(box_heights)
    grounds, head_lines, sizes = (
        sequences.trends(values, tolerances) for values in (tops + box_heights, tops, np.sqrt(areas))
    )
    shortest = sequences.of_frames(np.minimum.reduceat(box_heights, sequences.starts))
    tallest = sequences.of_frames(np.maximum.reduceat(box_heights, sequences.starts))
    heights = (grounds - head_lines).clip(shortest, tallest)
    steady_heights = np.maximum(sequences.of_frames(_usual_heights(sequences, grounds - tops)), shortest)
    distance_changes = sequences.of_frames(_distance_changes(sequences, heights, sizes))
    return grounds, np.where(distance_changes, heights, steady_heights)


class _Sequences:
    """Works on each sequence's part of an array that has a value for every frame of a batch."""

    def __init__(self, offsets: np.ndarray) -> None:
        self.offsets = offsets
        self.starts = offsets[:-1]
        self.lengths = np.diff(offsets)
        self._numbers = self.of_frames(np.arange(len(self.starts)))

    def of_frames(self, values: np.ndarray) -> np.ndarray:
        """Each sequence's value, for each of its frames."""
        return values.repeat(self.lengths)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """They are added one by one, in order, so that every machine rounds alike."""
        return np.bincount(self._numbers, values)

    def means(self, values: np.ndarray) -> np.ndarray:
        """The sums, shared among the frames."""
        return self.sums(values) / self.lengths

    def medians(self, values: np.ndarray) -> np.ndarray:
        """Of two middle values, the greater."""
        return values[np.lexsort((values, self._numbers))[self.starts + self.lengths // 2]]

    def trends(self, values: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
        """The slow part of the values. Each sequence has its own tolerance of those that stray."""
        trends = np.empty_like(values)
        fit_trends(self.offsets, values, tolerances, np.ones_like(values), trends)
        return trends


def _usual_heights(sequences: _Sequences, heights: np.ndarray) -> np.ndarray:
    """The mean of those that are near the median. It is finer than a pixel, and raised arms do not move it."""
    medians = sequences.of_frames(sequences.medians(heights))
    is_near = np.abs(heights - medians) <= USUAL_SPREAD * np.abs(medians)
    return sequences.sums(heights * is_near) / sequences.sums(is_near)


def _distance_changes(sequences: _Sequences, heights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Whether each figure's size goes up and down with its height, each as a share of its own mean."""
    frames = sequences.of_frames(sequences.lengths)
    height_changes = heights * frames / sequences.of_frames(sequences.sums(heights)) - 1
    size_changes = sizes * frames / sequences.of_frames(sequences.sums(sizes)) - 1
    together = sequences.sums(height_changes * size_changes)
    alone = sequences.sums(height_changes * height_changes)
    return together > DISTANCE_SHARE * alone


@kernel
def fit_trends(offsets: Array, values: Array, tolerances: Array, weights: Array, trends: Array) -> None:
    """Fill `trends` with local straight lines. Reweighting brings them near to the least absolute deviations."""
    for sequence in range(len(tolerances)):
        first = offsets[sequence]
        frames = offsets[sequence + 1] - first
        own_values = tail(values, first)
        own_weights = tail(weights, first)
        trend = tail(trends, first)
        for _ in range(1 + REFITS):
            for frame in range(frames):
                trend[frame] = _local_line(own_values, own_weights, frames, frame)
            for frame in range(frames):
                own_weights[frame] = 1 / max(abs(own_values[frame] - trend[frame]), tolerances[sequence])


@step
def _local_line(values: Pointer, weights: Pointer, frames: Int, frame: Int) -> float:
    """The value at a frame of the weighted least-squares line through its neighbours, the nearer counting more."""
    total = times = squared_times = rises = timed_rises = 0.0
    for other in range(max(frame - REACH, 0), min(frame + REACH + 1, frames)):
        time = float(other - frame)
        rise = values[other] - values[frame]
        weight = weights[other] * (REACH + 1 - abs(time))
        total += weight
        times += weight * time
        squared_times += weight * time * time
        rises += weight * rise
        timed_rises += weight * time * rise
    determinant = total * squared_times - times * times
    if determinant <= 0:  # a lone frame
        return values[frame]
    return values[frame] + (squared_times * rises - times * timed_rises) / determinant
