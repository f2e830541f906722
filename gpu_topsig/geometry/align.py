"""Scales, centres and stacks cropped figures, in integer arithmetic so that every device agrees."""

import numpy as np
from numpy import int32, int64, uint64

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
from gpu_topsig.geometry.masks import CENTROID, HEIGHT, SUBPIXELS, WIDTH, Masks
from gpu_topsig.topology.stacks import Stacks

PARTS = {"body": 1, "legs": 4}  # each keeps the lowest 1/n of the rows
FRACTION_BITS = 24


def align(masks: Masks, mirrored: np.ndarray, height: int, part: str, device: Device) -> Stacks:
    """Scale each frame to `height` rows by nearest neighbour, with the centroids on one column."""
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
        np.where(flipped, rights, lefts),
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
def _mark_edges(line: Pointer, columns: Int, source: Pointer, placing: Pointer, frame_bit: Word) -> None:
    """Toggle the frame's bit wherever one row of its figure starts or stops."""
    carried = uint64(0)
    for word in range(int32(placing[2])):
        edges = source[word] ^ ((source[word] << ONE) | carried)
        carried = source[word] >> uint64(63)
        while edges != ZERO:
            pixel = 64 * word + popcount(~edges & (edges - ONE))
            edges &= edges - ONE
            column = (placing[3] + pixel * placing[4]) >> FRACTION_BITS
            if uint64(column) < uint64(columns):
                line[column] ^= frame_bit


@kernel
def draw(jobs: Int, table: Array, placings: Array, bits: Array, words: Array) -> None:
    """Only edges are drawn. One running XOR along each row then fills 64 frames at a time."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, 6 * job)
        frames, rows, columns, height = int32(entry[2]), int32(entry[3]), int32(entry[4]), int32(entry[5])
        for frame in range(frames):
            placing = tail(placings, 5 * (entry[0] + frame))
            layer = tail(words, entry[1] + int64(frame >> 6) * rows * columns)
            for row in range(lane(), rows, lanes()):
                nearest = (2 * (row + height - rows) + 1) * int32(placing[1]) // (2 * height)
                source = tail(bits, placing[0] + nearest * placing[2])
                _mark_edges(tail(layer, row * columns), columns, source, placing, ONE << uint64(frame & 63))
        for word in range((frames + 63) >> 6):
            for row in range(lane(), rows, lanes()):
                line, inside = tail(words, entry[1] + (int64(word) * rows + row) * columns), uint64(0)
                for column in range(columns):
                    inside ^= line[column]
                    line[column] = inside
