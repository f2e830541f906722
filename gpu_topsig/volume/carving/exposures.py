"""Up to 64 frames of each camera as one picture of words, in which bit t of a pixel is frame t."""

from typing import NamedTuple

import numpy as np
from numpy import int64, uint64

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Pointer, tail
from gpu_topsig.columns import offsets_of
from gpu_topsig.geometry.cameras import ROW, START, STOP, Footage

FRAMES = 64
FINEST = 3  # the smallest tiles are 2 ** 3 pixels wide
FIRST, LAST, ORIGIN = range(3)  # a line: the columns that it keeps, and where in `pixels` column 0 would be


class Exposures(NamedTuple):
    """A tile is the OR of its pixels. Each level's tiles are twice as wide as the last's, up to one for the picture."""

    lines: np.ndarray  # (camera, row, 3)
    pixels: np.ndarray
    levels: np.ndarray  # (camera, level, 2): where the level starts in `tiles`, and how many it has in a row
    tiles: np.ndarray


def expose(footage: Footage) -> Exposures:
    shapes = np.array([camera.shape for camera in footage.cameras])
    shifts = np.arange(FINEST, max(FINEST, int(shapes.max()).bit_length()) + 1)
    tile_rows, tile_columns = (shapes.T[:, :, None] >> shifts) + 1
    starts = offsets_of((tile_rows * tile_columns).ravel())
    levels = np.stack([starts[:-1].reshape(tile_rows.shape), tile_columns], axis=2)
    lines = np.empty((len(shapes), shapes[:, 0].max(), 3), int64)
    size = 0
    for runs, own_lines in zip(footage.runs, lines, strict=True):
        size = lay_out_lines(runs.values, own_lines, size)
    pixels, tiles = np.zeros(size, uint64), np.zeros(starts[-1], uint64)
    for runs, own_lines, own_levels, own_rows in zip(footage.runs, lines, levels, tile_rows, strict=True):
        draw_runs(runs.values, runs.offsets, own_lines, pixels, own_levels, own_rows, tiles)
    return Exposures(lines, pixels, levels, tiles)


@kernel
def lay_out_lines(runs: Array, lines: Array, size: Int) -> Int:
    """Each line keeps only the columns that any frame uses, and one more. Returns the new size of `pixels`."""
    lines[:, FIRST], lines[:, LAST] = 1 << 15, -1
    for run in range(len(runs)):
        line = tail(lines, 3 * runs[run, ROW])
        line[FIRST], line[LAST] = min(line[FIRST], runs[run, START]), max(line[LAST], runs[run, STOP])
    for row in range(len(lines)):
        lines[row, ORIGIN] = size - lines[row, FIRST]
        size += max(0, lines[row, LAST] + 1 - lines[row, FIRST])
    return size


@step
def _fill_line(line: Pointer, pixels: Pointer, tiles: Pointer) -> None:
    """Only edges are drawn. One running XOR then fills every frame."""
    inside = ZERO
    for tile in range(line[FIRST] >> FINEST, (line[LAST] >> FINEST) + 1):
        used = ZERO
        for column in range(max(line[FIRST], tile << FINEST), min(line[LAST] + 1, (tile + 1) << FINEST)):
            inside ^= pixels[column]
            pixels[column] = inside
            used |= inside
        tiles[tile] |= used


@kernel
def draw_runs(
    runs: Array, offsets: Array, lines: Array, pixels: Array, levels: Array, tile_rows: Array, tiles: Array
) -> None:
    for frame in range(len(offsets) - 1):
        for run in range(offsets[frame], offsets[frame + 1]):
            line = tail(pixels, lines[runs[run, ROW], ORIGIN])
            line[runs[run, START]] ^= ONE << uint64(frame)
            line[runs[run, STOP]] ^= ONE << uint64(frame)
    for row in range(len(lines)):
        finest = tail(tiles, levels[0, 0] + (row >> FINEST) * levels[0, 1])
        _fill_line(tail(lines, 3 * row), tail(pixels, lines[row, ORIGIN]), finest)
    for level in range(1, len(levels)):
        for row in range(tile_rows[level - 1]):
            finer = tail(tiles, levels[level - 1, 0] + row * levels[level - 1, 1])
            coarser = tail(tiles, levels[level, 0] + (row >> 1) * levels[level, 1])
            for column in range(levels[level - 1, 1]):
                coarser[column >> 1] |= finer[column]
