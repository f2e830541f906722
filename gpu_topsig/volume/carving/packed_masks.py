"""Up to 64 masks of each camera, packed as one picture of 64-bit words. Bit t of a pixel is frame t.

Above each picture stands a pyramid of tiles, so that a few reads tell whether a large region has any foreground.
A tile is the OR of its pixels. Each level's tiles are twice as wide as the last's, up to one for the whole picture.
"""

from typing import NamedTuple

import numpy as np
from numpy import int64, uint64

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Pointer, tail
from gpu_topsig.columns import offsets_of
from gpu_topsig.volume.footage import ROW, START, STOP, Footage

FRAMES_PER_WORD = 64
FINEST_SHIFT = 3  # the smallest tiles are 1 << 3 pixels wide
PAST_ANY_COLUMN = 1 << 15
# A row of pixels keeps only some columns. COLUMN_ZERO is where in `pixels` its column 0 would be.
FIRST_COLUMN, LAST_COLUMN, COLUMN_ZERO, ROW_FIELDS = range(4)
FIRST_TILE, TILES_ACROSS, LEVEL_FIELDS = range(3)  # a level of the pyramid


class PackedMasks(NamedTuple):
    """The words of all the cameras, and the tables that say where each row and each level is."""

    row_table: np.ndarray  # (camera, row, field)
    pixels: np.ndarray
    level_table: np.ndarray  # (camera, level, field)
    tiles: np.ndarray


def pack_masks(footage: Footage) -> PackedMasks:
    """Pack footage of at most `FRAMES_PER_WORD` frames."""
    shapes = np.array([camera.shape for camera in footage.cameras])
    coarsest_shift = max(FINEST_SHIFT, int(shapes.max()).bit_length())
    shifts = np.arange(FINEST_SHIFT, coarsest_shift + 1)
    tiles_down, tiles_across = (shapes.T[:, :, None] >> shifts) + 1  # each is (camera, level)
    level_offsets = offsets_of((tiles_down * tiles_across).ravel())
    level_table = np.empty((len(shapes), len(shifts), LEVEL_FIELDS), int64)
    level_table[..., FIRST_TILE] = level_offsets[:-1].reshape(tiles_down.shape)
    level_table[..., TILES_ACROSS] = tiles_across

    row_table = np.empty((len(shapes), shapes[:, 0].max(), ROW_FIELDS), int64)
    pixel_count = 0
    for camera, runs in enumerate(footage.runs):
        pixel_count = _lay_out_rows(runs.values, row_table[camera], pixel_count)

    pixels = np.zeros(pixel_count, uint64)
    tiles = np.zeros(level_offsets[-1], uint64)
    for camera, runs in enumerate(footage.runs):
        _draw_runs(runs.values, runs.offsets, row_table[camera], pixels, level_table[camera], tiles)
        _fill_pyramid(level_table[camera], tiles_down[camera], tiles)
    return PackedMasks(row_table, pixels, level_table, tiles)


@kernel
def _lay_out_rows(runs: Array, row_table: Array, pixel_count: Int) -> Int:
    """Give each row the columns that any frame uses, and one more. Returns `pixel_count` with those added."""
    row_table[:, FIRST_COLUMN] = PAST_ANY_COLUMN
    row_table[:, LAST_COLUMN] = -1
    for run in range(len(runs)):
        entry = tail(row_table, ROW_FIELDS * runs[run, ROW])
        entry[FIRST_COLUMN] = min(entry[FIRST_COLUMN], runs[run, START])
        entry[LAST_COLUMN] = max(entry[LAST_COLUMN], runs[run, STOP])
    for row in range(len(row_table)):
        row_table[row, COLUMN_ZERO] = pixel_count - row_table[row, FIRST_COLUMN]
        pixel_count += max(0, row_table[row, LAST_COLUMN] + 1 - row_table[row, FIRST_COLUMN])
    return pixel_count


@kernel
def _draw_runs(runs: Array, offsets: Array, row_table: Array, pixels: Array, level_table: Array, tiles: Array) -> None:
    """Draw one camera's pixels and its finest tiles. Only the ends of each run are marked, and then rows are filled."""
    for frame in range(len(offsets) - 1):
        bit = ONE << uint64(frame)
        for run in range(offsets[frame], offsets[frame + 1]):
            row_pixels = tail(pixels, row_table[runs[run, ROW], COLUMN_ZERO])
            row_pixels[runs[run, START]] ^= bit
            row_pixels[runs[run, STOP]] ^= bit
    for row in range(len(row_table)):
        row_tiles = tail(tiles, level_table[0, FIRST_TILE] + (row >> FINEST_SHIFT) * level_table[0, TILES_ACROSS])
        _fill_row(tail(row_table, ROW_FIELDS * row), tail(pixels, row_table[row, COLUMN_ZERO]), row_tiles)


@step
def _fill_row(entry: Pointer, pixels: Pointer, tiles: Pointer) -> None:
    """A running XOR fills between the marked ends, in every frame at once."""
    inside = ZERO
    for tile in range(entry[FIRST_COLUMN] >> FINEST_SHIFT, (entry[LAST_COLUMN] >> FINEST_SHIFT) + 1):
        start = max(entry[FIRST_COLUMN], tile << FINEST_SHIFT)
        stop = min(entry[LAST_COLUMN] + 1, (tile + 1) << FINEST_SHIFT)
        in_tile = ZERO
        for column in range(start, stop):
            inside ^= pixels[column]
            pixels[column] = inside
            in_tile |= inside
        tiles[tile] |= in_tile


@kernel
def _fill_pyramid(level_table: Array, tiles_down: Array, tiles: Array) -> None:
    """Fill each of one camera's coarser levels from the level below it."""
    for level in range(len(level_table) - 1):
        fine = level_table[level]
        coarse = level_table[level + 1]
        for row in range(tiles_down[level]):
            fine_row = tail(tiles, fine[FIRST_TILE] + row * fine[TILES_ACROSS])
            coarse_row = tail(tiles, coarse[FIRST_TILE] + (row >> 1) * coarse[TILES_ACROSS])
            for column in range(fine[TILES_ACROSS]):
                coarse_row[column >> 1] |= fine_row[column]
