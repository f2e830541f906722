"""What a matcher is, the kinds that methods build on, and how a user's choice becomes one."""

from __future__ import annotations

import os
from collections.abc import Mapping
from copy import copy
from typing import TYPE_CHECKING, Any, TypeAlias

from gpu_topsig.backend.devices import choose_device
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Method
from gpu_topsig.recognition.matchers.base import Matcher

if TYPE_CHECKING:
    from distributed import Client

# A name, a saved matcher's path, a matcher, a class of one's own, or None for the method's default.
MatcherChoice: TypeAlias = str | os.PathLike[str] | Matcher | type[Matcher] | None


def matchers_for(method: Method) -> dict[str, type[Matcher]]:
    return {matcher.name: matcher for matcher in method.matchers()}


def choose_matcher(
    choice: MatcherChoice,
    method: Method,
    parameters: Any,
    options: Mapping[str, Any] | None = None,
    device: str = "auto",
    client: Client | None = None,
) -> Matcher:
    """A new matcher for one configuration."""
    from gpu_topsig.recognition.matchers.files import check_suits

    known, matcher = matchers_for(method), existing_matcher(choice, method)
    if choice is None and not known:
        raise InputError(f"The method {method.name} has no matchers. Give a class of your own as matcher=.")
    if matcher is None:
        kind = choice if isinstance(choice, type) else known[str(choice or next(iter(known)))]
        if options and not kind.Options.names():
            raise InputError(f"The matcher {kind.name} has no options.")
        return kind(method, parameters, kind.Options.of(options or {}), choose_device(device), client)
    if options:
        raise InputError("A fitted matcher keeps the options that it was fitted with.")
    check_suits(matcher, method, parameters)
    matcher.device, matcher.client = choose_device(device), client
    return matcher


def existing_matcher(choice: MatcherChoice, method: Method) -> Matcher | None:
    """A copy of the matcher given, or the one that is saved at a path. None if a new one is asked for."""
    from gpu_topsig.recognition.matchers.files import load

    known = matchers_for(method)
    if choice is None or isinstance(choice, type) or (isinstance(choice, str) and choice in known):
        return None
    if isinstance(choice, Matcher):
        return copy(choice)
    if not os.path.isfile(os.path.expanduser(choice)):
        raise InputError(
            f"{os.fspath(choice)!r} is neither a file nor a matcher for {method.name}. Those are {', '.join(known)}."
        )
    return load(choice)
