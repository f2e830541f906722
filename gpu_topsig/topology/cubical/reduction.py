"""The gudhi engine: the papers' pipeline, with GUDHI's matrix reduction on the CPU."""

from collections.abc import Iterator, Sequence

import gudhi
import numpy as np

from gpu_topsig.backend.devices import Device, to_host
from gpu_topsig.backend.primitives import Array
from gpu_topsig.errors import InputError
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.planes import directions
from gpu_topsig.topology.cubical.stacks import Stacks
from gpu_topsig.topology.cubical.surface import levels, skeleton, surface, unit_cubes


def gudhi_barcodes(stacks: Stacks, planes: Sequence[str], solid: bool) -> Barcodes:
    """Find the barcodes of one stack at a time. A stack with no cube has no bars."""
    counts = np.zeros((len(stacks), len(planes), 2), np.int64)
    top = np.zeros((len(stacks), len(planes)), np.int64)
    bars = [np.empty((0, 2), np.uint16)]
    for index in range(len(stacks)):
        reduced = _reduce(stacks.unpack(index), planes, solid, stacks.device)
        for plane, (greatest_level, diagrams) in enumerate(reduced):
            top[index, plane] = greatest_level
            counts[index, plane, : len(diagrams)] = [len(diagram) for diagram in diagrams]
            bars += diagrams
    return Barcodes(np.concatenate(bars), counts, top)


def _reduce(stack: Array, planes: Sequence[str], solid: bool, device: Device) -> Iterator[tuple[int, list[np.ndarray]]]:
    """Yield each plane's greatest level, and its bars by dimension."""
    has_cubes = stack.any() if solid else unit_cubes(stack).any()
    if not has_cubes:
        return
    build_complex = skeleton if solid else surface
    dimensions = [0] if solid else [0, 1]
    vertices, simplices = build_complex(stack, device.xp)
    tree = gudhi.SimplexTree()
    tree.insert_batch(to_host(simplices).T, np.zeros(len(simplices)))
    for plane, direction in zip(planes, directions(planes), strict=True):
        values = to_host(levels(vertices, direction)).astype(float)
        greatest_level = int(values.max())
        if greatest_level >= NEVER:
            raise InputError(f"Plane {plane!r} has {greatest_level:,} levels; the limit is {NEVER - 1:,}.")
        _filter_by_vertices(tree, values)
        tree.compute_persistence(homology_coeff_field=2)
        diagrams = [_as_sorted_bars(tree.persistence_intervals_in_dimension(dimension)) for dimension in dimensions]
        yield greatest_level, diagrams


def _filter_by_vertices(tree: gudhi.SimplexTree, values: np.ndarray) -> None:
    """Give each simplex its highest vertex's value. This costs less than building the tree again."""
    tree.reset_filtration(np.inf)  # inserting a vertex again can only lower its value
    tree.insert_batch(np.arange(len(values))[None], values)
    tree.reset_filtration(0, min_dim=1)
    tree.make_filtration_non_decreasing()


def _as_sorted_bars(intervals: np.ndarray) -> np.ndarray:
    """GUDHI's intervals in whole levels, in order of birth and then death."""
    bars = np.minimum(intervals.reshape(-1, 2), NEVER).astype(np.uint16)
    births, deaths = bars.T
    return bars[np.lexsort((deaths, births))]
