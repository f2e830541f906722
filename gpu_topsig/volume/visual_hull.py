"""Voxel carving, 64 frames at a time and from large cubes down to voxels, so that empty space costs little.

A voxel stays if every camera that sees its centre sees foreground there, and enough cameras do see it.
A cube is dropped only when that rule would drop each of its voxels, in each frame.

Each camera's masks are packed as one picture of 64-bit words, in which bit t of a pixel is frame t. Above it stands
a pyramid of tiles, so that a few reads tell whether a large region has any foreground. A tile is the OR of its pixels.
Each level's tiles are twice as wide as the last's, up to one for the whole picture.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy import int32, int64, uint8, uint64

from gpu_topsig.backend.devices import CPU, Device, to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Pointer, Word, block, blocks, lane, lanes, tail
from gpu_topsig.backend.tables import job_table
from gpu_topsig.columns import offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.volume.footage import ROW, START, STOP, Footage
from gpu_topsig.volume.lenses import (
    BOTTOM,
    BOX_FIELDS,
    CHILD_OFFSETS,
    CHILDREN,
    LEFT,
    RIGHT,
    SIDE,
    TOP,
    UNSEEN,
    VISIBILITY,
    WHOLLY_SEEN,
    lens_table,
    pixel_boxes,
)
from gpu_topsig.volume.voxels import MAX_COORDINATE

MAX_CUBES = 1 << 16  # in one launch, and so in one frame
MAX_CAMERA_DISTANCE = 10_000  # voxels from the subject
SEARCH_MARGIN = 1.25  # the space searched reaches this many times as far as the farthest camera
CAMERA_COUNT, ROW_COUNT, LEVEL_COUNT = range(3)  # the sizes of the packed masks' tables

FRAMES_PER_WORD = 64
FINEST_SHIFT = 3  # the smallest tiles are 1 << 3 pixels wide
PAST_ANY_COLUMN = 1 << 15
# A row of pixels keeps only some columns. COLUMN_ZERO is where in `pixels` its column 0 would be.
FIRST_COLUMN, LAST_COLUMN, COLUMN_ZERO, ROW_FIELDS = range(4)
FIRST_TILE, TILES_ACROSS, LEVEL_FIELDS = range(3)  # a level of the pyramid


@dataclass(frozen=True)
class Hull:
    """What carving leaves in up to 64 frames, as cubes of 4 x 4 x 4 voxels."""

    frames: int
    corners: np.ndarray  # (cube, 3): its first voxel
    words: np.ndarray  # (cube, 64): for each voxel, a bit for each frame that has it
    votes: np.ndarray  # (cube, 64): how many cameras see each voxel that any frame has


@dataclass(frozen=True)
class _Search:
    """What is the same for all the frames of a recording."""

    corners: np.ndarray  # (cube, 3): the first voxel of each of the largest cubes
    size: int  # their side, in voxels
    lenses: np.ndarray
    voxel: float
    seen_by: int | None


def carve_hulls(
    footage: Footage, place: np.ndarray, *, voxel: float, seen_by: int | None = None, device: Device = CPU
) -> Iterator[Hull]:
    """All that carving leaves around `place`, in order of time. Voxel (i, j, k) is centred on `voxel * (i, j, k)`.

    `seen_by` defaults, in each frame, to half of the cameras that show any foreground, and at least two.
    """
    corners, size = _largest_cubes(footage, place, voxel)
    search = _Search(corners, size, lenses=lens_table(footage.cameras), voxel=voxel, seen_by=seen_by)
    for start in range(0, len(footage), FRAMES_PER_WORD):
        yield from _carve_or_halve(footage[start : start + FRAMES_PER_WORD], search, device)


def _largest_cubes(footage: Footage, place: np.ndarray, voxel: float) -> tuple[np.ndarray, int]:
    """The corners of some cubes that together hold every camera, and their side."""
    farthest = max(float(np.linalg.norm(camera.centre - place)) for camera in footage.cameras)
    if farthest > MAX_CAMERA_DISTANCE * voxel or abs(place).max() > MAX_COORDINATE * voxel:
        raise InputError(
            f"A camera is {farthest:,.0f} m from the subject, who is {abs(place).max():,.0f} m from the origin. "
            f"With voxels of {voxel} m the limits are {MAX_CAMERA_DISTANCE * voxel:,.0f} and "
            f"{MAX_COORDINATE * voxel:,.0f}. Check units."
        )
    radius = SEARCH_MARGIN * farthest / voxel
    size = SIDE
    while size * SIDE < radius:
        size *= SIDE
    first = ((place / voxel - radius) // size).astype(int64)
    last = ((place / voxel + radius) // size).astype(int64)
    cubes = first + np.argwhere(np.ones(last - first + 1))
    return cubes * size, size


def _carve_or_halve(footage: Footage, search: _Search, device: Device) -> Iterator[Hull]:
    """Carve these frames together or, if they leave too many cubes, half of them at a time."""
    hull = _carve_together(footage, search, device)
    if hull is not None:
        yield hull
    elif len(footage) > 1:
        middle = len(footage) // 2
        yield from _carve_or_halve(footage[:middle], search, device)
        yield from _carve_or_halve(footage[middle:], search, device)
    else:
        raise InputError(
            f"Frame {footage.numbers[0]} leaves more than {MAX_CUBES * CHILDREN:,} voxels of {search.voxel} m. "
            "The cameras must see the subject from different sides; check them, units and voxel."
        )


def _carve_together(footage: Footage, search: _Search, device: Device) -> Hull | None:
    """Split the cubes that survive, again and again, down to voxels. None if there come to be too many."""
    frame_bits = ONE << np.arange(len(footage), dtype=uint64)
    masks = [device.upload(array) for array in _pack_masks(footage)]
    enough_votes = device.upload(_frames_with_enough_votes(footage, frame_bits, search.seen_by))
    corners = search.corners
    size = search.size
    cube_words = np.full(len(corners), frame_bits.sum())
    while len(corners) <= MAX_CUBES:
        size //= SIDE
        boxes = device.upload(pixel_boxes(search.lenses, corners, size, search.voxel))
        inputs = [device.upload(cube_words), boxes, *masks, enough_votes]
        words = device.xp.empty((len(corners), CHILDREN), uint64)
        votes = device.xp.empty((len(corners), CHILDREN), uint8)
        device.launch(carve_cubes, len(corners), CHILDREN, *inputs, words, votes)
        words = to_host(words)
        if size == 1:
            kept = words.any(axis=1)
            return Hull(len(footage), corners[kept], words[kept], to_host(votes)[kept])
        cubes, children = np.nonzero(words)
        corners = corners[cubes] + size * CHILD_OFFSETS[children]
        cube_words = words[cubes, children]
    return None


def _frames_with_enough_votes(footage: Footage, frame_bits: np.ndarray, seen_by: int | None) -> np.ndarray:
    """For each number of cameras from 0 up, a word with the frames in which that many are enough to keep a voxel."""
    half_of_those_showing = (footage.has_foreground.sum(axis=0) + 1) // 2
    needed = np.maximum(2, half_of_those_showing) if seen_by is None else seen_by
    is_enough = np.arange(len(footage.cameras) + 1)[:, None] >= needed
    return (frame_bits * is_enough).sum(axis=1)


@kernel
def carve_cubes(
    jobs: Int,
    cube_words: Array,
    boxes: Array,
    sizes: Array,
    row_table: Array,
    pixels: Array,
    level_table: Array,
    tiles: Array,
    enough_votes: Array,
    child_words: Array,
    child_votes: Array,
) -> None:
    """Find in which of a cube's frames each of its children survives. A job is a cube, and a lane takes a child."""
    cameras = sizes[CAMERA_COUNT]
    rows = sizes[ROW_COUNT]
    levels = sizes[LEVEL_COUNT]
    for job in range(block(), jobs, blocks()):
        words = tail(child_words, job * CHILDREN)
        votes = tail(child_votes, job * CHILDREN)
        for child in range(lane(), CHILDREN, lanes()):
            words[child] = cube_words[job]
            votes[child] = uint8(0)
        for camera in range(cameras):
            own_rows = tail(row_table, ROW_FIELDS * camera * rows)
            own_levels = tail(level_table, LEVEL_FIELDS * camera * levels)
            for child in range(lane(), CHILDREN, lanes()):
                box = tail(boxes, BOX_FIELDS * ((int64(job) * cameras + camera) * CHILDREN + child))
                if (box[VISIBILITY] != UNSEEN) & (words[child] != ZERO):
                    if (box[LEFT] == box[RIGHT]) & (box[TOP] == box[BOTTOM]):
                        shown = words[child] & _foreground_at_pixel(box, own_rows, pixels)
                    else:
                        shown = words[child] & _foreground_near_box(box, own_levels, tiles)
                    # A camera cannot carve a child that is partly out of its picture.
                    words[child] = shown if box[VISIBILITY] == WHOLLY_SEEN else words[child]
                    votes[child] += uint8(shown != ZERO)
        for child in range(lane(), CHILDREN, lanes()):
            words[child] &= enough_votes[votes[child]]


