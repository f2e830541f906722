"""Protocols say which sequences are enrolled, and which are probes. No probe ever meets itself.

The named ones are TOML files in `gpu_topsig/protocols`. A protocol's `split` chooses one of the splitters here.
"""

from __future__ import annotations

import math
import os
import re
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import combinations, product
from pathlib import Path
from types import UnionType
from typing import Final, Literal, TypeAlias

import numpy as np
import pandas as pd

from gpu_topsig.errors import InputError, require_choice, suggestion
from gpu_topsig.methods.parameters import Settings
from gpu_topsig.recognition.evaluate.metrics import MEANS, PROBE_SET, RANK_K
from gpu_topsig.recognition.evaluate.partitions import Partition, read_partition
from gpu_topsig.recognition.filters import SUBJECT, Filter, labels_named, matching, narrowed, usual_target, widened
from gpu_topsig.recognition.matchers.base import NEAREST, NEIGHBOUR, TEMPLATE, Nearest
from gpu_topsig.recognition.search.margins import require_share
from gpu_topsig.recognition.sequences import SequenceSet

NAMED = Path(__file__).parents[2] / "protocols"
MAX_QUOTE = 200  # characters of a faulty line
MAX_SPLITS = 100_000
MAX_COUNT = (1 << 32) - 1
LEAVE_ONE_OUT = "leave-one-out"
EXPERIMENT = "experiment"  # the column of trials that names the sizes of a random split
REST = 0  # as the size of one side of a random split: all that the other side leaves

# What a matcher learns from: classes other than the probe's, each split's gallery, or what passes a filter.
TrainChoice: TypeAlias = Literal["others", "gallery"] | Filter
OTHERS: Final = "others"
GALLERY: Final = "gallery"

LEAVE_OUT, MISS = "leave-out", "miss"  # what becomes of a probe whose class is not enrolled
CLASSES, ENTRIES = "classes", "entries"  # what a rank counts

# A protocol comes from a user's file, so its types are checked. Filters are checked when they are used.
KEYS_BY_TYPE: dict[type | UnionType, list[str]] = {
    str: ["name", "description", "target", "person", "nearest"],
    str | None: ["across", "within", "exclude_same", "method"],
    str | os.PathLike | Partition | None: ["partition"],
    list | None: ["report_by", "never_average", "parameters_for", "measures"],
    bool: ["require_parameters"],
    int: ["folds"],
    Mapping: ["parameters", "split"],
}
LISTS_OF_LABELS = ("report_by", "never_average")


