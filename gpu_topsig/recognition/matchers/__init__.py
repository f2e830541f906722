"""Matchers compare sequences. This module turns a user's choice into one, and says what that can do.

`base` says what a matcher is, and `files` how a fitted one is saved. Methods build theirs on `vectors` and `pairwise`,
and `embeddings` has those for vectors from elsewhere.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from copy import copy
from typing import TYPE_CHECKING, TypeAlias
from zipfile import BadZipFile

import numpy as np

from gpu_topsig.backend.devices import Device, DeviceChoice, to_host
from gpu_topsig.backend.trust import compute_on
from gpu_topsig.columns import Columns
from gpu_topsig.errors import InputError, suggestion
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.methods.parameters import Parameters, Settings, describe
from gpu_topsig.recognition.matchers import files
from gpu_topsig.recognition.matchers.base import DistanceMatcher, Matcher

if TYPE_CHECKING:
    from distributed import Client

    from gpu_topsig.recognition.sequences import SequenceSet

# A name, a saved matcher's path, a matcher, a class of one's own, or None for the method's default.
MatcherChoice: TypeAlias = str | os.PathLike[str] | Matcher | type[Matcher] | None


def matcher_for(
    collection: SequenceSet,
    choice: MatcherChoice,
    options: Mapping[str, object] | None = None,
    device: DeviceChoice = "auto",
    client: Client | None = None,
) -> Matcher:
    """Make a matcher for a collection. A name, or the default, stands for the first that has the arrays it needs."""
    method = collection.method
    named = [kind for kind in method.matchers() if choice in (None, kind.name)]
    usable = [kind for kind in named if not _missing_arrays(kind(method, collection.parameters), collection)]
    matcher = choose_matcher(usable[0] if usable else choice, method, collection.parameters, options, device, client)
    missing = _missing_arrays(matcher, collection)
    if missing:
        is_outdated = missing[0] not in collection.variables and missing[0] in method.added_in
        remedy = " An earlier version filled this store. Run its sweep again to add that." if is_outdated else ""
        raise InputError(
            f"The matcher {matcher.name} needs the array {missing[0]!r}, and there is only "
            f"{', '.join(collection.arrays)}.{remedy}"
        )
    return matcher


def choose_matcher(
    choice: MatcherChoice,
    method: AnyMethod,
    parameters: Parameters,
    options: Mapping[str, object] | None = None,
    device: DeviceChoice = "auto",
    client: Client | None = None,
) -> Matcher:
    """Make a matcher for one configuration. One that is given is copied, and so is never changed."""
    matcher = existing_matcher(choice, method)
    if matcher is None:
        kind = choice if isinstance(choice, type) else _class_named(choice, method)
        if options and not kind.Options.names():
            raise InputError(f"The matcher {kind.name} has no options.")
        return kind(method, parameters, kind.Options.of(options or {}), _checked_device(device), client)
    if options:
        raise InputError("A fitted matcher keeps the options that it was fitted with.")
    _require_same_parameters(matcher, parameters)
    matcher.device = _checked_device(device)
    matcher.client = client
    return matcher


def existing_matcher(choice: MatcherChoice, method: AnyMethod) -> Matcher | None:
    """A copy of the matcher given, or the one that is saved at a path. It is None if a new one is asked for."""
    if choice is None or isinstance(choice, type):
        return None
    if isinstance(choice, Matcher):
        if choice.method != method:
            raise _wrong_method(choice.method.name, method)
        return copy(choice)
    known = matchers_for(method)
    if choice in known:
        return None
    if os.path.isfile(os.path.expanduser(choice)):
        return _load(choice, method)
    name = os.fspath(choice)
    listing = f"Those are {', '.join(known)}." if known else "It has none."
    raise InputError(f"{name!r} is neither a file nor a matcher for {method.name}. {listing}{suggestion(name, known)}")


def matchers_for(method: AnyMethod) -> dict[str, type[Matcher]]:
    """A method's matcher classes by name, with the default first. Of several with one name, the first counts."""
    named: dict[str, type[Matcher]] = {}
    for kind in method.matchers():
        named.setdefault(kind.name, kind)
    return named


def require_distance(matcher: Matcher) -> DistanceMatcher:
    """The same matcher, if it is ready to give distances between sequences."""
    if not isinstance(matcher, DistanceMatcher):
        raise InputError(f"{matcher.name} is a classifier, with no distance between sequences. `evaluate` can use it.")
    if needs_fitting(matcher):
        raise InputError(
            f"{matcher.name} must be fitted first. Use `fit`, and give its result or its file as the matcher."
        )
    return matcher


def needs_fitting(matcher: Matcher) -> bool:
    """Whether the matcher learns, and has not yet."""
    return matcher.learns and not matcher.state


def fitted_with(matcher: Matcher) -> Settings:
    """The parameters that a fitted matcher depends on, which are all but those for reading files."""
    return matcher.parameters.settings(without=matcher.method.reading_parameters)


def _missing_arrays(matcher: Matcher, collection: SequenceSet) -> list[str]:
    return [name for name in matcher.arrays if name not in collection.arrays]


def _class_named(name: MatcherChoice, method: AnyMethod) -> type[Matcher]:
    known = matchers_for(method)
    if not known:
        raise InputError(f"The method {method.name} has no matchers. Give a class of your own as matcher=.")
    return method.matchers()[0] if name is None else known[str(name)]


def _load(path: str | os.PathLike[str], method: AnyMethod) -> Matcher:
    try:
        header, state = files.read(path)
        if header["method"] == method.name:
            return _restore(header, state, method)
    except (BadZipFile, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{os.fspath(path)} is not a matcher that gpu_topsig can read: {error}.") from error
    raise _wrong_method(header["method"], method)


def _restore(header: files.Header, state: dict[str, np.ndarray], method: AnyMethod) -> Matcher:
    """A saved matcher is read by the class of its own name and version, among those that the method lists."""
    name, version = header["matcher"], header["matcher_version"]
    by_version = {kind.version: kind for kind in method.matchers() if kind.name == name}
    if version not in by_version:
        if any(version < known for known in by_version):
            raise ValueError(f"the matcher {name!r} has changed since this was saved, so fit it again")
        raise ValueError(f"the method {method.name} has no matcher {name!r} of version {version}")
    kind = by_version[version]
    matcher = kind(method, method.parameters.recorded(header["parameters"]), kind.Options.recorded(header["options"]))
    matcher.state = state
    matcher.fitted_on = header["fitted_on"]
    matcher.fitted_hashes = header["fitted_hashes"]
    return matcher


def _wrong_method(made_for: str, method: AnyMethod) -> InputError:
    return InputError(f"This matcher is for {made_for}, and the store holds {method.name}.")


def _require_same_parameters(matcher: Matcher, parameters: Parameters) -> None:
    """What was learned under some parameters means nothing under others."""
    needed = {name: value for name, value in fitted_with(matcher).items() if getattr(parameters, name) != value}
    if needed:
        found = {name: getattr(parameters, name) for name in needed}
        raise InputError(
            f"This matcher was fitted with {describe(needed)}, and this configuration has {describe(found)}."
        )


def _checked_device(choice: DeviceChoice) -> Device:
    return compute_on(choice, [_check_products], lambda device: device)


def _check_products(device: Device) -> Columns:
    """Matchers launch no kernel of ours. What they ask of a GPU is mostly matrix products."""
    vectors = device.upload(np.random.default_rng(0).random((70, 300), np.float32))
    return {"matrix products": to_host(vectors @ vectors.T)}
