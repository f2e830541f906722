"""The ways in which a user names what to compare."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from gpu_topsig.errors import InputError, suggestion
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.methods.parameters import Parameters, Settings, describe, parse_settings
from gpu_topsig.methods.registry import method_named
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.configurations import called_for, fullest, reads_derived_arrays
from gpu_topsig.recognition.evaluate.protocols import Protocol
from gpu_topsig.recognition.filters import Filter
from gpu_topsig.recognition.matchers import MatcherChoice, choose_matcher, existing_matcher, matcher_for, matchers_for
from gpu_topsig.recognition.matchers.base import Matcher
from gpu_topsig.recognition.scoring import ShortChoice, comparable_inputs
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store

# A matcher, text such as "angle part=legs", signatures from elsewhere, or a mapping of any of those and settings.
EntryChoice: TypeAlias = MatcherChoice | Collection | Mapping[str, Any]
# One of those, several, or several by their titles.
EntryChoices: TypeAlias = EntryChoice | Iterable[EntryChoice]

BEFORE_SETTING = re.compile(r"\s+(?=\w+=)")


@dataclass(frozen=True)
class Entry:
    """One thing to compare. It becomes several rows if several configurations or options fit it."""

    matcher: MatcherChoice = None
    title: str | None = None
    settings: Settings = field(default_factory=dict)  # the matcher's options, and parameters of the store
    collection: Collection | None = None  # signatures from elsewhere, in place of the store's


def entries_from(choices: EntryChoices) -> list[Entry]:
    """What `compare` was given, in order."""
    if isinstance(choices, Mapping):
        entries = [_entry(choice, str(title)) for title, choice in choices.items()]
    elif isinstance(choices, Iterable) and not isinstance(choices, str):
        entries = [_entry(choice) for choice in choices]
    else:
        entries = [_entry(choices)]
    if not entries:
        raise InputError("There is nothing to compare. Name some matchers.")
    return entries


def _entry(choice: object, title: str | None = None) -> Entry:
    if isinstance(choice, Collection):
        choice = {"collection": choice}
    settings: Settings = dict(choice) if isinstance(choice, Mapping) else {"matcher": choice}
    title = settings.pop("title", title)
    collection = settings.pop("collection", None)
    matcher = settings.pop("matcher", None)
    settings |= settings.pop("options", {})
    if isinstance(matcher, str) and not os.path.isfile(matcher):
        matcher, *texts = BEFORE_SETTING.split(matcher.strip())
        settings |= parse_settings(texts)
    if not _is_matcher_choice(matcher) or not isinstance(collection, Collection | None):
        raise InputError(
            f"A row cannot be {choice!r}. Give a matcher, a Collection, text such as 'angle part=legs', "
            "or a dictionary such as {'matcher': 'angle', 'part': 'legs'}."
        )
    return Entry(matcher, title, settings, collection)


def _is_matcher_choice(choice: object) -> bool:
    if isinstance(choice, type):
        return issubclass(choice, Matcher)
    return isinstance(choice, str | os.PathLike | Matcher | None)


@dataclass(frozen=True)
class Request:
    """What every row has in common. The fields are `compare`'s keywords."""

    store: Store
    protocol: Protocol
    choice: Settings = field(default_factory=dict)
    options: Settings = field(default_factory=dict)
    select: Filter = None
    short: ShortChoice = "keep"


@dataclass(frozen=True, eq=False)
class Row:
    """One matcher with its options, on one configuration."""

    entry: Entry
    matcher: Matcher
    collection: Collection
    unused: frozenset[str] = frozenset()  # parameters that make no difference to it, or that the user cannot choose
    notes: tuple[str, ...] = ()

    @property
    def needs_inputs(self) -> bool:
        """Whether it is a matcher of an ingested store, which compares the inputs behind the collection."""
        return self.matcher.method != self.collection.method

    @property
    def parameters(self) -> Parameters:
        """Those of the arrays that it compares. A fitted matcher's own may differ in how files were read."""
        if self.needs_inputs:
            return _reading_of(self.collection, self.matcher.method)
        return self.collection.parameters

    @property
    def settings(self) -> Settings:
        """The parameters and the options that its results depend on."""
        return self.parameters.settings(without=self.unused) | self.matcher.options.settings()


def rows_for(entry: Entry, request: Request) -> list[Row]:
    """An entry's rows. It has one for each configuration that its matcher can tell from the others."""
    if entry.collection is not None:
        return _rows_from_elsewhere(entry, entry.collection, request)
    ingest = _ingest_that_has(entry.matcher, request.store)
    if ingest is not None:
        return _rows_of_ingest(entry, ingest, request)
    return _rows_of_store(entry, request)


