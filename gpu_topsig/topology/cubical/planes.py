"""The planes that filter a complex."""

import re
from collections.abc import Sequence

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.topology.bars import NEVER

# Each plane's side of the bounding box, and the direction (rightward, upward, later) in which distance grows.
DIRECTIONS = {
    "left": (1, 0, 0),
    "right": (-1, 0, 0),
    "bottom": (0, 1, 0),
    "top": (0, -1, 0),
    "bottom-right": (-1, 1, 0),
    "top-left": (1, -1, 0),
    "bottom-left": (1, 1, 0),
    "top-right": (-1, -1, 0),
    "start": (0, 0, 1),
    "end": (0, 0, -1),
}
PLANES = tuple(DIRECTIONS)[:8]  # the papers' planes, which do not depend on time


def direction(plane: str) -> tuple[int, ...]:
    """The direction of a named plane, or of one written `rightward:upward:later` in whole numbers."""
    if plane in DIRECTIONS:
        return DIRECTIONS[plane]
    if re.fullmatch(r"-?\d:-?\d:-?\d", plane):
        steps = tuple(int(step) for step in plane.split(":"))
        if any(steps):
            return steps
    raise InputError(f"Unknown plane {plane!r}. Use {', '.join(DIRECTIONS)}, or a direction such as 2:1:0.")


def directions(planes: Sequence[str]) -> np.ndarray:
    """The directions (plane, 3). Raises `InputError` unless there are one or more planes, all different."""
    if not planes or len(set(planes)) < len(planes):
        raise InputError(f"planes must be one or more different planes, not {list(planes)}.")
    return np.array([direction(plane) for plane in planes])


def require_few_levels(plane: str, greatest: int) -> None:
    """Raise `InputError` unless a plane's levels fit the 16 bits in which bars are kept."""
    if greatest >= NEVER:
        raise InputError(f"Plane {plane!r} has {greatest:,} levels; the limit is {NEVER - 1:,}.")


def mirror_order(planes: Sequence[str]) -> list[int] | None:
    """The order of planes that turns a signature into its mirror image's, or None if one lacks its mirror image."""
    found = [direction(plane) for plane in planes]
    mirrored = [(-rightward, upward, later) for rightward, upward, later in found]
    if set(mirrored) != set(found):
        return None
    return [found.index(image) for image in mirrored]
