"""Turns what a user asks to compare into titled rows, each one matcher on one configuration, or a fusion."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from gpu_topsig.errors import InputError, suggestion
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.methods.parameters import Parameters, Settings, describe, parse_settings
from gpu_topsig.methods.registry import method_named
from gpu_topsig.recognition.compare.fusion import Fused, ids_fitted_on
from gpu_topsig.recognition.configurations import called_for, fullest, reads_derived_arrays, varied_among
from gpu_topsig.recognition.evaluate.protocols import Protocol
from gpu_topsig.recognition.evaluate.result import ProtocolNote
from gpu_topsig.recognition.filters import Filter
from gpu_topsig.recognition.matchers import MatcherChoice, choose_matcher, existing_matcher, matcher_for, matchers_for
from gpu_topsig.recognition.matchers.base import Matcher
from gpu_topsig.recognition.scoring import ShortChoice, comparable_inputs
from gpu_topsig.recognition.sequences import SequenceSet
from gpu_topsig.store.layout import Configuration
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store

# A matcher, text such as "angle part=legs", signatures from elsewhere, or a mapping of any of those and settings.
# Several are fused by text such as "located + gei", or by {"fuse": [...], "weights": [...]}.
EntryChoice: TypeAlias = MatcherChoice | SequenceSet | Mapping[str, Any]
# One of those, several, or several by their titles.
EntryChoices: TypeAlias = EntryChoice | Iterable[EntryChoice]

BEFORE_SETTING = re.compile(r"\s+(?=\w+=)")
PLUS = re.compile(r"\s+\+\s+")
STANDARDISED = "Its members' distances are standardised over each probe's gallery, which by itself changes the EER."


@dataclass(frozen=True)
class Request:
    """What every row has in common. The fields are `compare`'s keywords."""

    store: Store
    protocol: Protocol
    choice: Settings
    options: Settings
    select: Filter
    short: ShortChoice
    _opened: dict[Configuration, SequenceSet] = field(default_factory=dict)

    def collection(self, configuration: Configuration) -> SequenceSet:
        """One of the store's configurations. Rows share it, so its labels are read once."""
        if configuration not in self._opened:
            self._opened[configuration] = SequenceSet.from_results(Results(self.store, configuration))
        return self._opened[configuration]

    def collections(self, choice: Settings) -> list[SequenceSet]:
        """The configurations that have these settings. It is an error if some value is in none."""
        _require_each_value(self.store, choice)
        configurations = self.store.matching(choice) or [self.store.choose(choice)]  # which raises
        return list(map(self.collection, configurations))


@dataclass(frozen=True)
class Entry:
    """One thing to compare. It becomes several rows if several configurations or options fit it."""

    matcher: MatcherChoice  # a name, a class or a matcher. A file has been loaded
    method: AnyMethod  # whose matcher it is
    file: str  # the name of that file, if any
    title: str | None
    settings: Settings  # the matcher's options, and parameters of the store
    collection: SequenceSet | None  # signatures from elsewhere, in place of the store's


@dataclass(frozen=True, eq=False)
class Row:
    """One matcher with its options, on one configuration."""

    entry: Entry
    matcher: Matcher
    collection: SequenceSet
    unused: frozenset[str] = frozenset()  # parameters that make no difference to it, or that the user cannot choose
    notes: tuple[str, ...] = ()
    members: tuple["Row", ...] = ()  # the rows that it fuses, if any

    @property
    def singles(self) -> tuple["Row", ...]:
        """Its members, or else itself."""
        return self.members or (self,)

    @property
    def needs_inputs(self) -> bool:
        """Whether it is a matcher of an ingested store, which compares the inputs behind the collection."""
        return self.matcher.method != self.collection.method

    @property
    def parameters(self) -> Parameters:
        """Those of the arrays that it compares. A fitted matcher's own may differ in how files were read."""
        return _reading_of(self.collection, self.matcher.method) if self.needs_inputs else self.collection.parameters

    @property
    def settings(self) -> Settings:
        """The parameters and the options that its results depend on."""
        return self.parameters.settings(without=self.unused) | self.matcher.options.settings()


