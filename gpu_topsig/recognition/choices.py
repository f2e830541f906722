"""Which of a store's configurations a protocol or a fitted matcher calls for."""

import shlex
from typing import Any

from gpu_topsig.errors import InputError
from gpu_topsig.methods.settings import describe
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.matchers import MatcherChoice, existing_matcher, fitted_with
from gpu_topsig.recognition.protocols import Protocol
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store


def narrowed_by_matcher(store: Store, choice: dict[str, Any], matcher: MatcherChoice) -> dict[str, Any]:
    """A fitted matcher knows its parameters, so they need not be named again."""
    fitted = existing_matcher(matcher, store.method)
    if fitted is None or fitted.method.name != store.method.name:
        return choice
    narrowed = fitted_with(fitted) | choice
    return narrowed if store.matching(narrowed) else choice


def collections_for(
    store: Store, protocol: Protocol, choice: dict[str, Any], matcher: MatcherChoice
) -> tuple[list[Collection], list[str]]:
    """The configurations to evaluate, and notes on any departure from the protocol. The user's choice wins."""
    choice, parameters = narrowed_by_matcher(store, choice, matcher), store.method.parameters
    # A paper's parameters mean nothing to another method that is compared under its protocol.
    needed = parameters.coerce(protocol.parameters) if protocol.method in (None, store.method.name) else {}
    if not store.matching(choice):
        store.choose(choice)  # raises, listing what there is
    configurations = store.matching(needed | choice)
    if not configurations:
        raise InputError(_how_to_compute(store, protocol, needed, choice))
    configurations.sort(key=lambda c: [(value is not None, value) for value in c.parameters.settings().values()])
    changed = {
        name: value
        for name, value in needed.items()
        if any(getattr(c.parameters, name) != value for c in configurations)
    }
    notes = [f"The protocol itself has {describe(changed)}."] if changed else []
    return [Collection.from_results(Results(store, configuration)) for configuration in configurations], notes


def _how_to_compute(store: Store, protocol: Protocol, needed: dict[str, Any], choice: dict[str, Any]) -> str:
    nearest, defaults = store.matching(choice)[0].parameters.settings(), store.method.parameters().settings()
    wanted = {name: value for name, value in needed.items() if name not in choice}
    settings = {name: value for name, value in (nearest | wanted).items() if value != defaults[name]}
    command = ["topsig", "run", store.attributes["input"] or "INPUT", store.url, "--method", store.method.name]
    command += [word for name, value in settings.items() for word in ("--set", describe({name: value}))]
    others = describe({name: nearest[name] for name, value in wanted.items() if nearest[name] != value})
    return (
        f"{protocol.name} needs {describe(wanted)}, which this store lacks. Compute it with\n  {shlex.join(command)}\n"
        f"or depart from the protocol by choosing {others}."
    )
