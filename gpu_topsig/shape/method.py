"""The shape method, which takes a mask to its row: the barcodes and Euler curves from evenly spread directions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations, product
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gpu_topsig.backend.kernels import kernel
from gpu_topsig.backend.primitives import Array, tail
from gpu_topsig.backend.trust import SelfCheck
from gpu_topsig.columns import Columns, Ragged, dense, join, offsets_of, ragged
from gpu_topsig.errors import EmptySequenceError
from gpu_topsig.methods.base import FACTS, Computed, Context, Method, NamedDiagrams, Variable
from gpu_topsig.readers.files import Files
from gpu_topsig.shape import reader
from gpu_topsig.shape.arrays import even_directions
from gpu_topsig.shape.parameters import ShapeParameters
from gpu_topsig.topology.bars import BIRTH, DEATH, require_intact
from gpu_topsig.topology.cubical.directions import heights, pair_by_height, sort_pairs
from gpu_topsig.topology.cubical.engines import Transform
from gpu_topsig.topology.cubical.euler import Ruler, level_of, level_table
from gpu_topsig.topology.cubical.self_check import check_direction_kernels

if TYPE_CHECKING:
    from gpu_topsig.recognition.matchers.base import Matcher

DIMENSIONS = 3  # H0 to H2
REACH = 3.0  # in radii: how far the Euler curves of a normalised shape run, to either side of its centroid


class Shape(Method[ShapeParameters]):
    """The persistent homology transform of a picture or a scan."""

    name = "shape"
    version = 1
    parameters = ShapeParameters
    reader = reader
    reading_parameters = ("grey_threshold", "label_value", "foreground", "spacing")
    facts = ("axes", "voxel_count")
    compared = ("bars", "bar_counts", "top", FACTS)
    barcode_arrays = ("bars", "bar_counts", FACTS)
    uses_gpu = True
    quick = True

    def shared_variables(self, parameters: ShapeParameters) -> dict[str, Variable]:
        each = {"direction": parameters.directions}
        return {
            "bars": Variable(np.float32, "Birth and death; infinity is never.", {"end": 2}, ragged=True, heavy=True),
            "bar_counts": Variable(np.int32, "How many bars each barcode has.", each | {"dimension": DIMENSIONS}),
            "top": Variable(np.float32, "The greatest height in the shape.", each),
            "euler": Variable(
                np.int32, "The Euler characteristic up to each level.", each | {"level": parameters.levels}, heavy=True
            ),
            "reach": Variable(np.float32, "The Euler curves' levels run evenly from -reach to reach."),
            FACTS: self.facts_variable(),
        }

    def coordinates(self, parameters: ShapeParameters) -> dict[str, Sequence[str | int]]:
        return {"dimension": tuple(range(DIMENSIONS))}

    def load(self, files: Files, parameters: ShapeParameters) -> Columns:
        """A batch of scans waits in memory, so each is kept as bits."""
        mask, steps, origin = reader.read_shape(files, parameters)
        return {
            "bits": Ragged.from_rows([np.packbits(mask)]),
            "sides": Ragged.from_rows([np.array(mask.shape)]),
            "affine": Ragged.from_rows([np.column_stack([steps, origin]).ravel()]),
        }

    def compute(self, loaded: Columns, configurations: Sequence[ShapeParameters], context: Context) -> Computed:
        rows = []
        for bits, sides, numbers in zip(*(ragged(loaded[name]) for name in ("bits", "sides", "affine")), strict=True):
            mask = np.unpackbits(bits, count=sides.prod()).view(bool).reshape(sides)
            affine = numbers.reshape(mask.ndim, -1)
            rows.append(mask_to_columns(mask, affine[:, :-1], configurations[0], context, origin=affine[:, -1]))
        return Computed(join(rows))

    def self_checks(self) -> Sequence[SelfCheck]:
        return [check_direction_kernels]

    def kernels(self) -> Sequence[Callable[..., object]]:
        return [pair_by_height]

    def matchers(self) -> Sequence[type[Matcher]]:
        from gpu_topsig.shape.matchers import MATCHERS  # late, so that a sweep's workers import none of recognition

        return MATCHERS

    def diagrams(self, shared: Columns, parameters: ShapeParameters) -> list[NamedDiagrams]:
        """Each direction is named by its number among `even_directions`."""
        bars, counts = ragged(shared["bars"]), dense(shared["bar_counts"])
        require_intact(bars, counts)
        diagrams = []
        for row, row_counts, (axes, _) in zip(bars, counts, dense(shared[FACTS]), strict=True):
            barcodes = list(Ragged(row.astype(float), offsets_of(row_counts.ravel())))
            starts = range(0, len(barcodes), DIMENSIONS)
            diagrams.append({str(number): barcodes[start : start + axes] for number, start in enumerate(starts)})
        return diagrams


def mask_to_columns(
    mask: np.ndarray,
    spacing: ArrayLike | None,
    parameters: ShapeParameters,
    context: Context,
    origin: np.ndarray | float = 0,
) -> Columns:
    """The one row of a mask of booleans, whose first voxel lies at `origin`.

    `spacing` has a distance for each axis, or is a matrix whose columns are the steps in space along the axes.
    """
    steps = np.eye(mask.ndim) if spacing is None else np.asarray(spacing, float)
    steps = np.diag(steps) if steps.ndim == 1 else steps
    directions = even_directions(parameters.directions, mask.ndim)
    sides = mask.shape
    mask, first_voxel = _cropped(mask)
    count, centroid, covariance = _moments(mask)

    # A turned or stretched grid is a plain one, swept from other directions. In units of the longest step, those of
    # cubic voxels stay exact, so that equal heights still tie.
    unit = abs(steps).max()
    along_axes = heights(steps / unit, directions)
    if parameters.normalise:
        if count == 1:
            raise EmptySequenceError("The shape is a single voxel, which has no size to be scaled by.")
        radius = np.sqrt(np.trace(steps @ covariance @ steps.T))
        scale, shifts, reach = unit / radius, -heights(centroid, along_axes), REACH
    else:
        scale, shifts = unit, heights(steps @ first_voxel + origin, directions) / unit
        # The file's farthest corner, so that scans on one grid have the same levels.
        corners = np.array(list(product(*[(-0.5, side - 0.5) for side in sides])))
        reach = np.linalg.norm(corners @ steps.T + origin, axis=1).max()

    with context.stage("barcodes"):
        found = Transform(
            mask, along_axes, np.ones(mask.ndim), parameters.voxels, context.engine, context.device
        ).bars()
    with context.stage("vectors"):
        counts = np.array([[len(bars) for bars in of_direction] for of_direction in found], np.int32)
        levels = np.linspace(-1, 1, parameters.levels) * np.float32(reach)
        euler_steps = np.zeros((len(directions), len(levels) + 1), np.int32)
        all_bars = np.concatenate([bars for of_direction in found for bars in of_direction])
        stored = as_stored(all_bars, counts, shifts, scale, level_table(levels), euler_steps)
        top = _greatest_heights(mask, along_axes) + (parameters.voxels == "cubes") * abs(along_axes).sum(axis=1) / 2
        return {
            "bars": Ragged.from_rows([stored]),
            "bar_counts": np.pad(counts, [(0, 0), (0, DIMENSIONS - mask.ndim)])[None],
            "top": np.array([(top + shifts) * scale], np.float32),
            "euler": euler_steps[None, :, :-1].cumsum(axis=2, dtype=np.int32),
            "reach": np.array([reach], np.float32),
            FACTS: np.array([[mask.ndim, count]], np.int32),
        }


def _cropped(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What lies within the bounding box, and the index of its first voxel."""
    axes = set(range(mask.ndim))
    filled = [np.flatnonzero(mask.any(axis=tuple(axes - {axis}))) for axis in range(mask.ndim)]
    if not filled[0].size:
        raise EmptySequenceError("The mask is empty, so it has no shape.")
    box = tuple(slice(indices[0], indices[-1] + 1) for indices in filled)
    return np.ascontiguousarray(mask[box]), np.array([side.start for side in box])


