"""The file of a fitted matcher, in every format: an `.npz` of plain arrays, which runs no code when it is read.

It holds the matcher's `state`, and a header of JSON. The names in the header are only compared with those of the
store's own method and its matchers. Nothing that a file names is imported.
"""

import json
import os
from pathlib import Path
from typing import TypedDict

import numpy as np

from gpu_topsig.methods.parameters import Settings

HEADER = "gpu_topsig_matcher"  # the name of the array that holds the header's bytes
FORMAT_VERSION = 2
# What stands for the keys that format 1 lacks. With no hashes, a matcher knows its training data by id alone.
ADDED_IN_FORMAT_2 = {"matcher_version": 1, "fitted_hashes": {}}


class Header(TypedDict):
    """What a file says about its matcher."""

    matcher: str
    matcher_version: int
    method: str
    parameters: Settings
    options: Settings
    fitted_on: list[str]
    fitted_hashes: dict[str, list[int]]


def write(path: str | os.PathLike[str], header: Header, state: dict[str, np.ndarray]) -> None:
    """Write a file in the present format."""
    text = json.dumps({"format_version": FORMAT_VERSION, **header})
    arrays = {HEADER: np.frombuffer(text.encode(), np.uint8), **state}
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:  # given a name, NumPy would add a suffix to it
        np.savez(file, allow_pickle=False, **arrays)


def read(path: str | os.PathLike[str]) -> tuple[Header, dict[str, np.ndarray]]:
    """A file's header, as the present format has it, and the matcher's state."""
    with open(os.path.expanduser(path), "rb") as file:
        state = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    header = json.loads(state.pop(HEADER).tobytes())
    if header["format_version"] > FORMAT_VERSION:
        raise ValueError("it is from a later version")
    return ADDED_IN_FORMAT_2 | header, state