@contextmanager
def naming_row(title: str, addition: str = "") -> Iterator[None]:
    """Say in an error which row it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{title}: {error}{addition}") from error


def stored_collections(store: Store, choice: Settings) -> list[Collection]:
    """The configurations that have these settings. It is an error if some value is in none."""
    _require_each_value(store, choice)
    configurations = store.matching(choice) or [store.choose(choice)]  # which raises, and lists what there is
    return [Collection.from_results(Results(store, configuration)) for configuration in configurations]


def _rows_from_elsewhere(entry: Entry, collection: Collection, request: Request) -> list[Row]:
    plain = matcher_for(collection, entry.matcher, device="cpu")
    _own_parameters(entry, plain, known=())
    fixed = frozenset(collection.parameters.names())
    return [Row(entry, matcher, collection, fixed) for matcher in _with_options(plain, entry, request)]


def _rows_of_ingest(entry: Entry, ingest: AnyMethod, request: Request) -> list[Row]:
    """Such a matcher depends on how the inputs were read, and on no other parameter of the store."""
    reading = request.store.method.reading_parameters
    plain = choose_matcher(entry.matcher, ingest, ingest.parameters(), device="cpu")
    choice = _only(request.choice, reading) | _own_parameters(entry, plain, known=reading)
    by_reading: dict[tuple[object, ...], list[Collection]] = {}
    for collection in stored_collections(request.store, choice):
        by_reading.setdefault(collection.configuration.reading, []).append(collection)
    rows = []
    for collection in map(fullest, by_reading.values()):
        plain = choose_matcher(entry.matcher, ingest, _reading_of(collection, ingest), device="cpu")
        rows += [Row(entry, matcher, collection) for matcher in _with_options(plain, entry, request)]
    return rows


def _reading_of(collection: Collection, ingest: AnyMethod) -> Parameters:
    """The parameters under which an ingest reads files as they were read for this configuration."""
    return ingest.parameters.of(_only(collection.parameters.settings(), collection.method.reading_parameters))


def _rows_of_store(entry: Entry, request: Request) -> list[Row]:
    store = request.store
    names = store.method.parameters.names()
    plain = existing_matcher(entry.matcher, store.method)
    plain = plain or choose_matcher(entry.matcher, store.method, store.method.parameters(), device="cpu")
    choice = _only(request.choice, names) | _own_parameters(entry, plain, known=names)
    _require_each_value(store, choice)
    with naming_row(entry.title or plain.name):
        collections, notes = _comparable_configurations(entry.matcher, choice, request)
    rows = []
    for alike in _alike_to(entry.matcher, collections):
        collection = fullest(alike)
        plain = matcher_for(collection, entry.matcher, device="cpu")
        varied = [name for name in names if len({getattr(one.parameters, name) for one in alike}) > 1]
        derived = () if reads_derived_arrays(plain, collection) else store.method.derived_parameters
        merged = [f"One row stands for every value of {' and '.join(varied)}, which it cannot see."] if varied else []
        for matcher in _with_options(plain, entry, request):
            rows.append(Row(entry, matcher, collection, frozenset([*varied, *derived]), (*notes, *merged)))
    return rows


def _comparable_configurations(
    matcher: MatcherChoice, choice: Settings, request: Request
) -> tuple[list[Collection], list[str]]:
    """Those that fit, with notes. A pilot is set aside, as on any grid, or it would shrink every row to its size."""
    collections, notes = called_for(request.store, request.protocol, choice, matcher)
    if len(collections) == 1:
        return collections, notes
    comparable, set_aside = comparable_inputs(
        collections, request.protocol, matcher=matcher, select=request.select, short=request.short
    )
    return [collection for collection in collections if collection.name in comparable], [*notes, *set_aside]


def _ingest_that_has(choice: MatcherChoice, store: Store) -> AnyMethod | None:
    """The method that ingests the store's inputs, if the matcher is one of that method's."""
    method = store.method
    if method.ingested_by is None or _is_for(choice, method):
        return None
    ingest = method_named(method.ingested_by)
    if _is_for(choice, ingest):
        return ingest
    if isinstance(choice, str) and not os.path.isfile(os.path.expanduser(choice)):
        known = [*matchers_for(method), *matchers_for(ingest)]
        hint = suggestion(choice, known)
        raise InputError(f"{choice!r} is neither a file nor a matcher.{hint} The matchers are {', '.join(known)}.")
    return None


def _is_for(choice: MatcherChoice, method: AnyMethod) -> bool:
    """A class is for the method that stores its arrays. Other choices name their method."""
    if isinstance(choice, type):
        defaults = method.parameters()
        stored = method.shared_variables(defaults) | method.derived_variables(defaults)
        return set(choice(method, defaults).arrays) <= stored.keys()
    try:
        existing_matcher(choice, method)
    except InputError:
        return False
    return True


def _own_parameters(entry: Entry, matcher: Matcher, known: Iterable[str]) -> Settings:
    """Those of an entry's settings that are not its matcher's options. They must be `known` parameters."""
    options = matcher.Options.names()
    allowed = [*options, *(name for name in known if name not in options)]
    for name in entry.settings:
        if name not in allowed:
            listing = f"It takes {', '.join(allowed)}." if allowed else "It takes none."
            raise InputError(f"{matcher.name} has no setting {name!r}.{suggestion(name, allowed)} {listing}")
    return {name: value for name, value in entry.settings.items() if name not in options}


def _with_options(plain: Matcher, entry: Entry, request: Request) -> list[Matcher]:
    """The matcher with each combination of the options that it takes. The entry's own prevail."""
    names = plain.Options.names()
    own = _only(entry.settings, names)
    if not isinstance(entry.matcher, type | None) and entry.matcher not in matchers_for(plain.method):
        return [choose_matcher(plain, plain.method, plain.parameters, own, device="cpu")]  # it was made already
    with naming_row(entry.title or plain.name):
        grid = plain.Options.grid(_only(request.choice | request.options, names) | own)
    return [type(plain)(plain.method, plain.parameters, options) for options in grid]


