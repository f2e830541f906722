"""The gudhi engine: the papers' pipeline, with GUDHI's matrix reduction on the CPU."""

from collections.abc import Sequence

import gudhi
import numpy as np
from scipy.ndimage import maximum_filter

from gpu_topsig.backend.devices import to_host
from gpu_topsig.backend.primitives import Array
from gpu_topsig.topology.bars import BIRTH, DEATH, NEVER
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.directions import heights
from gpu_topsig.topology.cubical.events import ADVANCE, CORNER_PLANES, RETREAT, Bins
from gpu_topsig.topology.cubical.octants import VoxelKind
from gpu_topsig.topology.cubical.planes import direction, require_few_levels
from gpu_topsig.topology.cubical.stacks import Stacks
from gpu_topsig.topology.cubical.surface import boundary, levels, skeleton, surface, unit_cubes

LATER_BY_KIND = {ADVANCE: 1, RETREAT: -1}  # the way in which a plane moves through time, to find bumps of that kind


def gudhi_barcodes(stacks: Stacks, planes: Sequence[str], *, solid: bool) -> Barcodes:
    """Find the barcodes of one stack at a time. A stack with no cube has no bars."""
    counts = np.zeros((len(stacks), len(planes), 2), np.int64)
    top = np.zeros((len(stacks), len(planes)), np.int64)
    bars = [np.empty((0, 2), np.uint16)]
    build = skeleton if solid else surface
    for index in range(len(stacks)):
        stack = stacks.unpack(index)
        has_cubes = stack.any() if solid else unit_cubes(stack).any()
        if not has_cubes:
            continue
        complex_ = Complex(*build(stack, stacks.device.xp), dimensions=[0] if solid else [0, 1])
        for position, plane in enumerate(planes):
            vertex_levels = to_host(levels(complex_.vertices, direction(plane)))
            require_few_levels(plane, int(vertex_levels.max()))
            diagrams = complex_.bars(vertex_levels)
            top[index, position] = vertex_levels.max()
            counts[index, position, : len(diagrams)] = [len(diagram) for diagram in diagrams]
            bars += diagrams
    return Barcodes(np.concatenate(bars), counts, top)


def gudhi_transform(
    mask: np.ndarray, directions: np.ndarray, spacing: np.ndarray, voxels: VoxelKind
) -> list[list[np.ndarray]]:
    """For each direction, the bars of a cubical complex in which a cell enters with its highest vertex."""
    step, origin = 1.0, 0.0
    if voxels == "cubes":  # they are the same set as the points of a grid that is twice as fine
        centres = np.zeros([2 * size + 1 for size in mask.shape], bool)
        centres[(slice(1, None, 2),) * mask.ndim] = mask
        mask, step, origin = maximum_filter(centres, 3), 0.5, -0.5
    indices: Sequence[np.ndarray] = np.indices(mask.shape, sparse=True)
    coordinates = [(origin + step * index) * distance for index, distance in zip(indices, spacing, strict=True)]
    found = []
    for one in directions:
        complex_ = gudhi.CubicalComplex(vertices=np.where(mask, heights(coordinates, one[None])[0], np.inf))
        complex_.compute_persistence(homology_coeff_field=2)
        diagrams = [complex_.persistence_intervals_in_dimension(degree).reshape(-1, 2) for degree in range(mask.ndim)]
        diagrams = [bars[bars[:, BIRTH] < bars[:, DEATH]] for bars in diagrams]
        found.append([bars[np.lexsort(bars.T[::-1])] for bars in diagrams])
    return found


class Complex:
    """A complex that is built once, and then filtered by one plane after another, for bars in some `dimensions`."""

    def __init__(self, vertices: Array, simplices: Array, dimensions: Sequence[int]) -> None:
        self.vertices = vertices
        self._dimensions = dimensions
        self._tree = gudhi.SimplexTree()
        self._tree.insert_batch(to_host(simplices).T, np.zeros(len(simplices)))
        self._tree.prune_above_dimension(max(dimensions) + 1)

    def bars(self, vertex_levels: np.ndarray) -> list[np.ndarray]:
        """The bars of each dimension, in order of birth and then death."""
        self._reduce(vertex_levels)
        diagrams = []
        for dimension in self._dimensions:
            intervals = self._tree.persistence_intervals_in_dimension(dimension).reshape(-1, 2)
            bars = np.minimum(intervals, NEVER).astype(np.uint16)
            births, deaths = bars.T
            diagrams.append(bars[np.lexsort((deaths, births))])
        return diagrams

    def birthplaces(self, vertex_levels: np.ndarray) -> np.ndarray:
        """The position of the vertex at which each bar of H0 is born."""
        self._reduce(vertex_levels)
        finite, lasting = self._tree.lower_star_persistence_generators()
        births_of_finite = finite[0][:, 0] if finite else np.empty(0, np.int32)
        return self.vertices[np.concatenate([births_of_finite, lasting[0]])]

    def _reduce(self, vertex_levels: np.ndarray) -> None:
        """Compute persistence, when each simplex enters with its highest vertex's level."""
        tree = self._tree
        tree.reset_filtration(np.inf)  # inserting a vertex again can only lower its value
        tree.insert_batch(np.arange(len(vertex_levels))[None], vertex_levels.astype(float))
        tree.reset_filtration(0, min_dim=1)
        tree.make_filtration_non_decreasing()
        tree.compute_persistence(homology_coeff_field=2)


def gudhi_events(stacks: Stacks, bins: Bins) -> np.ndarray:
    """Count the located events as they are defined, from barcodes, as (stack, row, column, corner, kind)."""
    counts = np.zeros(bins.counts_shape, np.int32)
    for index, column_offset in enumerate(bins.column_offsets):
        stack = to_host(stacks.unpack(index))
        if stack.any():
            rows, columns, corners, kinds = _events(stack).T
            np.add.at(counts[index], (bins.rows[rows], bins.columns[columns + column_offset], corners, kinds), 1)
    return counts


def _events(stack: np.ndarray) -> np.ndarray:
    """Rows of row, column, corner and kind."""
    complex_ = Complex(*boundary(stack, np), dimensions=[0])
    events = []
    for corner, plane in enumerate(CORNER_PLANES):
        rightward, upward, _later = direction(plane)
        for kind, later in LATER_BY_KIND.items():
            births = complex_.birthplaces(levels(complex_.vertices, (rightward, upward, later)))
            # Voxel n lies between vertices n and n + 1. An event's is on the side away from the plane.
            frames, rows, columns = (births - (np.array([later, -upward, rightward]) < 0)).T
            is_dent = ~stack[frames, rows, columns]
            # Corners and kinds are both numbered in opposite pairs.
            events.append(np.column_stack([rows, columns, corner ^ is_dent, kind ^ is_dent]))
    return np.concatenate(events)
