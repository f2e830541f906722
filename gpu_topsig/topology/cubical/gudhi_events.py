"""Counts the located events as they are defined: from GUDHI's barcodes, under each of the eight planes."""

import numpy as np

from gpu_topsig.backend.devices import to_host
from gpu_topsig.topology.cubical.events import ADVANCE, CORNER_PLANES, RETREAT, Bins
from gpu_topsig.topology.cubical.planes import direction
from gpu_topsig.topology.cubical.reduction import Complex
from gpu_topsig.topology.cubical.stacks import Stacks
from gpu_topsig.topology.cubical.surface import boundary, levels

LATER_BY_KIND = {ADVANCE: 1, RETREAT: -1}  # the way in which a plane moves through time, to find bumps of that kind


def gudhi_events(stacks: Stacks, bins: Bins) -> np.ndarray:
    """The counts (stack, row, column, corner, kind)."""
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