@step
def _foreground_at_pixel(box: Pointer, row_table: Pointer, pixels: Array) -> Word:
    """The frames that have foreground in a box of one pixel."""
    row = tail(row_table, ROW_FIELDS * box[TOP])
    column = box[LEFT]
    is_stored = (column >= row[FIRST_COLUMN]) & (column < row[LAST_COLUMN])
    return pixels[row[COLUMN_ZERO] + column] if is_stored else ZERO


@step
def _foreground_near_box(box: Pointer, level_table: Pointer, tiles: Array) -> Word:
    """The frames that have foreground in or near a box, from the finest level at which 5 x 5 tiles cover it."""
    left = box[LEFT]
    right = box[RIGHT]
    top = box[TOP]
    bottom = box[BOTTOM]
    shift = int32(FINEST_SHIFT)
    while max(right - left, bottom - top) >> shift > 3:
        shift += int32(1)
    level = tail(level_table, LEVEL_FIELDS * (shift - FINEST_SHIFT))
    word = uint64(0)
    for row in range(int32(top >> shift), int32(bottom >> shift) + 1):
        row_tiles = tail(tiles, level[FIRST_TILE] + row * level[TILES_ACROSS])
        for column in range(int32(left >> shift), int32(right >> shift) + 1):
            word |= row_tiles[column]
    return word


# Packing the masks


def _pack_masks(footage: Footage) -> list[np.ndarray]:
    """The arguments of `carve_cubes` from `sizes` to `tiles`, for footage of at most `FRAMES_PER_WORD` frames.

    All the cameras share `pixels` and `tiles`. The tables (camera, row or level, field) say where each one's are.
    """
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
    sizes = job_table({CAMERA_COUNT: len(shapes), ROW_COUNT: row_table.shape[1], LEVEL_COUNT: len(shifts)})
    return [sizes.astype(int32), row_table, pixels, level_table, tiles]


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