def rows_for(choices: EntryChoices, request: Request) -> list[Row]:
    """The rows, in the order of the choices. Each has one for every configuration that its matcher can tell apart."""
    if isinstance(choices, Mapping):
        rows = [row for title, choice in choices.items() for row in _rows(choice, request, str(title))]
    elif isinstance(choices, Iterable) and not isinstance(choices, str):
        rows = [row for choice in choices for row in _rows(choice, request)]
    else:
        rows = _rows(choices, request)
    if not rows:
        raise InputError("There is nothing to compare. Name some matchers.")
    return rows


def titled(rows: Sequence[Row]) -> dict[str, Row]:
    """The rows by their titles, which show the settings that set each apart. A title that is taken gains a number."""
    by_title: dict[str, Row] = {}
    for row in rows:
        title = _title(row, rows)
        numbered = (title if number == 1 else f"{title} ({number})" for number in count(1))
        by_title[next(free for free in numbered if free not in by_title)] = row
    return by_title


def common_settings(rows: Sequence[Row]) -> Settings:
    """The store's parameters that are not defaults, and yet are in no title because all of the rows agree in them."""
    rows = [single for row in rows for single in row.singles]
    return {
        name: value
        for row in rows
        for name, value in _unusual_settings(row).items()
        if name not in [*row.matcher.Options.names(), *row.entry.settings] and not _varies(name, rows)
    }


