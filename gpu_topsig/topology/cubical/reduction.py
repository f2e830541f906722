"""The gudhi engine: the papers' pipeline, with GUDHI's matrix reduction on the CPU."""

from collections.abc import Sequence

import gudhi
import numpy as np

from gpu_topsig.backend.devices import Device, to_host
from gpu_topsig.backend.primitives import Array
from gpu_topsig.errors import InputError
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.events import CORNER_PLANES, EVENT_FIELDS, ONE_LEVEL
from gpu_topsig.topology.cubical.planes import direction
from gpu_topsig.topology.cubical.stacks import Stacks
from gpu_topsig.topology.cubical.surface import levels, skeleton, surface, unit_cubes


def gudhi_barcodes(stacks: Stacks, planes: Sequence[str], *, solid: bool, locate: bool) -> Barcodes:
    """Find the barcodes of one stack at a time. A stack with no cube has no bars."""
    counts = np.zeros((len(stacks), len(planes), 2), np.int64)
    top = np.zeros((len(stacks), len(planes)), np.int64)
    bars = [np.empty((0, 2), np.uint16)]
    events = [np.empty((0, EVENT_FIELDS), np.int32)]
    for index in range(len(stacks)):
        stack = stacks.unpack(index)
        has_cubes = stack.any() if solid else unit_cubes(stack).any()
        if not has_cubes:
            continue
        complex_ = _Complex(stack, solid, stacks.device)
        ranked = {plane: _Filtration(complex_, plane, break_ties=True) for plane in CORNER_PLANES if locate}
        for corner, filtration in enumerate(ranked.values()):
            events.append(filtration.events(index, corner))
        for position, plane in enumerate(planes):
            filtration = ranked.get(plane) or _Filtration(complex_, plane, break_ties=False)
            diagrams = filtration.bars()
            top[index, position] = filtration.greatest_level
            counts[index, position, : len(diagrams)] = [len(diagram) for diagram in diagrams]
            bars += diagrams
    return Barcodes(np.concatenate(bars), counts, top, events=np.concatenate(events))


class _Complex:
    """A stack's surface or solid, built once and then filtered by one plane after another."""

    def __init__(self, stack: Array, solid: bool, device: Device) -> None:
        build = skeleton if solid else surface
        self.dimensions = [0] if solid else [0, 1]
        self.vertices, simplices = build(stack, device.xp)
        self._tree = gudhi.SimplexTree()
        self._tree.insert_batch(to_host(simplices).T, np.zeros(len(simplices)))

    def intervals(self, values: np.ndarray) -> list[np.ndarray]:
        """The intervals (bar, 2) in each dimension, when each simplex enters with its highest vertex's value."""
        tree = self._tree
        tree.reset_filtration(np.inf)  # inserting a vertex again can only lower its value
        tree.insert_batch(np.arange(len(values))[None], values.astype(float))
        tree.reset_filtration(0, min_dim=1)
        tree.make_filtration_non_decreasing()
        tree.compute_persistence(homology_coeff_field=2)
        return [tree.persistence_intervals_in_dimension(dimension).reshape(-1, 2) for dimension in self.dimensions]


class _Filtration:
    """The persistence of a complex under one plane, in ranks (see `events`)."""

    def __init__(self, complex_: _Complex, plane: str, break_ties: bool) -> None:
        vertex_levels = to_host(levels(complex_.vertices, direction(plane))).astype(np.int64)
        self.greatest_level = int(vertex_levels.max())
        if self.greatest_level >= NEVER:
            raise InputError(f"Plane {plane!r} has {self.greatest_level:,} levels; the limit is {NEVER - 1:,}.")
        self._vertices = complex_.vertices
        self._ranks = vertex_levels * ONE_LEVEL
        if break_ties:
            _rightward, upward, _later = direction(plane)
            self._ranks += to_host(levels(complex_.vertices, (0, upward, 0)))
        self._intervals = complex_.intervals(self._ranks)

    def bars(self) -> list[np.ndarray]:
        """The bars of each dimension in whole levels, in order of birth and then death."""
        diagrams = []
        for intervals in self._intervals:
            bars = np.minimum(intervals / ONE_LEVEL, NEVER).astype(np.uint16)
            bars = bars[bars[:, 0] < bars[:, 1]]
            births, deaths = bars.T
            diagrams.append(bars[np.lexsort((deaths, births))])
        return diagrams

    def events(self, stack: int, corner: int) -> np.ndarray:
        """The events (event, field), if ties were broken, under these numbers of a stack and a corner."""
        components, loops = self._intervals
        births, deaths = components.T
        lasting = np.isinf(loops[:, 1])
        ranks_by_kind = [births, deaths[np.isfinite(deaths)], loops[lasting, 0]]
        kinds = np.repeat(range(len(ranks_by_kind)), [len(ranks) for ranks in ranks_by_kind])

        known_ranks, a_vertex_of_each = np.unique(self._ranks, return_index=True)
        at_events = a_vertex_of_each[known_ranks.searchsorted(np.concatenate(ranks_by_kind))]
        _frames, rows, columns = to_host(self._vertices)[at_events].T
        return np.column_stack(np.broadcast_arrays(stack, corner, kinds, rows, columns)).astype(np.int32)
