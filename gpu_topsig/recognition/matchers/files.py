"""Saves fitted matchers as `.npz` files of plain arrays, which run no code when they are read.

A file holds the matcher's `state`, and a header of JSON. The names in the header are only compared with those
of the store's own method and its matchers. Nothing that a file names is imported.
"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, NotRequired, TypedDict
from zipfile import BadZipFile

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.methods.parameters import Settings

if TYPE_CHECKING:
    from gpu_topsig.recognition.matchers.base import Matcher

HEADER = "gpu_topsig_matcher"  # the name of the array that holds the header's bytes
FORMAT_VERSION = 2


class Header(TypedDict):
    """What a file says about its matcher."""

    format_version: int
    matcher: str
    matcher_version: NotRequired[int]  # format 1 has none, which means 1
    method: str
    parameters: Settings
    options: Settings
    fitted_on: list[str]
    fitted_hashes: NotRequired[dict[str, list[int]]]  # format 1 knows its training data by id alone


def save(matcher: Matcher, path: str | os.PathLike[str]) -> None:
    """Write a fitted matcher to a file."""
    if not matcher.state:
        raise InputError(f"The matcher {matcher.name} has not been fitted, so there is nothing to save.")
    header = Header(
        format_version=FORMAT_VERSION,
        matcher=matcher.name,
        matcher_version=matcher.version,
        method=matcher.method.name,
        parameters=matcher.parameters.settings(),
        options=matcher.options.settings(),
        fitted_on=list(matcher.fitted_on),
        fitted_hashes=dict(matcher.fitted_hashes),
    )
    arrays = {HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8), **matcher.state}
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:  # given a name, NumPy would add a suffix to it
        np.savez(file, allow_pickle=False, **arrays)


def load(path: str | os.PathLike[str], method: AnyMethod) -> Matcher:
    """Read a matcher, which must be of one of the classes that the store's `method` lists."""
    try:
        header, state = _read(path)
        saved_for = header["method"]
        if saved_for == method.name:
            return _restore(header, state, method)
    except (BadZipFile, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{os.fspath(path)} is not a matcher that gpu_topsig can read: {error}.") from error
    raise wrong_method(saved_for, method)


def wrong_method(made_for: str, method: AnyMethod) -> InputError:
    """The error for a matcher that was made for another method than the store's."""
    return InputError(f"This matcher is for {made_for}, and the store holds {method.name}.")


def _read(path: str | os.PathLike[str]) -> tuple[Header, dict[str, np.ndarray]]:
    with open(os.path.expanduser(path), "rb") as file:
        state = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    header = json.loads(state.pop(HEADER).tobytes())
    if header["format_version"] > FORMAT_VERSION:
        raise ValueError("it is from a later version")
    return header, state


def _restore(header: Header, state: dict[str, np.ndarray], method: AnyMethod) -> Matcher:
    known = {(kind.name, kind.version): kind for kind in method.matchers()}
    name = header["matcher"]
    version = header.get("matcher_version", 1)
    if (name, version) not in known:
        if any(name == known_name and version < known_version for known_name, known_version in known):
            raise ValueError(f"the matcher {name!r} has changed since this was saved, so fit it again")
        raise ValueError(f"the method {method.name} has no matcher {name!r} of version {version}")
    kind = known[name, version]
    matcher = kind(method, method.parameters.recorded(header["parameters"]), kind.Options.recorded(header["options"]))
    matcher.state = state
    matcher.fitted_on = header["fitted_on"]
    matcher.fitted_hashes = header.get("fitted_hashes", {})
    return matcher
