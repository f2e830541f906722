"""Which of a store's configurations a matcher or a protocol calls for. The user's own choice always wins."""

import shlex
from collections.abc import Iterable, Sequence
from operator import attrgetter

from gpu_topsig.errors import InputError
from gpu_topsig.methods.parameters import Settings, describe
from gpu_topsig.recognition.evaluate.protocols import Protocol
from gpu_topsig.recognition.matchers import MatcherChoice, existing_matcher, fitted_with, matcher_for
from gpu_topsig.recognition.matchers.base import Matcher
from gpu_topsig.recognition.sequences import SequenceSet
from gpu_topsig.store.layout import OK, Configuration
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store


def results_for_matcher(store: Store, choice: Settings, matcher: MatcherChoice) -> Results:
    """The one configuration that is meant. Derived parameters need not be named if the matcher never sees them."""
    choice = narrowed_by_matcher(store, choice, matcher)
    configurations = store.matching(choice)
    if len(configurations) > 1 and len({(one.shared_name, one.version) for one in configurations}) == 1:
        results = max((Results(store, one) for one in configurations), key=lambda one: (one.status == OK).sum())
        collection = SequenceSet.from_results(results)
        if not reads_derived_arrays(matcher_for(collection, matcher, device="cpu"), collection):
            return results
    return Results(store, store.choose(choice))


def called_for(
    store: Store, protocol: Protocol, choice: Settings, matcher: MatcherChoice
) -> tuple[list[Configuration], list[str]]:
    """The configurations to evaluate, and sentences on how they stand to those that the protocol asks for."""
    choice = narrowed_by_matcher(store, choice, matcher)
    allowed = store.matching(choice) or [store.choose(choice)]  # which raises, and lists what there is
    needed = _needed_settings(store, protocol, allowed, matcher)
    wanted = {name: value for name, value in needed.items() if name not in choice}
    configurations = store.matching(needed | choice)
    if not configurations:
        if protocol.require_parameters:
            raise InputError(_how_to_compute(store, protocol, wanted, allowed[0]))
        configurations = allowed
    notes = []
    if len(configurations) < len(allowed):
        notes.append(f"The protocol chose {describe(wanted)} among the store's configurations.")
    overridden = {
        name: value
        for name, value in needed.items()
        if any(getattr(one.parameters, name) != value for one in configurations)
    }
    if overridden:
        notes.append(f"The protocol itself has {describe(overridden)}.")
    return sorted(configurations, key=_parameter_order), notes


def narrowed_by_matcher(store: Store, choice: Settings, matcher: MatcherChoice) -> Settings:
    """Add a fitted matcher's parameters to the user's choice, so that they need not be named again."""
    fitted = existing_matcher(matcher, store.method)
    if fitted is None:
        return choice
    narrowed = fitted_with(fitted) | choice
    return narrowed if store.matching(narrowed) else choice


def fullest(collections: Iterable[SequenceSet]) -> SequenceSet:
    """The first of those that have most results."""
    return max(collections, key=lambda collection: collection.ok.sum())


def reads_derived_arrays(matcher: Matcher, collection: SequenceSet) -> bool:
    """Whether the method's derived parameters can change what the matcher finds."""
    return not collection.configuration.derived_variables.keys().isdisjoint(matcher.arrays)


def varied_among(collections: Sequence[SequenceSet], names: Iterable[str]) -> list[str]:
    """Those of these parameters in which the collections differ."""
    return [name for name in names if len({getattr(one.parameters, name) for one in collections}) > 1]


def _needed_settings(
    store: Store, protocol: Protocol, allowed: list[Configuration], matcher: MatcherChoice
) -> Settings:
    """A paper's parameters mean nothing to another method or matcher that is compared under its protocol."""
    if protocol.method not in (None, store.method.name):
        return {}
    if protocol.parameters_for is not None:
        newest = SequenceSet.from_results(Results(store, max(allowed, key=attrgetter("version"))))
        if matcher_for(newest, matcher, device="cpu").name not in protocol.parameters_for:
            return {}
    return store.method.parameters.coerce(protocol.parameters)


def _parameter_order(configuration: Configuration) -> list[tuple[bool, object]]:
    """Sorts by each parameter in turn, with None first."""
    return [(value is not None, value) for value in configuration.parameters.settings().values()]


def _how_to_compute(store: Store, protocol: Protocol, wanted: Settings, existing: Configuration) -> str:
    """The message for a store that lacks the protocol's configuration."""
    stored = existing.parameters.settings()
    defaults = store.method.parameters().settings()
    unusual = {name: value for name, value in (stored | wanted).items() if value != defaults[name]}
    command = ["topsig", "run", store.attributes["input"] or "INPUT", store.url, "--method", store.method.name]
    instead = {name: stored[name] for name, value in wanted.items() if stored[name] != value}
    keywords = ", ".join(f"{name}={value!r}" for name, value in instead.items())
    return (
        f"{protocol.name} needs {describe(wanted)}, which this store lacks. Compute it with\n"
        f"  {shlex.join([*command, *_set_options(unusual)])}\n"
        f"or depart from the protocol: add {shlex.join(_set_options(instead))} in the shell, or {keywords} in Python."
    )


def _set_options(settings: Settings) -> list[str]:
    return [word for name, value in settings.items() for word in ("--set", describe({name: value}))]
