"""Scales, centres and stacks cropped figures, in integer arithmetic so that every device agrees."""

from typing import TypeAlias

import numpy as np
from numpy import int32, int64, uint32, uint64

from gpu_topsig.backend.devices import Device
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import (
    ONE,
    ZERO,
    Array,
    Int,
    Pointer,
    Word,
    block,
    blocks,
    lane,
    lanes,
    popcount,
    tail,
)
from gpu_topsig.columns import offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.gait.masks import CENTROID, HEIGHT, SUBPIXELS, WIDTH, Masks
from gpu_topsig.gait.parameters import PARTS, Part
from gpu_topsig.topology.cubical.stacks import Stacks

FRACTION_BITS = 24  # of a column in the stack
NUDGE_BITS = 12  # of a pixel in the source

# A frame's first word, its rows, its words to a row, and the origin and step that place its edges.
Placing: TypeAlias = tuple[Int, Int, Int, Int, Int]


def align(masks: Masks, mirrored: np.ndarray, height: int, part: Part, device: Device) -> Stacks:
    """Scale each frame to `height` rows by bilinear interpolation, with the centroids on one column."""
    boxes, firsts, frames = masks.boxes.values.astype(int64), masks.boxes.offsets[:-1], masks.boxes.lengths
    heights, widths = boxes[:, HEIGHT], boxes[:, WIDTH]
    row_words = widths // 64 + 1
    bit_starts = offsets_of(heights * row_words)
    if (boxes[:, HEIGHT:CENTROID] < 1).any() or (bit_starts[masks.boxes.offsets] != masks.bits.offsets).any():
        raise InputError("These masks are damaged: their boxes do not match their bits.")
    flipped = np.repeat(mirrored, frames)
    centroids = np.where(flipped, SUBPIXELS * widths - boxes[:, CENTROID], boxes[:, CENTROID])
    # In fixed point, the edge before pixel p lands at `origin + p * step`.
    steps = (height << FRACTION_BITS) // heights
    lefts = (1 << (FRACTION_BITS - 1)) - centroids * steps // SUBPIXELS
    lefts -= np.repeat(np.minimum.reduceat(lefts, firsts) >> FRACTION_BITS << FRACTION_BITS, frames)
    rights = lefts + widths * steps
    placing = [
        bit_starts[:-1],
        heights,
        row_words,
        np.where(flipped, rights, lefts) << NUDGE_BITS,
        np.where(flipped, -steps, steps),
    ]

    columns = np.maximum.reduceat(rights, firsts) >> FRACTION_BITS
    rows = np.full_like(columns, height // PARTS[part])
    stacks = Stacks.blank(np.column_stack([frames, rows, columns]), device)
    table = np.column_stack([firsts, stacks.offsets[:-1], stacks.shapes, np.full_like(rows, height)])
    arrays = table, np.column_stack(placing), masks.bits.values
    device.launch(draw, len(masks), 128, *map(device.upload, arrays), stacks.words)
    return stacks


@step
def _mark_edges(
    line: Pointer, columns: Int, near: Pointer, far: Pointer, nudge: Int, placing: Placing, frame_bit: Word
) -> None:
    """Toggle the frame's bit wherever the nearer source row starts or stops.

    Blending in the farther row, and cutting at a half, only nudges each edge: outward where that row is set on both
    sides of it, and inward where it is set on neither.
    """
    _start, _rows, row_words, origin, stride = placing
    carried, far_carried = uint64(0), uint64(0)
    for word in range(row_words):
        edges, far_before = near[word] ^ ((near[word] << ONE) | carried), (far[word] << ONE) | far_carried
        nudged = ~(far[word] ^ far_before)
        onward, backward = nudged & (far[word] ^ near[word]), nudged & ~(far[word] ^ near[word])
        carried, far_carried = near[word] >> uint64(63), far[word] >> uint64(63)
        while edges != ZERO:
            bit = popcount(~edges & (edges - ONE))
            edges &= edges - ONE
            way = int32((onward >> uint64(bit)) & ONE) - int32((backward >> uint64(bit)) & ONE)
            position = ((64 * word + bit) << NUDGE_BITS) + way * nudge
            column = (origin + position * stride) >> (FRACTION_BITS + NUDGE_BITS)
            if uint64(column) < uint64(columns):
                line[column] ^= frame_bit


@step
def _draw_row(line: Pointer, columns: Int, bits: Array, placing: Placing, row: Int, height: Int, bit: Word) -> None:
    """Positions down the source are in units of 1 / (2 * height) of a row."""
    start, source_rows, row_words, _origin, _stride = placing
    centre = (2 * row + 1) * source_rows
    near = int32(uint32(centre) // uint32(2 * height))
    beyond = centre - (2 * near + 1) * height
    far = min(max(near + 2 * int32(beyond > 0) - 1, 0), source_rows - 1)
    away = max(beyond, -beyond)
    nudge = int32(uint32(away << NUDGE_BITS) // uint32(4 * height - 2 * away))
    rows = tail(bits, start)
    _mark_edges(line, columns, tail(rows, near * row_words), tail(rows, far * row_words), nudge, placing, bit)


@kernel
def draw(jobs: Int, table: Array, placings: Array, bits: Array, words: Array) -> None:
    """Only edges are drawn. One running XOR along each row then fills 64 frames at a time."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, 6 * job)
        frames, rows, columns, height = int32(entry[2]), int32(entry[3]), int32(entry[4]), int32(entry[5])
        for frame in range(frames):
            fields = tail(placings, 5 * (entry[0] + frame))
            placing = fields[0], int32(fields[1]), int32(fields[2]), fields[3], fields[4]
            bit = ONE << uint64(frame & 63)
            layer = tail(words, entry[1] + int64(frame >> 6) * rows * columns)
            for row in range(lane(), rows, lanes()):
                _draw_row(tail(layer, row * columns), columns, bits, placing, row + height - rows, height, bit)
        for word in range((frames + 63) >> 6):
            for row in range(lane(), rows, lanes()):
                line, inside = tail(words, entry[1] + (int64(word) * rows + row) * columns), uint64(0)
                for column in range(columns):
                    inside ^= line[column]
                    line[column] = inside
