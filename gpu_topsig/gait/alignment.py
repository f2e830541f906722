"""Mirrors, scales and centres cropped figures, and stacks them along time.

Scaling each frame to one height shrinks a body whose arms go up, and passes every error at the head or the feet on to
the whole figure. So by default a sequence has one scale, which follows only slow changes in the person's distance.
It is chosen on the host, with operations that every machine rounds alike. The rest is in integers, so devices agree.

Pixels are never interpolated one by one. A row of a figure is known by its *edges*, where it starts or stops, and
bilinear scaling that is cut at a half only moves those. So the edges are drawn, and the rows are then filled in.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy import int32, int64, uint32, uint64

from gpu_topsig.backend.bits import TOP_BIT, lowest_position, without_lowest
from gpu_topsig.backend.devices import Device
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Pointer, Word, block, blocks, lane, lanes, tail
from gpu_topsig.backend.tables import job_table
from gpu_topsig.columns import Columns, dense, offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.gait.cropping import CENTROID, HEIGHT, MASK_FACTS, RIGHTWARD, SUBPIXELS, TOP, WIDTH, Masks
from gpu_topsig.gait.parameters import PARTS, GaitParameters, Part, Scale
from gpu_topsig.methods.base import FACTS, LABEL_VALUES
from gpu_topsig.methods.parameters import TRUTHS
from gpu_topsig.topology.cubical.stacks import Stacks

# The body's grid.
BODY_CELLS = 32  # from the head to the ground
CELLS_ABOVE = 8  # for raised arms
GRID_ROWS = CELLS_ABOVE + BODY_CELLS
GRID_COLUMNS = 32  # half on each side of the centroids

MIRROR_LABEL_VALUES = TRUTHS | {"right": True, "left": False}

REACH = 20  # how many frames to either side a trend looks: about a stride
REFITS = 3  # how often a trend is fitted again, each time with less weight on the frames that stray from it
TOLERANCE = 0.01  # of the figure's height: a frame that strays less than this keeps its full weight
# The root of the figure's area changes as its height does if the distance changes, but by a quarter of that or
# less if the person bends or reaches up. This share parts the two.
DISTANCE_SHARE = 0.6
USUAL_SPREAD = 0.05  # of the height: about how far the head rises and falls in a walk
# The room in a stack, in heights of the body.
ROOM_ABOVE = 1 / 4
ROOM_BELOW = 1 / 12
STANDING_QUANTILE = 0.95  # of the heights of someone who is mostly down

FRACTION_BITS = 24  # of a column in the stack
NUDGE_BITS = 12  # of a pixel in the source
SUBROWS = 16  # the parts of a source row in which a frame is placed
HALF_COLUMN = 1 << (FRACTION_BITS - 1)
DRAW_LANES = 128

# The job table of `draw`, with a job for each sequence. Of FULL_HEIGHT rows, the lowest ROWS are kept.
FIRST_FRAME, STACK_START, FRAMES, ROWS, COLUMNS, FULL_HEIGHT, JOB_FIELDS = range(7)

# The table of placings, with a row for each frame. The edge at source position p lands at ORIGIN + p * SCALE, where p
# has NUDGE_BITS after the point, SCALE has FRACTION_BITS, and ORIGIN has both. A mirrored frame's SCALE is negative.
# The stack's full height covers SPAN subrows of the source, from FIRST_SUBROW.
BITS_START, SOURCE_ROWS, ROW_WORDS, ORIGIN, SCALE, FIRST_SUBROW, SPAN, PLACING_FIELDS = range(8)

Placing: TypeAlias = tuple[Int, Int, Int, Int, Int, Int, Int]  # one row of that table


@dataclass(frozen=True)
class BodyGrid:
    """Where a grid of square cells on the body lies in each stack. What is beyond it counts in the nearest cell."""

    top: int  # the stack's row at which the head starts; below zero if only the legs were kept
    height: int  # of the body, in rows
    centres: np.ndarray  # for each stack: the column on whose left edge the centroids lie

    @property
    def cell_size(self) -> float:
        """The side of a cell, in pixels."""
        return self.height / BODY_CELLS

    def corner(self, stack: int) -> tuple[float, float]:
        """The row and the column of a stack at which the grid starts."""
        return self.top - CELLS_ABOVE * self.cell_size, self.centres[stack] - GRID_COLUMNS / 2 * self.cell_size

    def cell_rows(self, rows: np.ndarray) -> np.ndarray:
        """The grid's row for each of these rows of a stack."""
        cells = CELLS_ABOVE + (rows - self.top) * BODY_CELLS // self.height
        return cells.clip(0, GRID_ROWS - 1)

    def cell_columns(self, from_centre: np.ndarray) -> np.ndarray:
        """The grid's column for pixels that are so many columns to the right of the centre."""
        # A pixel counts where its middle is, so that a mirror image gives the mirrored cells.
        cells = GRID_COLUMNS // 2 + (2 * from_centre + 1) * BODY_CELLS // (2 * self.height)
        return cells.clip(0, GRID_COLUMNS - 1)


