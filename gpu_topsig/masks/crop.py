"""Finds the figure in each of a stack of binary frames. The kernel runs on the CPU, beside the decoder.

A frame is handled as *runs*: stretches of foreground along a row. Runs that touch, if only at a corner, form a *piece*.
"""

from __future__ import annotations

import math

import numpy as np

from gpu_topsig.backend.bits import TOP_BIT, lowest_position, without_lowest
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Pointer, Word, tail
from gpu_topsig.topology.forests import root

# The fields of a run. The last two are filled in for a piece's first run, whose number the piece has.
START, STOP, ROW, PIECE_AREA, IS_KEPT, RUN_FIELDS = range(6)
MEASURE_COUNT = 8
TOP, LEFT, HEIGHT, WIDTH, AREA, MOMENT, BORDER, ELSEWHERE = range(MEASURE_COUNT)  # the measures of a figure
WORD_BITS = 64
WORD_SHIFT = 6  # shifting by it divides by WORD_BITS


class Figures:
    """The measures (frame, measure) of several frames' figures, by name. Each has a value for each frame."""

    def __init__(self, measures: np.ndarray) -> None:
        self.measures = measures
        self.top = measures[:, TOP]
        self.left = measures[:, LEFT]
        self.height = measures[:, HEIGHT]
        self.width = measures[:, WIDTH]
        self.area = measures[:, AREA]
        self.moment = measures[:, MOMENT]  # twice the sum of the pixel centres' distances from `left`
        self.border = measures[:, BORDER]  # how much foreground, of the figure or not, is on the picture's edge
        self.elsewhere = measures[:, ELSEWHERE]  # how much foreground is not of the figure

    @property
    def bottom(self) -> np.ndarray:
        """The row after each figure's last."""
        return self.top + self.height

    @property
    def right(self) -> np.ndarray:
        """The column after each figure's last."""
        return self.left + self.width

    def __len__(self) -> int:
        return len(self.measures)

    def __getitem__(self, frames: np.ndarray) -> Figures:
        return Figures(self.measures.take(frames, axis=0))


