"""The way in to both engines, which give the same bars and events."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.events import Bins
from gpu_topsig.topology.cubical.fast import fast_barcodes, plane_indices
from gpu_topsig.topology.cubical.fast_events import fast_events
from gpu_topsig.topology.cubical.planes import PLANES, directions
from gpu_topsig.topology.cubical.stacks import Stacks
from gpu_topsig.topology.engines import Engine, require_engine


def check_engine(engine: Engine, planes: Sequence[str] = PLANES) -> None:
    """Raise `InputError` unless the engine exists and can filter by these planes."""
    require_engine(engine)
    directions(planes)
    if engine == "fast":
        plane_indices(planes)


def find_barcodes(
    stacks: Stacks, planes: Sequence[str] = PLANES, engine: Engine = "fast", solid: bool = False
) -> Barcodes:
    """Find H0 and H1 of each stack's surface or, if `solid`, H0 alone of its voxels taken as closed cubes."""
    check_engine(engine, planes)
    if engine == "fast":
        return fast_barcodes(stacks, planes, solid=solid)
    from gpu_topsig.topology.cubical.reduction import gudhi_barcodes  # GUDHI is slow to import

    return gudhi_barcodes(stacks, planes, solid=solid)


def count_events(stacks: Stacks, bins: Bins, engine: Engine = "fast") -> np.ndarray:
    """Count each stack's located `events` in these bins, as (stack, row, column, corner, kind)."""
    require_engine(engine)
    if engine == "fast":
        return fast_events(stacks, bins)
    from gpu_topsig.topology.cubical.gudhi_events import gudhi_events

    return gudhi_events(stacks, bins)
