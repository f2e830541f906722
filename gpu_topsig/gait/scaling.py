"""Chooses the scale and the ground line of each frame.

Scaling each frame to one height shrinks a body whose arms go up, and passes every error at the head or the feet on to
the whole figure. So by default a sequence has one scale, which follows only slow changes in the person's distance.

The kernel here runs on the host whatever the device, and uses only operations that every machine rounds alike.
"""

import math
from typing import NamedTuple

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, Int, popcount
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
MOST_LOST = 0.03  # of an average frame's rows. A sequence that would lose less, as to a few bad masks, keeps its lines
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
    bits = np.require(masks.bits.values, np.uint64, ["C", "W"])
    grounds, heights = follow_distance(masks.boxes.offsets, box_tops, box_heights, bit_offsets, bits)
    lines = BodyLines(top=grounds - heights - box_tops, height=heights)
    offsets = masks.boxes.offsets
    lost = np.add.reduceat(_share_outside(lines, box_heights), offsets[:-1]) / masks.boxes.lengths
    for sequence in np.flatnonzero(lost > MOST_LOST):
        frames = slice(offsets[sequence], offsets[sequence + 1])
        cutting = BodyLines(lines.top[frames], lines.height[frames])
        lines.top[frames], lines.height[frames] = _make_room(cutting, box_heights[frames])
    return lines


def _share_outside(lines: BodyLines, box_heights: np.ndarray) -> np.ndarray:
    """How much of each frame's box is above or below the stack."""
    above = lines.top - ROOM_ABOVE * lines.height
    below = box_heights - lines.top - (1 + ROOM_BELOW) * lines.height
    return (above.clip(0) + below.clip(0)) / box_heights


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


@kernel
def follow_distance(
    offsets: Array, tops: Array, box_heights: Array, bit_offsets: Array, bits: Array
) -> tuple[Array, Array]:
    """Each frame's ground line in its picture, and the body's height there. `offsets` parts the sequences."""
    bottoms = tops + box_heights
    sizes = np.zeros(len(tops))
    for frame in range(len(tops)):
        area = 0
        for word in range(bit_offsets[frame], bit_offsets[frame + 1]):
            area += popcount(bits[word])
        sizes[frame] = math.sqrt(area)

    grounds = np.zeros(len(tops))
    heights = np.zeros(len(tops))
    head_lines = np.zeros(len(tops))
    size_trends = np.zeros(len(tops))
    weights = np.zeros(len(tops))
    for sequence in range(len(offsets) - 1):
        frames = slice(offsets[sequence], offsets[sequence + 1])
        tolerance = TOLERANCE * box_heights[frames].mean()
        _fit_trend(bottoms[frames], tolerance, weights[frames], grounds[frames])
        _fit_trend(tops[frames], tolerance, weights[frames], head_lines[frames])
        _fit_trend(sizes[frames], tolerance, weights[frames], size_trends[frames])
        shortest = box_heights[frames].min()
        tallest = box_heights[frames].max()
        for frame in range(frames.start, frames.stop):
            heights[frame] = min(max(grounds[frame] - head_lines[frame], shortest), tallest)
        if not _distance_changes(heights[frames], size_trends[frames]):
            heights[frames] = max(_usual_height(grounds[frames] - tops[frames]), shortest)
    return grounds, heights


@kernel
def _usual_height(heights: Array) -> float:
    """The mean of those that are near the median. It is finer than a pixel, and raised arms do not move it."""
    median = np.sort(heights)[len(heights) // 2]
    return heights[np.abs(heights - median) <= USUAL_SPREAD * abs(median)].mean()


@step
def _fit_trend(values: Array, tolerance: float, weights: Array, trend: Array) -> None:
    """Fill `trend` with local straight lines. Reweighting brings them near to the least absolute deviations."""
    for frame in range(len(values)):
        weights[frame] = 1.0
    for _ in range(1 + REFITS):
        for frame in range(len(values)):
            trend[frame] = _local_line(values, weights, frame)
        for frame in range(len(values)):
            weights[frame] = 1 / max(abs(values[frame] - trend[frame]), tolerance)


@step
def _local_line(values: Array, weights: Array, frame: Int) -> float:
    """The value at a frame of the weighted least-squares line through its neighbours, the nearer counting more."""
    total = times = squared_times = rises = timed_rises = 0.0
    for other in range(max(frame - REACH, 0), min(frame + REACH + 1, len(values))):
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


@step
def _distance_changes(heights: Array, sizes: Array) -> bool:
    """Whether the figure's size goes up and down with its height, each as a share of its own mean."""
    total_height = total_size = 0.0
    for frame in range(len(heights)):
        total_height += heights[frame]
        total_size += sizes[frame]
    together = alone = 0.0
    for frame in range(len(heights)):
        height_change = heights[frame] * len(heights) / total_height - 1
        size_change = sizes[frame] * len(heights) / total_size - 1
        together += height_change * size_change
        alone += height_change * height_change
    return together > DISTANCE_SHARE * alone
