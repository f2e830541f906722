"""Which of a store's configurations a protocol or a fitted matcher calls for."""

import shlex
from collections.abc import Iterable
from operator import attrgetter

from gpu_topsig.errors import InputError
from gpu_topsig.methods.parameters import Settings, describe
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.evaluate.protocols import Protocol
from gpu_topsig.recognition.matchers import MatcherChoice, existing_matcher, fitted_with, matcher_for
from gpu_topsig.recognition.matchers.base import Matcher
from gpu_topsig.store.layout import Configuration
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store

ON_PROTOCOL = "The protocol "  # begins each note on how the configurations stand to those that it asks for


def narrowed_by_matcher(store: Store, choice: Settings, matcher: MatcherChoice) -> Settings:
    """Add a fitted matcher's parameters to the user's choice, so that they need not be named again."""
    fitted = existing_matcher(matcher, store.method)
    if fitted is None:
        return choice
    narrowed = fitted_with(fitted) | choice
    return narrowed if store.matching(narrowed) else choice


def one_collection(store: Store, choice: Settings, matcher: MatcherChoice) -> Collection:
    """The configuration that is meant. Derived parameters need not be named if the matcher never sees them."""
    choice = narrowed_by_matcher(store, choice, matcher)
    configurations = store.matching(choice)
    if len(configurations) > 1 and len({(one.shared_name, one.version) for one in configurations}) == 1:
        collection = fullest(Collection.from_results(Results(store, one)) for one in configurations)
        if not reads_derived_arrays(matcher_for(collection, matcher, device="cpu"), collection):
            return collection
    return Collection.from_results(Results(store, store.choose(choice)))


def fullest(collections: Iterable[Collection]) -> Collection:
    """The first of those that have most results."""
    return max(collections, key=lambda collection: collection.ok.sum())


def collections_for(
    store: Store, protocol: Protocol, choice: Settings, matcher: MatcherChoice
) -> tuple[list[Collection], list[str]]:
    """The configurations to evaluate, and notes on any departure from the protocol or parameter without effect."""
    collections, departures = called_for(store, protocol, choice, matcher)
    return collections, [*departures, *_without_effect(collections, matcher)]


def called_for(
    store: Store, protocol: Protocol, choice: Settings, matcher: MatcherChoice
) -> tuple[list[Collection], list[str]]:
    """The configurations that fit, and notes on what the protocol had to do with it. The user's choice wins."""
    choice = narrowed_by_matcher(store, choice, matcher)
    if not store.matching(choice):
        store.choose(choice)  # raises an error that lists what there is
    needed = _needed_settings(store, protocol, choice, matcher)
    configurations = store.matching(needed | choice)
    if not configurations and not protocol.require_parameters:
        configurations = store.matching(choice)
    configurations.sort(key=_parameter_order)
    if not configurations:
        raise InputError(_how_to_compute(store, protocol, needed, choice))
    collections = [Collection.from_results(Results(store, configuration)) for configuration in configurations]
    notes = _departures(needed, configurations)
    if len(configurations) < len(store.matching(choice)):
        chosen = {name: value for name, value in needed.items() if name not in choice}
        notes.insert(0, f"{ON_PROTOCOL}chose {describe(chosen)} among the store's configurations.")
    return collections, notes


def reads_derived_arrays(matcher: Matcher, collection: Collection) -> bool:
    """Whether the method's derived parameters can change what the matcher finds."""
    return not collection.configuration.derived_variables.keys().isdisjoint(matcher.arrays)


def _without_effect(collections: list[Collection], matcher: MatcherChoice) -> list[str]:
    """A note, if a grid varies derived parameters that the matcher never sees. Its equal rows could mislead."""
    first = collections[0]
    derived = first.method.derived_parameters
    varied = [name for name in derived if len({getattr(one.parameters, name) for one in collections}) > 1]
    if not varied:
        return []
    chosen = matcher_for(first, matcher, device="cpu")
    if reads_derived_arrays(chosen, first):
        return []
    return [f"The matcher {chosen.name} does not use {' or '.join(varied)}, so its rates are the same for each value."]


def _needed_settings(store: Store, protocol: Protocol, choice: Settings, matcher: MatcherChoice) -> Settings:
    """A paper's parameters mean nothing to another method or matcher that is compared under its protocol."""
    if protocol.method not in (None, store.method.name):
        return {}
    if protocol.parameters_for is not None:
        newest = max(store.matching(choice), key=attrgetter("version"))
        collection = Collection.from_results(Results(store, newest))
        if matcher_for(collection, matcher, device="cpu").name not in protocol.parameters_for:
            return {}
    return store.method.parameters.coerce(protocol.parameters)


def _parameter_order(configuration: Configuration) -> list[tuple[bool, object]]:
    """Sorts by each parameter in turn, with None first."""
    return [(value is not None, value) for value in configuration.parameters.settings().values()]


def _departures(needed: Settings, configurations: list[Configuration]) -> list[str]:
    """A note, if any configuration differs from what the protocol needs."""
    overridden = {}
    for name, value in needed.items():
        if any(getattr(configuration.parameters, name) != value for configuration in configurations):
            overridden[name] = value
    return [f"{ON_PROTOCOL}itself has {describe(overridden)}."] if overridden else []


def _how_to_compute(store: Store, protocol: Protocol, needed: Settings, choice: Settings) -> str:
    """The message for a store that lacks the protocol's configuration."""
    stored = store.matching(choice)[0].parameters.settings()
    wanted = {name: value for name, value in needed.items() if name not in choice}
    instead = {name: stored[name] for name, value in wanted.items() if stored[name] != value}
    keywords = ", ".join(f"{name}={value!r}" for name, value in instead.items())
    return (
        f"{protocol.name} needs {describe(wanted)}, which this store lacks. Compute it with\n"
        f"  {_run_command(store, stored | wanted)}\n"
        f"or depart from the protocol: add {shlex.join(_set_options(instead))} in the shell, or {keywords} in Python."
    )


def _run_command(store: Store, settings: Settings) -> str:
    """The shell command that adds a configuration to the store."""
    defaults = store.method.parameters().settings()
    words = ["topsig", "run", store.attributes["input"] or "INPUT", store.url, "--method", store.method.name]
    unusual = {name: value for name, value in settings.items() if value != defaults[name]}
    return shlex.join([*words, *_set_options(unusual)])


def _set_options(settings: Settings) -> list[str]:
    return [word for name, value in settings.items() for word in ("--set", describe({name: value}))]
