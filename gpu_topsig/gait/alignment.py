"""Scales, centres and stacks cropped figures, in integer arithmetic so that every device agrees.

Pixels are never interpolated one by one. A row of a figure is known by its *edges*, where it starts or stops, and
bilinear scaling that is cut at a half only moves those. So the edges are drawn, and the rows are then filled in.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy import int32, int64, uint32, uint64

from gpu_topsig.backend.bits import TOP_BIT, lowest_position, without_lowest
from gpu_topsig.backend.devices import Device
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Pointer, Word, block, blocks, lane, lanes, tail
from gpu_topsig.backend.tables import job_table
from gpu_topsig.columns import offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.gait.body_grid import BodyGrid
from gpu_topsig.gait.masks import CENTROID, HEIGHT, SUBPIXELS, WIDTH, Masks
from gpu_topsig.gait.parameters import PARTS, Part, Scale
from gpu_topsig.gait.scaling import BodyRows, body_lines
from gpu_topsig.topology.cubical.stacks import Stacks

FRACTION_BITS = 24  # of a column in the stack
NUDGE_BITS = 12  # of a pixel in the source
SUBROWS = 16  # the parts of a source row in which a frame is placed
HALF_COLUMN = 1 << (FRACTION_BITS - 1)

# The job table of `draw`, with a job for each sequence. Of FULL_HEIGHT rows, the lowest ROWS are kept.
FIRST_FRAME, STACK_START, FRAMES, ROWS, COLUMNS, FULL_HEIGHT, JOB_FIELDS = range(7)

# The table of placings, with a row for each frame. The edge at source position p lands at ORIGIN + p * SCALE, where p
# has NUDGE_BITS after the point, SCALE has FRACTION_BITS, and ORIGIN has both. A mirrored frame's SCALE is negative.
# The stack's full height covers SPAN subrows of the source, from FIRST_SUBROW.
BITS_START, SOURCE_ROWS, ROW_WORDS, ORIGIN, SCALE, FIRST_SUBROW, SPAN, PLACING_FIELDS = range(8)

Placing: TypeAlias = tuple[Int, Int, Int, Int, Int, Int, Int]  # one row of that table


class Aligned(NamedTuple):
    """A batch's stacks, and where the body lies in each."""

    stacks: Stacks
    grid: BodyGrid


def align(masks: Masks, mirrored: np.ndarray, device: Device, *, height: int, part: Part, scale: Scale) -> Aligned:
    """Scale the frames into `height` rows by bilinear interpolation, with the centroids on one column."""
    placings, columns, centres = _place_frames(masks, mirrored, height, scale)
    frames = masks.boxes.lengths
    kept_rows = height // PARTS[part]
    rows = np.full_like(columns, kept_rows)
    stacks = Stacks.blank(np.column_stack([frames, rows, columns]), device)
    table = job_table(
        {
            FIRST_FRAME: masks.boxes.offsets[:-1],
            STACK_START: stacks.offsets[:-1],
            FRAMES: frames,
            ROWS: rows,
            COLUMNS: columns,
            FULL_HEIGHT: height,
        }
    )
    inputs = [device.upload(array) for array in (table, placings, masks.bits.values)]
    device.launch(draw, len(masks), 128, *inputs, stacks.words)
    body = BodyRows.within(height, scale)
    return Aligned(stacks, BodyGrid(top=body.top - (height - kept_rows), height=body.height, centres=centres))


def _place_frames(masks: Masks, mirrored: np.ndarray, height: int, scale: Scale) -> tuple[np.ndarray, ...]:
    """The table of placings; and for each sequence, how many columns its stack needs and where its centroids lie."""
    boxes = masks.boxes.values.astype(int64)
    heights = boxes[:, HEIGHT]
    widths = boxes[:, WIDTH]
    row_words = widths // 64 + 1
    bit_offsets = offsets_of(heights * row_words)
    has_empty_box = (heights < 1).any() or (widths < 1).any()
    if has_empty_box or (bit_offsets[masks.boxes.offsets] != masks.bits.offsets).any():
        raise InputError("These masks are damaged: their boxes do not match their bits.")

    first_frames = masks.boxes.offsets[:-1]
    frames = masks.boxes.lengths
    flipped = np.repeat(mirrored, frames)
    centroids = np.where(flipped, SUBPIXELS * widths - boxes[:, CENTROID], boxes[:, CENTROID])
    first_subrows, spans = _source_rows(masks, bit_offsets, height, scale)
    scales = (SUBROWS * height << FRACTION_BITS) // spans
    # Put every centroid at zero. The half makes the kernel's rounding down a rounding to the nearest column.
    lefts = HALF_COLUMN - centroids * scales // SUBPIXELS
    # Then move each sequence by whole columns, so that it starts in column 0.
    leftmost_columns = np.minimum.reduceat(lefts, first_frames) >> FRACTION_BITS
    lefts -= np.repeat(leftmost_columns << FRACTION_BITS, frames)
    rights = lefts + widths * scales
    placings = job_table(
        {
            BITS_START: bit_offsets[:-1],
            SOURCE_ROWS: heights,
            ROW_WORDS: row_words,
            ORIGIN: np.where(flipped, rights, lefts) << NUDGE_BITS,
            SCALE: np.where(flipped, -scales, scales),
            FIRST_SUBROW: first_subrows,
            SPAN: spans,
        }
    )
    columns = np.maximum.reduceat(rights, first_frames) >> FRACTION_BITS
    return placings, columns, -leftmost_columns