@dataclass(frozen=True)
class Protocol:
    """The rules of an evaluation. Its fields are the keys of a protocol's TOML file."""

    name: str = "custom"
    description: str = ""
    target: str = SUBJECT  # the label to recognise. An empty one stands for the `usual_target`
    person: str = SUBJECT  # the label that tells people apart, for intervals and for picking from a grid
    report_by: list[str] | None = None  # by default "condition", if there is such a label
    nearest: Nearest = TEMPLATE
    across: str | None = None  # a label, such as "view", whose values are enrolled in turn and probed from the rest
    within: str | None = None  # a label, such as "view", each of whose values is enrolled and probed by itself
    train: TrainChoice = None
    folds: int = 5  # how many groups the classes are dealt into, when a matcher learns from OTHERS
    method: str | None = None  # whose `parameters` these are; by default the store's
    parameters: Mapping[str, object] = field(default_factory=dict)
    parameters_for: list[str] | None = None  # the matchers that need those parameters; by default all
    require_parameters: bool = True  # if false, a store that lacks them is scored as it is, with a note
    select: Filter = None  # the sequences that take part
    gallery: Filter = None  # those that may be enrolled
    probe: Filter = None  # those that may be probes
    split: Settings = field(default_factory=dict)  # as `_splitter_from` takes it
    never_average: list[str] | None = None  # labels whose values each get a template; by default "view"
    partition: str | os.PathLike[str] | Partition | None = None  # a file, until `for_collection` has applied it
    exclude_same: str | None = None  # a label. A probe never meets its own class's entries that have its value
    unenrolled: str = LEAVE_OUT
    ranks: str = CLASSES
    measures: list[str] | None = None  # the summary's rates after rank 1
    strangers: float | None = None  # the share that is accepted, if the summary is to have the open-set rate
    original: Protocol | None = field(default=None, repr=False, compare=False)  # as it was before any change; no key

    def __post_init__(self) -> None:
        for kind, keys in KEYS_BY_TYPE.items():
            for key in keys:
                if not isinstance(getattr(self, key), kind):
                    raise InputError(f"A protocol's {key} cannot be {getattr(self, key)!r}.")
        for key in LISTS_OF_LABELS:
            if not all(isinstance(name, str) for name in getattr(self, key) or []):
                raise InputError(f"{key} must list labels, not {getattr(self, key)}.")
        if self.nearest not in NEAREST:
            raise InputError(f"nearest must be {' or '.join(NEAREST)}, not {self.nearest!r}.")
        if isinstance(self.train, str) and self.train not in (OTHERS, GALLERY):
            raise InputError(f"train must be {OTHERS!r}, {GALLERY!r} or a filter, not {self.train!r}.")
        if self.across is not None and self.across == self.within:
            raise InputError(f"A protocol cannot be both across and within {self.across}.")
        if self.folds < 2:
            raise InputError(f"folds must be 2 or more, not {self.folds}.")
        require_choice("unenrolled", self.unenrolled, (LEAVE_OUT, MISS))
        require_choice("ranks", self.ranks, (CLASSES, ENTRIES))
        for name in map(str, self.measures or []):
            if name not in (*MEANS, "EER") and not RANK_K.fullmatch(name):
                raise InputError(f"There is no measure {name!r}. There are mAP, mINP, EER and ranks, such as rank_5.")
        if self.strangers is not None:
            require_share(self.strangers)
        splitter = self.splitter  # so that a faulty split is refused at once
        if isinstance(splitter, Listed) and splitter.probe_enrolled and self.across is None:
            raise InputError("probe_enrolled needs across, or else a probe would meet itself.")

    def grouped(self, label: str | None) -> Protocol:
        """The same protocol, leaving out each value of a label in turn."""
        if label is None:
            return self
        if self.split.get("kind", LEAVE_ONE_OUT) != LEAVE_ONE_OUT:
            raise InputError(f"{self.name} has its own splits. A group is for leave-one-group-out.")
        return replace(self, split={"kind": LEAVE_ONE_OUT, "label": label}, original=self.original or self)

    def for_collection(self, collection: SequenceSet) -> Protocol:
        """The same protocol, with its partition applied, and the collection's usual target if it names none.

        A label that tells the gallery from the probes cannot be what they have in common.
        """
        protocol = self._partitioned(collection)
        if self.target:
            return protocol
        usual = usual_target(collection)
        splits_by_it = usual in labels_named(self.gallery) | labels_named(self.probe)
        return replace(protocol, target=usual if usual and not splits_by_it else SUBJECT)

    def _partitioned(self, collection: SequenceSet) -> Protocol:
        """With filters that pass only what the partition file lists."""
        if self.partition is None or isinstance(self.partition, Partition):
            return self
        path = Path(self.partition).expanduser()
        if path.parent == NAMED:
            raise InputError(
                f"{self.name} needs OpenGait's partition file {path.name}, which does not come with this package. "
                "Give its path as partition= (--partition)."
            )
        partition = read_partition(path, collection, self.person)
        gallery = self.gallery
        if gallery is not None and partition.probes is not None:  # a listed probe is never enrolled
            gallery = narrowed(gallery, "input", sorted(set(collection.inputs).difference(partition.probes)))
        return replace(
            self,
            partition=partition,
            gallery=gallery,
            select=narrowed(self.select, self.person, partition.test),
            train=self.train if isinstance(self.train, str) else narrowed(self.train, self.person, partition.train),
            probe=self.probe if partition.probes is None else narrowed(self.probe, "input", partition.probes),
            original=self.original or self,
        )

    def as_named(self) -> Protocol:
        """The rules that its name stands for. A name that comes with the package always stands for that protocol.

        One that needs a partition file has this one's.
        """
        named = load_protocol(self.name) if self.name in named_protocols() else self.original or self
        if self.name in named_protocols() and named.partition and isinstance(self.partition, Partition):
            return replace(named, partition=self.partition.path)
        return named

    @property
    def splitter(self) -> Splitter:
        """What divides the sequences into galleries and probes."""
        return _splitter_from(self.split)

    @property
    def training(self) -> TrainChoice:
        """What a matcher learns from. By default it is other people if people are recognised, and else the gallery."""
        if self.train:
            return self.train
        return OTHERS if self.target == self.person else GALLERY


# A protocol's name, a TOML file, a mapping of the same keys, or a protocol.
ProtocolChoice: TypeAlias = str | os.PathLike[str] | Mapping[str, object] | Protocol


