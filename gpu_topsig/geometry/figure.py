"""Finds the figure in one binary frame. These kernels run on the CPU, beside the decoder."""

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, Array, Int
from gpu_topsig.topology.forests import root

ROW, START, STOP = range(3)  # a run of foreground along a row


@kernel
def crop_figure(mask: Array) -> tuple[Array, Array]:
    """The figure's (top, left, height, width, area, moment, border), and its rows as bits.

    `moment` is twice the sum of its pixel centres' distances from `left`. `border` counts the foreground
    on the picture's edge. Each row of bits has `width // 64 + 1` words.
    """
    rows, columns = mask.shape
    runs = _find_runs(mask)
    measures = np.zeros(7, np.int64)
    if len(runs) == 0:
        return measures, np.zeros(0, np.uint64)
    for row, start, stop in runs:
        measures[6] += stop - start if row in (0, rows - 1) else (start == 0) + (stop == columns)
    runs = runs[_belongs_to_figure(runs, rows)]
    top, left = runs[0, ROW], runs[:, START].min()
    height, width = runs[-1, ROW] + 1 - top, runs[:, STOP].max() - left
    bits = np.zeros((height, width // 64 + 1), np.uint64)
    for row, start, stop in runs:
        measures[4] += stop - start
        measures[5] += (stop - start) * (start + stop - 2 * left)
        for word in range((start - left) >> 6, ((stop - left) >> 6) + 1):
            bits[row - top, word] |= _bits_below(stop - left - 64 * word) ^ _bits_below(start - left - 64 * word)
    measures[0], measures[1], measures[2], measures[3] = top, left, height, width
    return measures, bits.ravel()


@step
def _bits_below(position: Int) -> Int:
    return ~np.uint64(0) if position > 63 else (ONE << np.uint64(max(position, 0))) - ONE


@kernel
def _find_runs(mask: Array) -> Array:
    rows, columns = mask.shape
    in_column, changes = np.zeros(columns, np.uint8), np.zeros(rows, np.int32)
    for row in range(rows):
        pixels, count = mask[row], np.int32(mask[row, 0])
        for column in range(columns):
            in_column[column] |= pixels[column]
        for column in range(columns - 1):
            count = np.int32(count + (pixels[column + 1] > pixels[column]))
        changes[row] = count
    runs = np.empty((changes.sum(), 3), np.int32)
    first, last = int(in_column.argmax()), int(columns - in_column[::-1].argmax())
    edges, found = np.empty(columns + 2, np.int32), 0
    for row in range(rows):
        if changes[row] == 0:
            continue
        filled, previous = 0, np.uint8(0)
        for column, pixel in enumerate(mask[row, first:last]):  # no branch, as edges are unpredictable
            edges[filled] = first + column
            filled += pixel != previous
            previous = pixel
        edges[filled] = last
        for run in range(changes[row]):
            runs[found, ROW], runs[found, START], runs[found, STOP] = row, edges[2 * run], edges[2 * run + 1]
            found += 1
    return runs


@kernel
def _belongs_to_figure(runs: Array, rows: Int) -> Array:
    """The figure is the largest piece, with each piece that lies near a larger piece of the figure.

    Near means within twice the side of a square of the piece's area, and half that of the largest piece.
    So a loose head or foot stays, and a speck goes.
    """
    row_starts = np.searchsorted(runs[:, ROW], np.arange(rows + 1))
    piece = np.arange(len(runs))
    for run in range(len(runs)):
        row = runs[run, ROW]
        if row > 0:
            above = _first_reaching(runs, row_starts[row - 1], row_starts[row], runs[run, START])
            while above < row_starts[row] and runs[above, START] <= runs[run, STOP]:
                first, second = root(piece, run), root(piece, above)
                piece[max(first, second)] = min(first, second)
                above += 1
    area = np.zeros(len(runs), np.int64)
    for run in range(len(runs)):
        piece[run] = piece[piece[run]]
        area[piece[run]] += runs[run, STOP] - runs[run, START]
    largest = area.argmax()
    kept = np.arange(len(runs)) == largest
    strays = np.flatnonzero(piece != largest)
    for run in strays[np.argsort(-area[piece[strays]], kind="mergesort")]:
        own = piece[run]
        reach = 1 + int(min(2 * np.sqrt(area[own]), np.sqrt(area[largest]) / 2))
        for row in range(max(0, runs[run, ROW] - reach), min(rows, runs[run, ROW] + reach + 1)):
            if kept[own]:
                break
            other = _first_reaching(runs, row_starts[row], row_starts[row + 1], runs[run, START] - reach + 1)
            while other < row_starts[row + 1] and runs[other, START] < runs[run, STOP] + reach:
                kept[own] |= kept[piece[other]] and (area[piece[other]] > area[own] or piece[other] == largest)
                other += 1
    return kept[piece]


@step
def _first_reaching(runs: Array, low: Int, high: Int, column: Int) -> Int:
    """The first of these runs that stops at or after a column."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if runs[middle, STOP] < column else (low, middle)
    return low