def _source_rows(masks: Masks, bit_offsets: np.ndarray, height: int, scale: Scale) -> tuple[np.ndarray, np.ndarray]:
    """For each frame: the subrow of its box at which the stack starts, and how many subrows the stack covers."""
    body = BodyRows.within(height, scale)
    lines = body_lines(masks, bit_offsets, scale)
    subrows_per_row = SUBROWS * lines.height / body.height
    first_subrows = SUBROWS * lines.top - body.top * subrows_per_row
    return np.rint(first_subrows).astype(int64), np.rint(height * subrows_per_row).astype(int64)


@kernel
def draw(jobs: Int, table: Array, placings: Array, bits: Array, words: Array) -> None:
    """Draw the edges of the masks' `bits` into the stacks' `words`, and then fill the rows, 64 frames at a time."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        frames = int32(entry[FRAMES])
        rows = int32(entry[ROWS])
        columns = int32(entry[COLUMNS])
        height = int32(entry[FULL_HEIGHT])
        for frame in range(frames):
            placing = _read_placing(placings, entry[FIRST_FRAME] + frame)
            frame_bit = ONE << uint64(frame & 63)
            layer = tail(words, entry[STACK_START] + int64(frame >> 6) * rows * columns)
            for row in range(lane(), rows, lanes()):
                figure_row = row + height - rows  # the lowest rows are the ones kept
                _draw_row(tail(layer, row * columns), columns, bits, placing, figure_row, height, frame_bit)
        for word in range((frames + 63) >> 6):
            for row in range(lane(), rows, lanes()):
                _fill_row(tail(words, entry[STACK_START] + (int64(word) * rows + row) * columns), columns)


@step
def _read_placing(placings: Array, frame: Int) -> Placing:
    fields = tail(placings, PLACING_FIELDS * frame)
    source_rows = int32(fields[SOURCE_ROWS])
    row_words = int32(fields[ROW_WORDS])
    return fields[BITS_START], source_rows, row_words, fields[ORIGIN], fields[SCALE], fields[FIRST_SUBROW], fields[SPAN]


@step
def _draw_row(
    line: Pointer, columns: Int, bits: Array, placing: Placing, row: Int, height: Int, frame_bit: Word
) -> None:
    """Draw the edges of one row of the scaled figure, from the two source rows that it lies between."""
    bits_start, source_rows, row_words, _origin, _scale, first_subrow, span = placing
    # Positions down the source are in units that make the centre of every row a whole number.
    half_row = SUBROWS * height
    centre = 2 * height * first_subrow + (2 * row + 1) * span
    if centre < 0 or centre >= int64(2 * half_row) * source_rows:
        return
    near_row = int32(uint64(centre) // uint64(2 * half_row))  # unsigned division is the faster
    below_near = int32(centre - int64(2 * near_row + 1) * half_row)
    toward_far = 2 * int32(below_near > 0) - 1
    far_row = min(max(near_row + toward_far, 0), source_rows - 1)
    # If the far row has the weight w, the blend passes a half at w / (2 - 2w) pixels from the near row's edge.
    far_weight = max(below_near, -below_near)
    nudge = int32(uint32(far_weight << NUDGE_BITS) // uint32(4 * half_row - 2 * far_weight))
    source = tail(bits, bits_start)
    near = tail(source, near_row * row_words)
    far = tail(source, far_row * row_words)
    _mark_edges(line, columns, near, far, nudge, placing, frame_bit)


@step
def _mark_edges(
    line: Pointer, columns: Int, near: Pointer, far: Pointer, nudge: Int, placing: Placing, frame_bit: Word
) -> None:
    """Toggle the frame's bit wherever the nearer source row starts or stops.

    Blending in the farther row, and cutting at a half, only nudges each edge: outward where that row is set on both
    sides of it, and inward where it is set on neither.
    """
    _bits_start, _source_rows, row_words, origin, scale, _first_subrow, _span = placing
    near_carry = uint64(0)  # the last pixel of the word before
    far_carry = uint64(0)
    for word in range(row_words):
        edges = near[word] ^ ((near[word] << ONE) | near_carry)
        far_edges = far[word] ^ ((far[word] << ONE) | far_carry)
        rows_differ = far[word] ^ near[word]
        nudged_onward = ~far_edges & rows_differ
        nudged_back = ~far_edges & ~rows_differ
        near_carry = near[word] >> TOP_BIT
        far_carry = far[word] >> TOP_BIT
        while edges != ZERO:
            bit = lowest_position(edges)
            edges = without_lowest(edges)
            nudge_sign = _bit_at(nudged_onward, bit) - _bit_at(nudged_back, bit)
            position = ((64 * word + bit) << NUDGE_BITS) + nudge_sign * nudge
            column = (origin + position * scale) >> (FRACTION_BITS + NUDGE_BITS)
            if column >= 0 and column < columns:
                line[column] ^= frame_bit


@step
def _bit_at(word: Word, position: Int) -> Int:
    return int32((word >> uint64(position)) & ONE)


@step
def _fill_row(line: Pointer, columns: Int) -> None:
    """Turn edges into pixels with a running XOR: a pixel is inside if an odd number of edges lead up to it."""
    inside = uint64(0)
    for column in range(columns):
        inside ^= line[column]
        line[column] = inside