def _moments(mask: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """The number, mean and covariance of the voxels' indices. Projections give them with no list of the voxels."""
    count = int(np.count_nonzero(mask))
    centroid, covariance = np.empty(mask.ndim), np.empty((mask.ndim, mask.ndim))
    for pair in combinations(range(mask.ndim), 2):
        projection = mask.sum(axis=tuple(set(range(mask.ndim)) - set(pair)), dtype=np.uint16)
        offsets = []
        for axis, totals in zip(pair, [projection.sum(axis=1), projection.sum(axis=0)], strict=True):
            centroid[axis] = np.average(np.arange(len(totals)), weights=totals)
            offsets.append(np.arange(len(totals)) - centroid[axis])
            covariance[axis, axis] = np.average(offsets[-1] ** 2, weights=totals)
        covariance[pair] = covariance[pair[::-1]] = np.einsum("i,ij,j", offsets[0], projection, offsets[1]) / count
    return count, centroid, covariance


def _greatest_heights(mask: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The highest voxel in any direction is at one end of its line along the last axis."""
    lines = np.nonzero(mask.any(axis=-1))
    firsts, lasts = mask.argmax(axis=-1), mask.shape[-1] - 1 - mask[..., ::-1].argmax(axis=-1)
    ends = [np.array([*lines, end[lines]], float) for end in (firsts, lasts)]
    return np.array([heights(ends[int(direction[-1] > 0)], direction[None]).max() for direction in directions])


@kernel
def as_stored(
    bars: Array, counts: Array, shifts: Array, scale: float, table: tuple[Ruler, Array, Array], steps: Array
) -> Array:
    """The bars in single precision and in order, without those that only rounding had given a length.

    It corrects their `counts` (direction, dimension), and enters them in the Euler curves' `steps` (direction, level).
    """
    stored = np.empty(bars.shape, np.float32)
    read = kept = 0
    for direction in range(len(counts)):
        for dimension in range(counts.shape[1]):
            start = kept
            sign = -1 if dimension == 1 else 1
            for bar in range(read, read + counts[direction, dimension]):
                birth = np.float32((bars[bar, BIRTH] + shifts[direction]) * scale)
                death = np.float32((bars[bar, DEATH] + shifts[direction]) * scale)
                if birth < death:
                    stored[kept, BIRTH], stored[kept, DEATH] = birth, death
                    steps[direction, level_of(birth, table)] += sign
                    steps[direction, level_of(death, table)] -= sign
                    kept += 1
            read += counts[direction, dimension]
            counts[direction, dimension] = kept - start
            sort_pairs(tail(stored, 0), start, kept)
    return stored[:kept]