def load_protocol(choice: ProtocolChoice, **changes: object) -> Protocol:
    """The protocol that a user chose, with these `changes` to its keys. Those that are None are not made."""
    if isinstance(choice, Protocol):
        protocol = choice
    else:
        protocol = Protocol(**_checked(choice if isinstance(choice, Mapping) else _read_toml(_find_file(choice))))
    made = _checked({name: value for name, value in changes.items() if value is not None})
    if "partition" in made:  # its people take the place of the protocol's own
        filters = {key: getattr(protocol, key) for key in ("select", "train")}
        made = {key: widened(one, protocol.person) for key, one in filters.items() if not isinstance(one, str)} | made
    return replace(protocol, **made, original=protocol.original or protocol) if made else protocol


def named_protocols() -> dict[str, Path]:
    """The files of the protocols that come with the package, by name."""
    return dict(sorted((path.stem, path) for path in NAMED.glob("*.toml")))


def _checked(given: Mapping[str, object]) -> Settings:
    """Refuse unknown keys. Allow one label or a tuple where a list is meant, and the American spelling."""
    _require_keys("A protocol", given, [key.name for key in fields(Protocol) if key.name != "original"])
    settings: Settings = dict(given)
    for key in LISTS_OF_LABELS:
        labels = settings.get(key)
        if isinstance(labels, str | tuple):
            settings[key] = [labels] if isinstance(labels, str) else list(labels)
    if settings.get("nearest") == "neighbor":
        settings["nearest"] = NEIGHBOUR
    return settings


def _require_keys(owner: str, given: Iterable[str], keys: list[str]) -> None:
    for key in given:
        if key not in keys:
            raise InputError(f"{owner} has no key {key!r}.{suggestion(key, keys)} Its keys are {', '.join(keys)}.")


def _find_file(choice: str | os.PathLike[str]) -> Path:
    known = named_protocols()
    if isinstance(choice, str) and choice in known:
        return known[choice]
    path = Path(choice).expanduser()
    if not path.is_file():
        name = os.fspath(choice)
        hint = suggestion(name, known)
        raise InputError(f"{name!r} is neither a file nor a protocol.{hint} The protocols are {', '.join(known)}.")
    return path


def _read_toml(path: Path) -> Settings:
    try:
        text = path.read_text("utf-8-sig")
        settings = {"name": path.stem} | tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text, which TOML must be: {error}.") from error
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"\(at line (\d+),", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else ""
        quote = f" The line is {line[:MAX_QUOTE]!a}." if place else ""  # in ASCII, so that invisible characters show
        raise InputError(f'{path} is not TOML: {error}.{quote} Lines look like view = "090".') from error
    if isinstance(settings.get("partition"), str):
        settings["partition"] = path.parent / Path(settings["partition"]).expanduser()
    return settings


@dataclass(frozen=True)
class Split:
    """The rows of one gallery, and the rows that are probed against it."""

    gallery: np.ndarray
    probes: np.ndarray
    tags: dict[str, str] = field(default_factory=dict)  # further columns for its trials
    strangers: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # probes whose class is not enrolled


@dataclass(frozen=True)
class Candidates:
    """Whether each of a collection's sequences may be enrolled, and whether it may be a probe."""

    collection: SequenceSet
    target: str  # the label to recognise
    gallery: np.ndarray
    probes: np.ndarray

    def split(self, enrolled: np.ndarray, probed: np.ndarray | bool = True, **tags: str) -> Split:
        """Enrol the candidates where `enrolled` is true, and probe the others where `probed` is."""
        gallery = enrolled & self.gallery
        probes = probed & self.probes & ~gallery
        return Split(np.flatnonzero(gallery), np.flatnonzero(probes), tags)


@dataclass(frozen=True)
class Splitter(ABC):
    """One kind of split. A subclass's fields are the keys of a protocol's `split`."""

    @property
    def filters(self) -> list[Filter]:
        """Any of its own, beside the protocol's."""
        return []

    @abstractmethod
    def splits(self, candidates: Candidates) -> Iterator[Split]:
        """The splits, which are the same each time."""


@dataclass(frozen=True)
class Fixed(Splitter):
    """One split, which enrols all that may be enrolled. If that includes every probe, it enrols the rest."""

    def splits(self, candidates: Candidates) -> Iterator[Split]:
        only_probes = candidates.probes & ~candidates.gallery
        only_gallery = candidates.gallery & ~candidates.probes
        if only_probes.any():
            yield candidates.split(candidates.gallery)
        elif only_gallery.any():
            yield candidates.split(only_gallery)
        else:
            raise InputError("Every sequence would be both enrolled and a probe. Filter the gallery, or the probes.")