class Aligned(NamedTuple):
    """A batch's stacks, and where the body lies in each."""

    stacks: Stacks
    grid: BodyGrid


def masks_to_stacks(masks: Columns, parameters: GaitParameters, device: Device) -> Aligned:
    """Align a batch of a mask store's rows."""
    mirrored = are_mirrored(masks, parameters.mirror)
    height, part, scale = parameters.height, parameters.part, parameters.scale
    return align(Masks.of(masks), mirrored, device, height=height, part=part, scale=scale)


def are_mirrored(masks: Columns, mirror: str) -> np.ndarray:
    """Whether to mirror each sequence, by a rule or by the label that `mirror` names."""
    directions = dense(masks[FACTS])[:, MASK_FACTS.index("direction")]
    if mirror == "auto":
        return directions == RIGHTWARD
    if mirror in ("always", "never"):
        return np.full(len(directions), mirror == "always")
    if LABEL_VALUES not in masks:
        raise InputError(f"mirror must be one of auto, always, never, not {mirror!r}. Only a sweep has labels.")
    values = dense(masks[LABEL_VALUES])
    for value in values:
        if value.lower() not in MIRROR_LABEL_VALUES:
            allowed = ", ".join(MIRROR_LABEL_VALUES)
            raise InputError(f"To decide mirroring, label {mirror!r} must be one of {allowed}, not {value!r}.")
    return np.array([MIRROR_LABEL_VALUES[value.lower()] for value in values], bool)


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
    device.launch(draw, len(masks), DRAW_LANES, *inputs, stacks.words)
    body_top, body_height = _body_rows(height, scale)
    return Aligned(stacks, BodyGrid(top=body_top - (height - kept_rows), height=body_height, centres=centres))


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
    body_top, body_height = _body_rows(height, scale)
    head_lines, body_heights = _body_lines(masks, bit_offsets, scale)
    subrows_per_row = SUBROWS * body_heights / body_height
    first_subrows = np.rint(SUBROWS * head_lines - body_top * subrows_per_row).astype(int64)
    spans = np.rint(height * subrows_per_row).astype(int64)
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


# Choosing the scale


def _body_rows(rows: int, scale: Scale) -> tuple[int, int]:
    """How many of a stack's rows are above the body, and how many it takes."""
    if scale == "frame":
        return 0, rows
    height = 3 * rows // 4  # which leaves room for raised arms above, and for a step or a landing below
    below = rows // 16
    return rows - height - below, height


def _body_lines(masks: Masks, bit_offsets: np.ndarray, scale: Scale) -> tuple[np.ndarray, np.ndarray]:
    """In each frame's pixels: from the top of its box down to the line of the head, and from there to the ground."""
    box_tops = masks.boxes.values[:, TOP].astype(float)
    box_heights = masks.boxes.values[:, HEIGHT].astype(float)
    if scale == "frame":
        return np.zeros_like(box_tops), box_heights
    grounds, heights = _follow_distance(masks, bit_offsets, box_tops, box_heights)
    heads = grounds - heights - box_tops
    sticks_out = (heads > ROOM_ABOVE * heights) | (box_heights - heads > (1 + ROOM_BELOW) * heights)
    offsets = masks.boxes.offsets
    for sequence in np.flatnonzero(np.logical_or.reduceat(sticks_out, offsets[:-1])):
        frames = slice(offsets[sequence], offsets[sequence + 1])
        heads[frames], heights[frames] = _make_room(heads[frames], heights[frames], box_heights[frames])
    return heads, heights


