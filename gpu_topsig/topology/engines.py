"""The table of engines. Both give the same bars."""

from collections.abc import Sequence

from gpu_topsig.errors import InputError
from gpu_topsig.topology.barcodes import Barcodes
from gpu_topsig.topology.fast import fast_barcodes, plane_indices
from gpu_topsig.topology.planes import PLANES, directions
from gpu_topsig.topology.stacks import Stacks

ENGINES = ("fast", "gudhi")


def check_engine(engine: str, planes: Sequence[str] = PLANES) -> None:
    if engine not in ENGINES:
        raise InputError(f"engine must be one of {', '.join(ENGINES)}, not {engine!r}.")
    directions(planes)
    if engine == "fast":
        plane_indices(planes)


def find_barcodes(
    stacks: Stacks, planes: Sequence[str] = PLANES, engine: str = "fast", solid: bool = False
) -> Barcodes:
    """H0 and H1 of each stack's surface or, if `solid`, H0 alone of its voxels taken as closed cubes."""
    check_engine(engine, planes)
    if engine == "fast":
        return fast_barcodes(stacks, planes, solid)
    from gpu_topsig.topology.reduction import gudhi_barcodes  # GUDHI is slow to import

    return gudhi_barcodes(stacks, planes, solid)
