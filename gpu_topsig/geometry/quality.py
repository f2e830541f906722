"""How much a sequence of cropped masks looks like one figure in motion.

Nothing here knows a person's shape, so a bend, a jump, a horse or a pendulum scores as well as a walk does. A figure
keeps its shape from one frame to the next or, if it turns quickly, its area. And it is in few pieces along any row.
Noise and scenery fail one test or the other.
"""

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, Array, Int, popcount
from gpu_topsig.geometry.figure import HEIGHT, WIDTH, WORD_BITS, WORD_SHIFT, crop_figures

LEAST_QUALITY = 60  # out of 100
PAIRS = 24  # of successive frames that are compared
GRID = 32  # points a side, at which they are compared
AREA_STRICTNESS = 5  # a power: an area that changes by an eighth then scores a half
MOST_SWERVE = 0.7  # how much a fast move may differ from the one before it, as a share of its length
TIDY_RUNS = 4.0  # a figure has up to so many runs of foreground in an average row


def quality(boxes: np.ndarray, bits: np.ndarray) -> int:
    """From 0 to 100. `boxes` has each frame's top, left, height and width, and `bits` is as from `crop_figures`."""
    boxes = np.ascontiguousarray(boxes[:, :4], np.int64)
    words = boxes[:, HEIGHT] * (boxes[:, WIDTH] // WORD_BITS + 1)
    if len(boxes) < 2 or boxes[:, HEIGHT:].min() < 1 or words.sum() != len(bits):
        return 0
    return round(100 * _score(boxes, np.cumsum(words) - words, bits))


def quality_of_masks(masks: np.ndarray) -> int:
    """The same, from booleans (frame, row, column) of which none is blank."""
    return quality(*crop_figures(masks))


def not_a_figure(score: int) -> str:
    """Why a sequence with too low a score is refused."""
    return (
        f"The foreground is not one figure: it is in shreds, or changes wholly from frame to frame. Its quality is "
        f"{score} of 100, and {LEAST_QUALITY} is needed. `topsig preview` shows it."
    )


@kernel
def _score(boxes: Array, starts: Array, bits: Array) -> float:
    pairs = min(PAIRS, len(boxes) - 1)
    by_shape = 0.0
    by_area = 0.0
    for pair in range(pairs):
        first = pair * (len(boxes) - 1) // pairs
        second = first + 1
        side = max(boxes[first, HEIGHT:].max(), boxes[second, HEIGHT:].max())
        if _leaps_at_random(boxes, first, side):
            continue
        before = _sample(boxes[first], bits[starts[first] :], side)
        after = _sample(boxes[second], bits[starts[second] :], side)
        area, runs = _area_and_runs(boxes[first], bits[starts[first] :])
        next_area, _ = _area_and_runs(boxes[second], bits[starts[second] :])
        same_shape = _share_near(before, after) * _share_near(after, before)
        same_area = (min(area, next_area) / max(area, next_area, 1)) ** AREA_STRICTNESS
        tidiness = min(1.0, TIDY_RUNS * boxes[first, HEIGHT] / max(runs, 1)) ** 2
        by_shape += same_shape * tidiness
        by_area += same_area * tidiness
    return max(by_shape, by_area) / pairs


@kernel
def _leaps_at_random(boxes: Array, first: Int, side: Int) -> bool:
    """Whether a box is far away in the next frame. Something small and fast is too, but it holds its course."""
    move = boxes[first + 1, :HEIGHT] - boxes[first, :HEIGHT]
    if np.abs(move).max() <= 2 * side:
        return False
    if len(boxes) == 2:
        return True
    other = first - 1 if first else 1
    other_move = boxes[other + 1, :HEIGHT] - boxes[other, :HEIGHT]
    return np.abs(move - other_move).max() > MOST_SWERVE * np.abs(move).max()


@kernel
def _sample(box: Array, bits: Array, side: Int) -> Array:
    """A word for each row of a square grid that is centred on the box, with a blank row above and below."""
    grid = np.zeros(GRID + 2, np.uint64)
    row_words = box[WIDTH] // WORD_BITS + 1
    for down in range(GRID):
        row = (GRID * box[HEIGHT] + (2 * down + 1 - GRID) * side) // (2 * GRID)
        if row < 0 or row >= box[HEIGHT]:
            continue
        for across in range(GRID):
            column = (GRID * box[WIDTH] + (2 * across + 1 - GRID) * side) // (2 * GRID)
            if 0 <= column < box[WIDTH]:
                word = bits[row * row_words + (column >> WORD_SHIFT)]
                grid[down + 1] |= ((word >> np.uint64(column % WORD_BITS)) & ONE) << np.uint64(across + 2)
    return grid


@step
def _share_near(grid: Array, other: Array) -> float:
    """The share of a grid's points that are within a row and two columns of one of the other's."""
    points = 0
    near = 0
    for row in range(1, GRID + 1):
        reach = other[row - 1] | other[row] | other[row + 1]
        reach |= (reach << ONE) | (reach >> ONE)
        reach |= (reach << ONE) | (reach >> ONE)
        points += popcount(grid[row])
        near += popcount(grid[row] & reach)
    return near / points if points else 1.0


@step
def _area_and_runs(box: Array, bits: Array) -> tuple[Int, Int]:
    area = 0
    runs = 0
    carry = np.uint64(0)  # a row's last bit is always clear, so nothing is carried into the next row
    for index in range(box[HEIGHT] * (box[WIDTH] // WORD_BITS + 1)):
        word = bits[index]
        area += popcount(word)
        runs += popcount(word & ~((word << ONE) | carry))
        carry = word >> np.uint64(WORD_BITS - 1)
    return area, runs