@contextmanager
def naming_row(title: str, addition: str = "") -> Iterator[None]:
    """Say in an error which row it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{title}: {error}{addition}") from error


def _rows(choice: object, request: Request, title: str | None = None) -> list[Row]:
    if isinstance(choice, SequenceSet):
        choice = {"collection": choice}
    settings: Settings = dict(choice) if isinstance(choice, Mapping) else {"matcher": choice}
    title = settings.pop("title", title)
    named = settings.get("matcher")
    if isinstance(named, str) and PLUS.search(named) and not os.path.isfile(os.path.expanduser(named)):
        settings["fuse"] = PLUS.split(settings.pop("matcher"))
    if "fuse" in settings:
        with naming_row(title or "A fused row"):
            return [_fused_row(settings, request, title)]
    entry = _entry(choice, settings, request.store, title)
    if entry.collection is not None:
        return _rows_from_elsewhere(entry, entry.collection, request)
    return _rows_of_store(entry, request) if entry.method == request.store.method else _rows_of_ingest(entry, request)


def _entry(choice: object, settings: Settings, store: Store, title: str | None) -> Entry:
    collection = settings.pop("collection", None)
    named = settings.pop("matcher", None)
    settings |= settings.pop("options", {})
    if isinstance(named, str) and not os.path.isfile(named):
        named, *texts = BEFORE_SETTING.split(named.strip())
        settings |= parse_settings(texts)
    is_class = isinstance(named, type) and issubclass(named, Matcher)
    is_matcher = is_class or isinstance(named, str | os.PathLike | Matcher | None)
    if not is_matcher or not isinstance(collection, SequenceSet | None):
        raise InputError(
            f"A row cannot be {choice!r}. Give a matcher, a Collection, text such as 'angle part=legs', "
            "or a dictionary such as {'matcher': 'angle', 'part': 'legs'} or {'fuse': ['angle', 'gei']}."
        )
    methods = [store.method if collection is None else collection.method]
    if collection is None and store.method.ingested_by is not None:
        methods.append(method_named(store.method.ingested_by))
    matcher, method = _resolved(named, methods)
    was_loaded = isinstance(matcher, Matcher) and not isinstance(named, Matcher)
    return Entry(matcher, method, os.path.basename(named) if was_loaded else "", title, settings, collection)


def _resolved(choice: MatcherChoice, methods: Sequence[AnyMethod]) -> tuple[MatcherChoice, AnyMethod]:
    """The matcher, loaded if it is a file, and the first of the methods that it is for."""
    if isinstance(choice, type):  # a class names no method
        return choice, next((method for method in methods if _has_arrays_for(method, choice)), methods[0])
    refusals = []
    for method in methods:
        try:
            return existing_matcher(choice, method) or choice, method
        except InputError as error:
            refusals.append(error)
    if len(methods) > 1 and isinstance(choice, str) and not os.path.isfile(os.path.expanduser(choice)):
        known = [name for method in methods for name in matchers_for(method)]
        hint = suggestion(choice, known)
        raise InputError(f"{choice!r} is neither a file nor a matcher.{hint} The matchers are {', '.join(known)}.")
    raise refusals[0]


def _has_arrays_for(method: AnyMethod, kind: type[Matcher]) -> bool:
    defaults = method.parameters()
    stored = method.shared_variables(defaults) | method.derived_variables(defaults)
    return set(kind(method, defaults).arrays) <= stored.keys()


def _rows_of_store(entry: Entry, request: Request) -> list[Row]:
    method = entry.method
    names = method.parameters.names()
    plain = entry.matcher
    if not isinstance(plain, Matcher):
        plain = choose_matcher(plain, method, method.parameters(), device="cpu")
    choice = _only(request.choice, names) | _own_parameters(entry, plain, known=names)
    _require_each_value(request.store, choice)
    with naming_row(entry.title or plain.name):
        collections, notes = _comparable_configurations(entry.matcher, choice, request)
    matchers = {collection: matcher_for(collection, entry.matcher, device="cpu") for collection in collections}
    rows = []
    for alike in _grouped_by_arrays(matchers):
        collection = fullest(alike)
        varied = varied_among(alike, names)
        derived = () if reads_derived_arrays(matchers[collection], collection) else method.derived_parameters
        merged = [f"One row stands for every value of {' and '.join(varied)}, which it cannot see."] if varied else []
        for matcher in _with_options(matchers[collection], entry, request):
            rows.append(Row(entry, matcher, collection, frozenset([*varied, *derived]), (*notes, *merged)))
    return rows


def _rows_of_ingest(entry: Entry, request: Request) -> list[Row]:
    """Such a matcher depends on how the inputs were read, and on no other parameter of the store."""
    ingest = entry.method
    reading = request.store.method.reading_parameters
    plain = choose_matcher(entry.matcher, ingest, ingest.parameters(), device="cpu")
    choice = _only(request.choice, reading) | _own_parameters(entry, plain, known=reading)
    by_reading: dict[tuple[object, ...], list[SequenceSet]] = {}
    for collection in request.collections(choice):
        by_reading.setdefault(collection.configuration.reading, []).append(collection)
    rows = []
    for collection in map(fullest, by_reading.values()):
        plain = choose_matcher(entry.matcher, ingest, _reading_of(collection, ingest), device="cpu")
        rows += [Row(entry, matcher, collection) for matcher in _with_options(plain, entry, request)]
    return rows


def _rows_from_elsewhere(entry: Entry, collection: SequenceSet, request: Request) -> list[Row]:
    plain = matcher_for(collection, entry.matcher, device="cpu")
    _own_parameters(entry, plain, known=())
    # In a comparison the collection has the store's fingerprints, by which the matcher may not know its training data.
    trained = set(ids_fitted_on(plain, collection, np.flatnonzero(collection.ok)))
    plain.fitted_on = [*plain.fitted_on, *trained.difference(plain.fitted_on)]
    plain.fitted_hashes = {id: hashes for id, hashes in plain.fitted_hashes.items() if id not in trained}
    fixed = frozenset(collection.parameters.names())
    return [Row(entry, matcher, collection, fixed) for matcher in _with_options(plain, entry, request)]


def _fused_row(settings: Settings, request: Request, title: str | None) -> Row:
    choices = settings.pop("fuse")
    if not isinstance(choices, list | tuple) or not choices:
        raise InputError(f"'fuse' takes a list of what rows may be, such as ['angle', 'gei'], and not {choices!r}.")
    unknown = [name for name in settings if name != "weights"]
    if unknown:
        raise InputError(f"Only 'weights' goes with 'fuse'. Give {unknown[0]!r} to the member that it is meant for.")
    weights = np.atleast_1d(np.array(settings.get("weights", [1] * len(choices)), object)).tolist()
    if len(weights) != len(choices) or not all(isinstance(one, Real) and 0 < float(one) < np.inf for one in weights):
        raise InputError(f"The weights are a list of {len(choices)} numbers above 0, and not {weights}.")
    members = tuple(_member(choice, request) for choice in choices)
    own = [member.collection for member in members if member.entry.collection is None]
    stored = fullest(own or request.collections(_only(request.choice, request.store.method.parameters.names())))
    matcher = Fused(stored, [member.matcher for member in members], np.array(weights, float))
    entry = Entry(matcher, stored.method, "", title, {"weights": weights} if settings else {}, None)
    notes = [*dict.fromkeys(note for member in members for note in member.notes), ProtocolNote(STANDARDISED)]
    return Row(entry, matcher, stored, frozenset(stored.parameters.names()), tuple(notes), members)


def _member(choice: object, request: Request) -> Row:
    row, *others = rows = _rows(choice, request)
    if others:
        raise InputError(f"Each member must be one row, and here are {', '.join(titled(rows))}. Choose one of them.")
    if row.members:
        raise InputError("A member cannot be fused itself. Give all the members in one list.")
    if row.matcher.exact_ranks is not None:
        raise InputError(f"Fusing needs every distance, and {row.matcher.name} is set to find only the nearest.")
    return row


def _reading_of(collection: SequenceSet, ingest: AnyMethod) -> Parameters:
    """The parameters under which an ingest reads files as they were read for this configuration."""
    return ingest.parameters.of(_only(collection.parameters.settings(), collection.method.reading_parameters))


def _comparable_configurations(
    matcher: MatcherChoice, choice: Settings, request: Request
) -> tuple[list[SequenceSet], list[str]]:
    """Those that fit, with notes. A pilot is set aside, as on any grid, or it would shrink every row to its size."""
    configurations, on_protocol = called_for(request.store, request.protocol, choice, matcher)
    collections = list(map(request.collection, configurations))
    notes: list[str] = list(map(ProtocolNote, on_protocol))
    if len(collections) == 1:
        return collections, notes
    inputs, set_aside = comparable_inputs(collections, request.protocol, matcher, None, request.select, request.short)
    return list(inputs), [*notes, *set_aside]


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
    if isinstance(entry.matcher, Matcher):  # it keeps the options that it was made with, and refuses others
        return [choose_matcher(plain, plain.method, plain.parameters, own, device="cpu")]
    with naming_row(entry.title or plain.name):
        grid = plain.Options.grid(_only(request.choice | request.options, names) | own)
    return [type(plain)(plain.method, plain.parameters, options) for options in grid]


def _require_each_value(store: Store, choice: Settings) -> None:
    """A row that was asked for must not go missing in silence."""
    for name, values in choice.items():
        for value in values if isinstance(values, list) else [values]:
            if not store.matching({name: value}):
                store.choose({name: value})  # raises an error that lists what there is


def _grouped_by_arrays(matchers: Mapping[SequenceSet, Matcher]) -> list[list[SequenceSet]]:
    """The configurations, in groups that give their matchers the same arrays."""
    groups: list[list[SequenceSet]] = []
    for collection, matcher in matchers.items():
        same = next((group for group in groups if _look_the_same(matcher, collection, group[0])), None)
        if same is None:
            groups.append([collection])
        else:
            same.append(collection)
    return groups


def _look_the_same(matcher: Matcher, first: SequenceSet, second: SequenceSet) -> bool:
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


def _title(row: Row, rows: Sequence[Row]) -> str:
    entry = row.entry
    rows = [single for other in rows for single in other.singles]
    if row.members and entry.title is None:
        return f"{' + '.join(_title(member, rows) for member in row.members)} {describe(entry.settings)}".strip()
    siblings = [other for other in rows if other.entry is entry]
    shown = {name for name in row.settings if _varies(name, siblings)}
    if entry.title is None:
        shown.update(entry.settings, _unusual_settings(row).keys() - common_settings(rows))
    name = _name(row) if entry.title is None else entry.title
    settings = {name: value for name, value in row.settings.items() if name in shown}
    return f"{name} {describe(settings)}" if settings else str(name)


def _name(row: Row) -> str:
    if row.entry.file:
        return row.entry.file
    if row.entry.collection is not None:
        return f"{row.matcher.name} from elsewhere"
    return f"fitted {row.matcher.name}" if row.matcher.state else row.matcher.name


def _unusual_settings(row: Row) -> Settings:
    defaults = row.matcher.method.parameters().settings() | row.matcher.Options().settings()
    return {name: value for name, value in row.settings.items() if value != defaults[name]}


def _varies(name: str, rows: Sequence[Row]) -> bool:
    return len({row.settings[name] for row in rows if name in row.settings}) > 1


def _only(settings: Settings, names: Iterable[str]) -> Settings:
    return {name: settings[name] for name in names if name in settings}