def crop_figures(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From booleans (frame, row, column): the measures that `Figures` describes, and each figure's rows in turn.

    The rows are bits, `width // 64 + 1` words to a row. A blank frame has none, and its measures are zero.
    """
    frames, rows, columns = masks.shape
    packed = np.packbits(masks, bitorder="little")
    pixels = np.zeros(masks.size // WORD_BITS + 2, np.uint64)  # reading a word looks into the next
    pixels.view(np.uint8)[: len(packed)] = packed

    max_runs = rows * (columns // 2 + 1) + 1  # only those that are found take up memory
    runs = np.empty(max_runs * RUN_FIELDS, np.int64)
    pieces = np.empty(max_runs, np.int64)
    row_starts = np.zeros(rows + 1, np.int64)
    measures = np.zeros((frames, MEASURE_COUNT), np.int64)
    bits = np.empty(frames * rows * (columns // WORD_BITS + 1), np.uint64)
    words = crop_frames(pixels, rows, columns, runs, pieces, row_starts, measures, bits)
    return measures, bits[:words].copy()


def word_counts(boxes: np.ndarray) -> np.ndarray:
    """How many words each figure's bits take. Each row of `boxes` starts with the top, left, height and width."""
    return boxes[:, HEIGHT] * ((boxes[:, WIDTH] >> WORD_SHIFT) + 1)


def unpack(box: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """One figure's bits as booleans (row, column)."""
    rows = bits.view(np.uint8).reshape(box[HEIGHT], -1)
    return np.unpackbits(rows, axis=1, count=box[WIDTH], bitorder="little").view(bool)


@kernel
def crop_frames(
    pixels: Array, rows: Int, columns: Int, runs: Array, pieces: Array, row_starts: Array, measures: Array, bits: Array
) -> Int:
    """Fill in each frame's `measures` and `bits`, and say how many words those take. `pixels` has no padding."""
    words = 0
    own_runs = tail(runs, 0)
    own_pieces = tail(pieces, 0)
    starts = tail(row_starts, 0)  # for each row, the number of its first run
    for frame in range(len(measures)):
        count = _find_runs(tail(pixels, 0), frame * rows * columns, rows, columns, own_runs, starts)
        if count == 0:
            continue
        figure = tail(measures, MEASURE_COUNT * frame)
        figure[BORDER] = _pixels_on_border(own_runs, count, rows, columns)
        _join_touching(own_runs, count, starts, own_pieces)
        largest = _weigh_pieces(own_runs, count, own_pieces)
        while _keep_near_pieces(own_runs, rows, starts, own_pieces, largest):
            pass
        count = _drop_others(own_runs, count, own_pieces, figure)
        words += _draw_figure(own_runs, count, figure, tail(bits, words))
    return words


@step
def _find_runs(pixels: Pointer, first_pixel: Int, rows: Int, columns: Int, runs: Pointer, row_starts: Pointer) -> Int:
    """List a frame's runs in reading order, and count them."""
    found = 0  # edges, at which runs start and stop by turns
    for row in range(rows):
        carry = ZERO  # the last pixel of the word before
        for column in range(0, columns, WORD_BITS):
            word = _word_from(pixels, first_pixel + row * columns + column) & _bits_below(columns - column)
            edges = word ^ ((word << ONE) | carry)
            carry = word >> TOP_BIT
            while edges != ZERO:
                run = tail(runs, RUN_FIELDS * (found >> 1))
                run[START + (found & 1)] = column + lowest_position(edges)
                run[ROW] = row
                edges = without_lowest(edges)
                found += 1
        runs[RUN_FIELDS * (found >> 1) + STOP] = columns  # in case a run is still open
        found += found & 1
        row_starts[row + 1] = found >> 1
    return found >> 1


@step
def _word_from(pixels: Pointer, position: Int) -> Word:
    """The 64 bits that start at any position."""
    words = tail(pixels, position >> WORD_SHIFT)
    shift = np.uint64(position) & TOP_BIT
    return (words[0] >> shift) | (words[1] << ONE << (TOP_BIT - shift))


@step
def _bits_below(position: Int) -> Word:
    """A word with every bit set below a position, which may lie outside the word."""
    if position >= WORD_BITS:
        return ~ZERO
    return (ONE << np.uint64(max(position, 0))) - ONE


@step
def _pixels_on_border(runs: Pointer, count: Int, rows: Int, columns: Int) -> Int:
    pixels = 0
    for index in range(count):
        run = tail(runs, RUN_FIELDS * index)
        if run[ROW] == 0 or run[ROW] == rows - 1:
            pixels += run[STOP] - run[START]
        else:
            pixels += run[START] == 0
            pixels += run[STOP] == columns
    return pixels


@step
def _join_touching(runs: Pointer, count: Int, row_starts: Pointer, pieces: Pointer) -> None:
    """Make `pieces` a union-find forest, in which a parent comes before its children."""
    for index in range(count):
        run = tail(runs, RUN_FIELDS * index)
        pieces[index] = own_root = index
        stop = row_starts[run[ROW]]
        above = _first_reaching(runs, row_starts[max(run[ROW] - 1, 0)], stop, run[START])
        while above < stop and runs[RUN_FIELDS * above + START] <= run[STOP]:
            other_root = root(pieces, above)
            later_root = max(own_root, other_root)
            own_root = min(own_root, other_root)
            pieces[later_root] = own_root
            above += 1


@step
def _weigh_pieces(runs: Pointer, count: Int, pieces: Pointer) -> Int:
    """Give each run its piece, and each piece its area. The first of the largest is kept, and is returned."""
    for index in range(count):
        run = tail(runs, RUN_FIELDS * index)
        run[PIECE_AREA] = run[IS_KEPT] = 0
        piece = pieces[index] = pieces[pieces[index]]  # its parent comes earlier, and so points at the root by now
        runs[RUN_FIELDS * piece + PIECE_AREA] += run[STOP] - run[START]
    largest = greatest_area = 0
    for index in range(count):
        if runs[RUN_FIELDS * index + PIECE_AREA] > greatest_area:
            largest = index
            greatest_area = runs[RUN_FIELDS * index + PIECE_AREA]
    runs[RUN_FIELDS * largest + IS_KEPT] = 1
    return largest


@step
def _keep_near_pieces(runs: Pointer, rows: Int, row_starts: Pointer, pieces: Pointer, largest: Int) -> bool:
    """Keep each piece that is near a larger one that is kept, and say whether there was any.

    Near means within twice the side of a square of the piece's area, and half that of the largest piece.
    So a loose head or foot stays, and a speck goes.
    """
    has_grown = False
    furthest = math.sqrt(runs[RUN_FIELDS * largest + PIECE_AREA]) / 2
    for index in range(row_starts[rows]):
        piece = tail(runs, RUN_FIELDS * pieces[index])
        if piece[IS_KEPT]:
            continue
        run = tail(runs, RUN_FIELDS * index)
        reach = 1 + int(min(2 * math.sqrt(piece[PIECE_AREA]), furthest))
        for row in range(max(0, run[ROW] - reach), min(rows, run[ROW] + reach + 1)):
            other = _first_reaching(runs, row_starts[row], row_starts[row + 1], run[START] - reach + 1)
            while other < row_starts[row + 1] and runs[RUN_FIELDS * other + START] < run[STOP] + reach:
                neighbour = tail(runs, RUN_FIELDS * pieces[other])
                if neighbour[IS_KEPT] and (neighbour[PIECE_AREA] > piece[PIECE_AREA] or pieces[other] == largest):
                    piece[IS_KEPT] = 1
                    has_grown = True
                other += 1
    return has_grown


@step
def _first_reaching(runs: Pointer, low: Int, high: Int, column: Int) -> Int:
    """The first of the runs from `low` up to `high` that stops at or after a column, or else `high`."""
    while low < high:
        middle = (low + high) >> 1
        if runs[RUN_FIELDS * middle + STOP] < column:
            low = middle + 1
        else:
            high = middle
    return low


@step
def _drop_others(runs: Pointer, count: Int, pieces: Pointer, figure: Pointer) -> Int:
    """Move the runs of the kept pieces to the front, count them, and measure their box."""
    kept = right = 0
    left = 1 << 62
    for index in range(count):
        run = tail(runs, RUN_FIELDS * index)
        if runs[RUN_FIELDS * pieces[index] + IS_KEPT]:
            left = min(left, run[START])
            right = max(right, run[STOP])
            for field in range(ROW + 1):
                runs[RUN_FIELDS * kept + field] = run[field]
            kept += 1
        else:
            figure[ELSEWHERE] += run[STOP] - run[START]
    figure[TOP] = runs[ROW]
    figure[LEFT] = left
    figure[HEIGHT] = runs[RUN_FIELDS * (kept - 1) + ROW] + 1 - runs[ROW]
    figure[WIDTH] = right - left
    return kept


@step
def _draw_figure(runs: Pointer, count: Int, figure: Pointer, bits: Pointer) -> Int:
    """Set the bits of a figure's runs, and measure their area and moment. Returns how many words it has."""
    row_words = (figure[WIDTH] >> WORD_SHIFT) + 1
    for word in range(figure[HEIGHT] * row_words):
        bits[word] = ZERO
    area = moment = 0
    for index in range(count):
        run = tail(runs, RUN_FIELDS * index)
        start = run[START] - figure[LEFT]
        stop = run[STOP] - figure[LEFT]
        area += stop - start
        moment += (stop - start) * (start + stop)
        line = tail(bits, (run[ROW] - figure[TOP]) * row_words)
        for word in range(start >> WORD_SHIFT, (stop >> WORD_SHIFT) + 1):
            line[word] |= _bits_below(stop - WORD_BITS * word) ^ _bits_below(start - WORD_BITS * word)
    figure[AREA] = area
    figure[MOMENT] = moment
    return figure[HEIGHT] * row_words