@dataclass(frozen=True)
class Combinations(Splitter):
    """Every choice of so many of a label's values is enrolled: `choose` of them, or so many `within` each group."""

    label: str = ""
    choose: int | Mapping[str, int] = 0
    within: str | None = None

    def __post_init__(self) -> None:
        if not self.label or isinstance(self.choose, Mapping) != bool(self.within):
            raise InputError(
                "Combinations need a label, and choose = N or else within = LABEL with an N for each value."
            )
        _require_counts("choose", list(self._counts.values()))

    def splits(self, candidates: Candidates) -> Iterator[Split]:
        values = candidates.collection.column(self.label)
        groups = candidates.collection.column(self.within) if self.within else np.full(len(values), "", object)
        # Each distinct pair of a group and a value gets a code.
        codes, pairs = pd.MultiIndex.from_arrays([groups, values]).factorize()
        choices_by_group = []
        split_count = 1
        for group, count in self._counts.items():
            present = sorted(set(values[candidates.gallery & (groups == group)]))
            if len(present) < count:
                where = f" where {self.within} is {group!r}" if self.within else ""
                raise InputError(f"This enrols {count} values of {self.label}{where}, but there are {present}.")
            split_count *= math.comb(len(present), count)
            present_codes = [pairs.get_loc((group, value)) for value in present]
            choices_by_group.append(combinations(present_codes, count))
        _require_few(split_count)
        for choice in product(*choices_by_group):
            yield candidates.split(np.isin(codes, np.concatenate(choice)))

    @property
    def _counts(self) -> Mapping[str, int]:
        """How many values to choose in each group. Without `within`, there is one group with an empty name."""
        return self.choose if isinstance(self.choose, Mapping) else {"": self.choose}


@dataclass(frozen=True)
class Random(Splitter):
    """So many inputs of each class are drawn for the gallery, or as probes, or both. Lists make experiments.

    Whole inputs are drawn, so that no input has sequences on both sides.
    """

    gallery: int | list[int] | None = None
    probes: int | list[int] | None = None
    repeats: int = 100
    seed: int = 0

    def __post_init__(self) -> None:
        sides = [_as_list(sizes) for sizes in (self.gallery, self.probes) if sizes is not None]
        if not sides or len(sides[0]) != len(sides[-1]):
            raise InputError("A random split needs gallery = N or probes = N, or both, or lists of the same length.")
        _require_counts("gallery, probes and repeats", [*sides[0], *sides[-1], self.repeats])
        _require_counts("seed", [self.seed], minimum=0)
        _require_few(len(sides[0]) * self.repeats)

    def splits(self, candidates: Candidates) -> Iterator[Split]:
        lottery = _Lottery(candidates)
        gallery_sizes, probe_sizes = np.broadcast_arrays(_as_list(self.gallery or REST), _as_list(self.probes or REST))
        for gallery_size, probe_size in zip(gallery_sizes, probe_sizes, strict=True):
            name = f"{gallery_size or 'rest'}-{probe_size or 'rest'}"
            tags = {EXPERIMENT: name} if len(gallery_sizes) > 1 else {}
            rng = np.random.default_rng([self.seed, gallery_size, probe_size])
            for _ in range(self.repeats):
                enrolled, probed = lottery.draw(rng, gallery_size, probe_size)
                yield candidates.split(enrolled, probed, **tags)


class _Lottery:
    """Draws inputs at random within each class. There is a ticket for each pair of a class and an input."""

    def __init__(self, candidates: Candidates) -> None:
        collection = candidates.collection
        self._is_candidate = candidates.gallery | candidates.probes
        keys = [values[self._is_candidate] for values in (collection.column(candidates.target), collection.inputs)]
        # Sorted, so that the draws do not depend on the order in which sequences were stored.
        self._ticket_of_candidate, tickets = pd.MultiIndex.from_arrays(keys).factorize(sort=True)
        self._classes, _ = pd.factorize(tickets.get_level_values(0), sort=True)
        self._inputs, _ = pd.factorize(tickets.get_level_values(-1), sort=True)

    def draw(self, rng: np.random.Generator, gallery_size: int, probe_size: int) -> tuple[np.ndarray, np.ndarray]:
        """Whether each sequence is drawn for the gallery, and whether as a probe."""
        lots = rng.random(self._inputs.max() + 1)[self._inputs]
        places = pd.Series(lots).groupby(self._classes).rank().to_numpy()  # from 1, within each class
        enrolled = places > probe_size if gallery_size == REST else places <= gallery_size
        probed = places > gallery_size
        if probe_size != REST:
            probed &= places <= gallery_size + probe_size
        probed &= ~np.isin(self._inputs, self._inputs[enrolled])  # an input may hold several classes
        return self._by_sequence(enrolled), self._by_sequence(probed)

    def _by_sequence(self, by_ticket: np.ndarray) -> np.ndarray:
        drawn = np.zeros(len(self._is_candidate), bool)
        drawn[self._is_candidate] = by_ticket[self._ticket_of_candidate]
        return drawn