def _require_each_value(store: Store, choice: Settings) -> None:
    """A row that was asked for must not go missing in silence."""
    for name, values in choice.items():
        for value in values if isinstance(values, list) else [values]:
            if not store.matching({name: value}):
                store.choose({name: value})  # raises an error that lists what there is


def _alike_to(choice: MatcherChoice, collections: list[Collection]) -> list[list[Collection]]:
    """The configurations, in groups that give the matcher the same arrays."""
    groups: list[list[Collection]] = []
    for collection in collections:
        matcher = matcher_for(collection, choice, device="cpu")
        same = next((group for group in groups if _look_the_same(matcher, collection, group[0])), None)
        if same is None:
            groups.append([collection])
        else:
            same.append(collection)
    return groups


def _look_the_same(matcher: Matcher, first: Collection, second: Collection) -> bool:
    if reads_derived_arrays(matcher, first) or first.configuration.version != second.configuration.version:
        return False
    if first.configuration.shared_name == second.configuration.shared_name:
        return True
    if not np.array_equal(first.ids, second.ids):
        return False
    rows = np.flatnonzero(first.ok & second.ok)
    if (first.undirected != second.undirected)[rows].any():
        return False
    return all(
        all(map(np.array_equal, stored[name], second.read([name], block)[name]))
        for block, stored in first.blocks(matcher.arrays, rows)
        for name in matcher.arrays
    )


def _only(settings: Settings, names: Iterable[str]) -> Settings:
    return {name: settings[name] for name in names if name in settings}


def titled(rows: Sequence[Row]) -> dict[str, Row]:
    """The rows by their titles. A title that is taken gains a number."""
    by_title: dict[str, Row] = {}
    for row in rows:
        title = _title(row, rows)
        numbered = (title if number == 1 else f"{title} ({number})" for number in count(1))
        by_title[next(free for free in numbered if free not in by_title)] = row
    return by_title


def common_settings(rows: Sequence[Row]) -> Settings:
    """The store's parameters that are not defaults, and yet are in no title because all of the rows agree in them."""
    return {
        name: value
        for row in rows
        for name, value in _unusual_settings(row).items()
        if name not in [*row.matcher.Options.names(), *row.entry.settings] and not _varies(name, rows)
    }


def _title(row: Row, rows: Sequence[Row]) -> str:
    siblings = [other for other in rows if other.entry is row.entry]
    shown = {name for name in row.settings if _varies(name, siblings)}
    if row.entry.title is None:
        shown.update(row.entry.settings)
        shown.update(_unusual_settings(row).keys() - common_settings(rows))
    name = _name(row) if row.entry.title is None else row.entry.title
    settings = {name: value for name, value in row.settings.items() if name in shown}
    return f"{name} {describe(settings)}" if settings else str(name)


def _name(row: Row) -> str:
    matcher = row.matcher
    choice = row.entry.matcher
    if isinstance(choice, str | os.PathLike) and choice not in matchers_for(matcher.method):
        return os.path.basename(choice)
    if row.entry.collection is not None:
        return f"{matcher.name} from elsewhere"
    return f"fitted {matcher.name}" if matcher.state else matcher.name


def _unusual_settings(row: Row) -> Settings:
    defaults = row.matcher.method.parameters().settings() | row.matcher.Options().settings()
    return {name: value for name, value in row.settings.items() if value != defaults[name]}


def _varies(name: str, rows: Sequence[Row]) -> bool:
    return len({row.settings[name] for row in rows if name in row.settings}) > 1
