"""How much a sequence of cropped masks looks like one figure in motion.

Nothing here knows a person's shape, so a bend, a jump, a horse or a pendulum scores as well as a walk does. A figure
keeps its shape from one frame to the next or, if it turns quickly, its area. And it is tidy: it is in few pieces along
any row or, if it has many limbs, it has few pieces and holes in all. Noise and scenery fail one test or the other.
"""

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Pointer, popcount, tail
from gpu_topsig.masks.crop import HEIGHT, LEFT, TOP, WIDTH, WORD_BITS, WORD_SHIFT, crop_figures, unpack, word_counts

PAIRS = 24  # of successive frames that are compared
GRID = 32  # points a side, at which they are compared
GRID_WORDS = GRID + 2  # one for each row, with a blank row above and below
BOX_FIELDS = 4
AREA_STRICTNESS = 5  # a power: an area that changes by an eighth then scores a half
MAX_SWERVE = 0.7  # how much a fast move may differ from the one before it, as a share of its length
TIDY_RUNS = 4.0  # a figure has up to so many runs of foreground in an average row
TIDY_OUTLINES = 12.0  # or else up to so many pieces and holes


def quality(boxes: np.ndarray, bits: np.ndarray) -> int:
    """From 0 to 100. `boxes` has each frame's top, left, height and width, and `bits` is as from `crop_figures`."""
    boxes = np.ascontiguousarray(boxes[:, :BOX_FIELDS], np.int64)
    words = word_counts(boxes)
    if len(boxes) < 2 or boxes[:, HEIGHT:].min() < 1 or words.sum() != len(bits):
        return 0
    starts = np.cumsum(words) - words
    pairs = min(PAIRS, len(boxes) - 1)
    frames = np.arange(pairs) * (len(boxes) - 1) // pairs
    likeness = np.zeros((2, pairs))
    tidiness = np.ones(pairs)
    _compare_pairs(boxes, starts, bits, frames, np.zeros(2 * GRID_WORDS, np.uint64), likeness, tidiness)
    for pair in np.flatnonzero(tidiness < 1):
        frame = frames[pair]
        outlines = _count_outlines(unpack(boxes[frame], bits[starts[frame] : starts[frame + 1]]))
        tidiness[pair] = max(tidiness[pair], min(1, TIDY_OUTLINES / max(outlines, 1)))
    return round(100 * float((likeness @ tidiness**2).max()) / pairs)


def quality_of_masks(masks: np.ndarray) -> int:
    """The same, from booleans (frame, row, column) of which none is blank."""
    return quality(*crop_figures(masks))


def not_a_figure(score: int, least_quality: int) -> str:
    """Why a sequence with too low a score is refused."""
    return (
        f"The foreground is not one figure: it is in shreds, or changes wholly from frame to frame. Its quality is "
        f"{score} of 100, and {least_quality} is needed. `topsig preview` shows it. If it is good, lower least_quality."
    )


def _count_outlines(figure: np.ndarray) -> int:
    """How many pieces and holes a figure has."""
    import cv2  # late, so that parameters can be checked without it

    outlines, _ = cv2.findContours(figure.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return len(outlines)


@kernel
def _compare_pairs(
    boxes: Array, starts: Array, bits: Array, frames: Array, grids: Array, likeness: Array, tidiness: Array
) -> None:
    """Fill in how like the next each of these frames is, in shape and in area, and how tidy its rows are."""
    before = tail(grids, 0)
    after = tail(grids, GRID_WORDS)
    for pair in range(len(frames)):
        first = frames[pair]
        box = tail(boxes, BOX_FIELDS * first)
        next_box = tail(box, BOX_FIELDS)
        side = max(max(box[HEIGHT], box[WIDTH]), max(next_box[HEIGHT], next_box[WIDTH]))
        if _leaps_at_random(box, first, len(boxes), side):
            continue
        _sample(box, tail(bits, starts[first]), side, before)
        _sample(next_box, tail(bits, starts[first + 1]), side, after)
        area, runs = _area_and_runs(box, tail(bits, starts[first]))
        next_area, _ = _area_and_runs(next_box, tail(bits, starts[first + 1]))
        likeness[0, pair] = _share_near(before, after) * _share_near(after, before)
        likeness[1, pair] = (min(area, next_area) / max(area, next_area, 1)) ** AREA_STRICTNESS
        tidiness[pair] = min(1.0, TIDY_RUNS * box[HEIGHT] / max(runs, 1))


@step
def _leaps_at_random(box: Pointer, frame: Int, frames: Int, side: Int) -> bool:
    """Whether a box is far away in the next frame. Something small and fast is too, but it holds its course."""
    down, across = _move(box)
    length = max(abs(down), abs(across))
    if length <= 2 * side:
        return False
    if frames == 2:
        return True
    other_down, other_across = _move(tail(box, -BOX_FIELDS if frame else BOX_FIELDS))
    return max(abs(down - other_down), abs(across - other_across)) > MAX_SWERVE * length


@step
def _move(box: Pointer) -> tuple[Int, Int]:
    """How far a box goes down and across by the next frame."""
    return box[BOX_FIELDS + TOP] - box[TOP], box[BOX_FIELDS + LEFT] - box[LEFT]


@step
def _sample(box: Pointer, bits: Pointer, side: Int, grid: Pointer) -> None:
    """Fill in the words of a square grid that is centred on the box."""
    height = box[HEIGHT]
    row_words = box[WIDTH] // WORD_BITS + 1
    for down in range(GRID):
        grid[down + 1] = ZERO
    for across in range(GRID):
        column = (GRID * box[WIDTH] + (2 * across + 1 - GRID) * side) // (2 * GRID)
        if column < 0 or column >= box[WIDTH]:
            continue
        for down in range(GRID):
            row = (GRID * height + (2 * down + 1 - GRID) * side) // (2 * GRID)
            if 0 <= row < height:
                word = bits[row * row_words + (column >> WORD_SHIFT)]
                grid[down + 1] |= ((word >> np.uint64(column % WORD_BITS)) & ONE) << np.uint64(across + 2)


@step
def _share_near(grid: Pointer, other: Pointer) -> float:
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
def _area_and_runs(box: Pointer, bits: Pointer) -> tuple[Int, Int]:
    area = 0
    runs = 0
    carry = np.uint64(0)  # a row's last bit is always clear, so nothing is carried into the next row
    for index in range(box[HEIGHT] * (box[WIDTH] // WORD_BITS + 1)):
        word = bits[index]
        area += popcount(word)
        runs += popcount(word & ~((word << ONE) | carry))
        carry = word >> np.uint64(WORD_BITS - 1)
    return area, runs