@dataclass(frozen=True)
class LeaveOneOut(Splitter):
    """Each value of a label is probed in turn, with the others enrolled."""

    label: str = "subject"

    def splits(self, candidates: Candidates) -> Iterator[Split]:
        if self.label == candidates.target:
            raise InputError(f"Leaving out a {self.label} leaves no {self.label} to recognise. Name another group.")
        groups, _ = pd.factorize(candidates.collection.column(self.label), sort=True)
        probed_groups = np.unique(groups[candidates.probes])
        _require_few(len(probed_groups))
        for group in probed_groups:
            yield candidates.split(enrolled=groups != group, probed=groups == group)


@dataclass(frozen=True)
class Listed(Splitter):
    """A fixed split for each of the named `sets`, which has its own filters `gallery` and `probe`. They may overlap."""

    sets: Mapping[str, Mapping[str, Filter]] = field(default_factory=dict)
    probe_enrolled: bool = False  # whether what is enrolled in its own view is a probe too, against the other views

    def __post_init__(self) -> None:
        are_tables = isinstance(self.sets, Mapping) and all(isinstance(one, Mapping) for one in self.sets.values())
        if not self.sets or not are_tables:
            raise InputError("A listed split needs sets, each with a name and with filters for gallery and probe.")
        if not isinstance(self.probe_enrolled, bool):
            raise InputError(f"probe_enrolled is true or false, not {self.probe_enrolled!r}.")
        for name, filters in self.sets.items():
            _require_keys(f"The set {name!r}", filters, ["gallery", "probe"])

    @property
    def filters(self) -> list[Filter]:
        return [one for filters in self.sets.values() for one in filters.values()]

    def splits(self, candidates: Candidates) -> Iterator[Split]:
        for name, filters in self.sets.items():
            gallery = candidates.gallery & matching(candidates.collection, filters.get("gallery"))
            probes = candidates.probes & matching(candidates.collection, filters.get("probe"))
            if self.probe_enrolled:
                yield Split(np.flatnonzero(gallery), np.flatnonzero(probes), {PROBE_SET: str(name)})
            elif probes.any():
                [split] = Fixed().splits(replace(candidates, gallery=gallery, probes=probes))
                yield replace(split, tags={PROBE_SET: str(name)})


SPLIT_KINDS: dict[str, type[Splitter]] = {
    "fixed": Fixed,
    "combinations": Combinations,
    "random": Random,
    LEAVE_ONE_OUT: LeaveOneOut,
    "listed": Listed,
}


def _splitter_from(settings: Settings) -> Splitter:
    """The splitter that a protocol's `split` describes: its "kind", and then that kind's own keys."""
    arguments = dict(settings)
    kind = str(arguments.pop("kind", "fixed"))
    if kind not in SPLIT_KINDS:
        raise InputError(
            f"A split's kind is one of {', '.join(SPLIT_KINDS)}, not {kind!r}.{suggestion(kind, SPLIT_KINDS)}"
        )
    _require_keys(f"A split of kind {kind!r}", arguments, ["kind", *(key.name for key in fields(SPLIT_KINDS[kind]))])
    for key, value in arguments.items():
        if key in ("label", "within") and not isinstance(value, str):
            raise InputError(f"A split's {key} is the name of a label, not {value!r}.")
    return SPLIT_KINDS[kind](**arguments)


def _as_list(sizes: int | list[int]) -> list[int]:
    return sizes if isinstance(sizes, list) else [sizes]


def _require_counts(what: str, values: Sequence[object], minimum: int = 1) -> None:
    if not values or not all(type(value) is int and minimum <= value <= MAX_COUNT for value in values):
        raise InputError(f"{what} must be whole numbers from {minimum}, not {values}.")


def _require_few(splits: int) -> None:
    if splits > MAX_SPLITS:
        raise InputError(f"This protocol makes {splits:,} splits, and at most {MAX_SPLITS:,} can run.")
