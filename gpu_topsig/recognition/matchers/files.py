"""Fitted matchers as `.npz` files of plain arrays, which run no code when read."""

import json
import os
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Method
from gpu_topsig.methods.registry import method_named
from gpu_topsig.methods.settings import describe
from gpu_topsig.recognition.matchers import matchers_for
from gpu_topsig.recognition.matchers.base import Matcher

HEADER, FORMAT_VERSION = "gpu_topsig_matcher", 1


def save(matcher: Matcher, path: str | os.PathLike[str]) -> None:
    if not matcher.state:
        raise InputError(f"The matcher {matcher.name} has not been fitted, so there is nothing to save.")
    header = {
        "format_version": FORMAT_VERSION,
        "matcher": matcher.name,
        "method": matcher.method.name,
        "parameters": matcher.parameters.settings(),
        "options": matcher.options.settings(),
        "fitted_on": list(matcher.fitted_on),
    }
    arrays: dict[str, Any] = {HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8), **matcher.state}
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:  # given a name, NumPy would add a suffix to it
        np.savez(file, allow_pickle=False, **arrays)


def load(path: str | os.PathLike[str]) -> Matcher:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            state = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        header = json.loads(state.pop(HEADER).tobytes())
        if header["format_version"] > FORMAT_VERSION:
            raise ValueError("it is from a later version")
        method = method_named(header["method"])
        kind = matchers_for(method)[header["matcher"]]
        matcher = kind(method, method.parameters.of(header["parameters"]), kind.Options.of(header["options"]))
        matcher.state, matcher.fitted_on = state, header["fitted_on"]
    except (BadZipFile, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{os.fspath(path)} is not a matcher that gpu_topsig can read: {error}.") from error
    return matcher


def check_suits(matcher: Matcher, method: Method, parameters: Any) -> None:
    """What was learned under some parameters means nothing under others. Those for reading files do not count."""
    if matcher.method.name != method.name:
        raise InputError(f"This matcher is for {matcher.method.name}, and the store holds {method.name}.")
    needed = {name: value for name, value in fitted_with(matcher).items() if getattr(parameters, name) != value}
    if needed:
        found = describe({name: getattr(parameters, name) for name in needed})
        raise InputError(f"This matcher was fitted with {describe(needed)}, and this configuration has {found}.")


def fitted_with(matcher: Matcher) -> dict[str, Any]:
    return matcher.parameters.settings(without=matcher.method.reading_parameters)
