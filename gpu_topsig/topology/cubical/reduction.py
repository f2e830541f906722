"""The gudhi engine: the papers' pipeline, with GUDHI's matrix reduction on the CPU."""

from collections.abc import Iterator, Sequence

import gudhi
import numpy as np

from gpu_topsig.backend.devices import to_host
from gpu_topsig.errors import InputError
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.planes import directions
from gpu_topsig.topology.cubical.stacks import Stacks
from gpu_topsig.topology.cubical.surface import levels, skeleton, surface, unit_cubes


def gudhi_barcodes(stacks: Stacks, planes: Sequence[str], solid: bool) -> Barcodes:
    counts, top = (
        np.zeros((len(stacks), len(planes), 2), np.int64),
        np.zeros((len(stacks), len(planes)), np.int64),
    )
    bars = [np.empty((0, 2), np.uint16)]
    for index in range(len(stacks)):
        for plane, (greatest, diagrams) in enumerate(_reduce(stacks, index, planes, solid)):
            top[index, plane] = greatest
            counts[index, plane, : len(diagrams)] = [len(diagram) for diagram in diagrams]
            bars += diagrams
    return Barcodes(np.concatenate(bars), counts, top)


def _reduce(stacks: Stacks, index: int, planes: Sequence[str], solid: bool) -> Iterator[tuple[int, list]]:
    stack = stacks.unpack(index)
    if not (stack if solid else unit_cubes(stack)).any():
        return
    vertices, cells = (skeleton if solid else surface)(stack, stacks.device.xp)
    tree = gudhi.SimplexTree()
    tree.insert_batch(to_host(cells).T, np.zeros(len(cells)))
    for plane, direction in zip(planes, directions(planes), strict=True):
        values = to_host(levels(vertices, direction)).astype(float)
        if values.max() >= NEVER:
            raise InputError(f"Plane {plane!r} has {values.max():,.0f} levels; the limit is {NEVER - 1:,}.")
        _filter_by_vertices(tree, values)
        tree.compute_persistence(homology_coeff_field=2)
        found = [tree.persistence_intervals_in_dimension(dimension) for dimension in range(2 - solid)]
        yield int(values.max()), [_in_order(intervals) for intervals in found]


def _filter_by_vertices(tree: gudhi.SimplexTree, values: np.ndarray) -> None:
    """Give each simplex its highest vertex's value. This costs less than building the tree again."""
    tree.reset_filtration(np.inf)  # inserting a vertex again can only lower its value
    tree.insert_batch(np.arange(len(values))[None], values)
    tree.reset_filtration(0, min_dim=1)
    tree.make_filtration_non_decreasing()


def _in_order(intervals: np.ndarray) -> np.ndarray:
    bars = np.minimum(intervals.reshape(-1, 2), NEVER).astype(np.uint16)
    return bars[np.lexsort(bars.T[::-1])]
