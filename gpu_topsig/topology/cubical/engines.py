"""The way in to both engines, which give the same bars."""

from collections.abc import Sequence

from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.fast import fast_barcodes, plane_indices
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
    stacks: Stacks,
    planes: Sequence[str] = PLANES,
    engine: Engine = "fast",
    solid: bool = False,
    *,
    locate: bool = False,
) -> Barcodes:
    """Find H0 and H1 of each stack's surface or, if `solid`, H0 alone of its voxels taken as closed cubes.

    With `locate`, the events of a surface's corner planes are listed too, whichever `planes` are chosen.
    """
    check_engine(engine, planes)
    if engine == "fast":
        return fast_barcodes(stacks, planes, solid=solid, locate=locate)
    from gpu_topsig.topology.cubical.reduction import gudhi_barcodes  # GUDHI is slow to import

    return gudhi_barcodes(stacks, planes, solid=solid, locate=locate)