def _make_room(heads: np.ndarray, heights: np.ndarray, box_heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lines that cut nothing off one sequence, as for someone who mostly sits or lies, or who leaps."""
    grounds = heads + heights
    heights = np.minimum(heights, box_heights.max())
    standing = np.quantile(box_heights / heights, STANDING_QUANTILE, method="lower")
    if standing > 1 + ROOM_ABOVE:
        heights *= standing
    heights = np.maximum(heights, box_heights / (1 + ROOM_ABOVE + ROOM_BELOW))
    grounds = grounds.clip(box_heights - ROOM_BELOW * heights, (1 + ROOM_ABOVE) * heights)
    return grounds - heights, heights


def _follow_distance(
    masks: Masks, bit_offsets: np.ndarray, tops: np.ndarray, box_heights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's ground line in its picture, and the body's height there."""
    sequences = _Sequences(masks.boxes.offsets)
    areas = np.add.reduceat(np.bitwise_count(masks.bits.values), bit_offsets[:-1], dtype=np.int64)
    tolerances = TOLERANCE * (sequences.sums(box_heights) / sequences.lengths)
    grounds, head_lines, sizes = (
        sequences.trends(values, tolerances) for values in (tops + box_heights, tops, np.sqrt(areas))
    )
    shortest = sequences.of_frames(np.minimum.reduceat(box_heights, sequences.starts))
    tallest = sequences.of_frames(np.maximum.reduceat(box_heights, sequences.starts))
    heights = (grounds - head_lines).clip(shortest, tallest)
    steady_heights = np.maximum(sequences.of_frames(_usual_heights(sequences, grounds - tops)), shortest)
    distance_changes = sequences.of_frames(_distance_changes(sequences, heights, sizes))
    return grounds, np.where(distance_changes, heights, steady_heights)


class _Sequences:
    """Works on each sequence's part of an array that has a value for every frame of a batch."""

    def __init__(self, offsets: np.ndarray) -> None:
        self.offsets = offsets
        self.starts = offsets[:-1]
        self.lengths = np.diff(offsets)
        self._numbers = self.of_frames(np.arange(len(self.starts)))

    def of_frames(self, values: np.ndarray) -> np.ndarray:
        """Each sequence's value, for each of its frames."""
        return values.repeat(self.lengths)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """They are added one by one, in order, so that every machine rounds alike."""
        return np.bincount(self._numbers, values)

    def medians(self, values: np.ndarray) -> np.ndarray:
        """Of two middle values, the greater."""
        return values[np.lexsort((values, self._numbers))[self.starts + self.lengths // 2]]

    def trends(self, values: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
        """The slow part of the values. Each sequence has its own tolerance of those that stray."""
        trends = np.empty_like(values)
        fit_trends(self.offsets, values, tolerances, np.ones_like(values), trends)
        return trends


def _usual_heights(sequences: _Sequences, heights: np.ndarray) -> np.ndarray:
    """The mean of those that are near the median. It is finer than a pixel, and raised arms do not move it."""
    medians = sequences.of_frames(sequences.medians(heights))
    is_near = np.abs(heights - medians) <= USUAL_SPREAD * np.abs(medians)
    return sequences.sums(heights * is_near) / sequences.sums(is_near)


def _distance_changes(sequences: _Sequences, heights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Whether each figure's size goes up and down with its height, each as a share of its own mean."""
    frames = sequences.of_frames(sequences.lengths)
    height_changes = heights * frames / sequences.of_frames(sequences.sums(heights)) - 1
    size_changes = sizes * frames / sequences.of_frames(sequences.sums(sizes)) - 1
    together = sequences.sums(height_changes * size_changes)
    alone = sequences.sums(height_changes * height_changes)
    return together > DISTANCE_SHARE * alone


@kernel
def fit_trends(offsets: Array, values: Array, tolerances: Array, weights: Array, trends: Array) -> None:
    """Fill `trends` with local straight lines. Reweighting brings them near to the least absolute deviations."""
    for sequence in range(len(tolerances)):
        first = offsets[sequence]
        frames = offsets[sequence + 1] - first
        own_values = tail(values, first)
        own_weights = tail(weights, first)
        trend = tail(trends, first)
        for _ in range(1 + REFITS):
            for frame in range(frames):
                trend[frame] = _local_line(own_values, own_weights, frames, frame)
            for frame in range(frames):
                own_weights[frame] = 1 / max(abs(own_values[frame] - trend[frame]), tolerances[sequence])


@step
def _local_line(values: Pointer, weights: Pointer, frames: Int, frame: Int) -> float:
    """The value at a frame of the weighted least-squares line through its neighbours, the nearer counting more."""
    total = times = squared_times = rises = timed_rises = 0.0
    for other in range(max(frame - REACH, 0), min(frame + REACH + 1, frames)):
        time = float(other - frame)
        rise = values[other] - values[frame]
        weight = weights[other] * (REACH + 1 - abs(time))
        total += weight
        times += weight * time
        squared_times += weight * time * time
        rises += weight * rise
        timed_rises += weight * time * rise
    determinant = total * squared_times - times * times
    if determinant <= 0:  # a lone frame
        return values[frame]
    return values[frame] + (squared_times * rises - times * timed_rises) / determinant


# Drawing the stacks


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
