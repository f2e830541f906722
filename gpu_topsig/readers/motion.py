"""Clips of motion capture: one file each or, for AMC, a file and its ASF skeleton."""

import os

from gpu_topsig.geometry.motion import Motion
from gpu_topsig.readers.skeletons import parse_bvh

__all__ = ["Motion", "read_motion"]


def read_motion(path: str | os.PathLike[str]) -> Motion:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return parse_bvh(file.read())
