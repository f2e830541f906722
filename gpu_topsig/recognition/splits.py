"""The ways to divide sequences into a gallery and probes. No sequence is ever both."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import combinations, product

import numpy as np
import pandas as pd

from gpu_topsig.errors import InputError, suggestion
from gpu_topsig.methods.parameters import Settings
from gpu_topsig.recognition.collection import Collection

MAX_SPLITS = 100_000
MAX_COUNT = (1 << 32) - 1
LEAVE_ONE_OUT = "leave-one-out"
EXPERIMENT = "experiment"  # the column of trials that names the sizes of a random split
REST = 0  # as the size of one side of a random split: all that the other side leaves


@dataclass(frozen=True)
class Split:
    """The rows of one gallery, and the rows that are probed against it."""

    gallery: np.ndarray
    probes: np.ndarray
    tags: dict[str, str] = field(default_factory=dict)  # further columns for its trials


@dataclass(frozen=True)
class Candidates:
    """Whether each of a collection's sequences may be enrolled, and whether it may be a probe."""

    collection: Collection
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
            self._require_enough(present, group, count)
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

    def _require_enough(self, present: list[str], group: str, count: int) -> None:
        if len(present) < count:
            where = f" where {self.within} is {group!r}" if self.within else ""
            raise InputError(f"This enrols {count} values of {self.label}{where}, but there are {present}.")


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
        _require_counts("seed", [self.seed], least=0)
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


KINDS: dict[str, type[Splitter]] = {
    "fixed": Fixed,
    "combinations": Combinations,
    "random": Random,
    LEAVE_ONE_OUT: LeaveOneOut,
}


def splitter_from(settings: Settings) -> Splitter:
    """The splitter that a protocol's `split` describes: its "kind", and then that kind's own keys."""
    arguments = dict(settings)
    kind = str(arguments.pop("kind", "fixed"))
    if kind not in KINDS:
        raise InputError(f"A split's kind is one of {', '.join(KINDS)}, not {kind!r}.{suggestion(kind, KINDS)}")
    keys = ["kind", *(key.name for key in fields(KINDS[kind]))]
    for key, value in arguments.items():
        if key not in keys:
            hint = suggestion(key, keys)
            raise InputError(f"A split of kind {kind!r} has no key {key!r}.{hint} Its keys are {', '.join(keys)}.")
        if key in ("label", "within") and not isinstance(value, str):
            raise InputError(f"A split's {key} is the name of a label, not {value!r}.")
    return KINDS[kind](**arguments)


def _as_list(sizes: int | list[int]) -> list[int]:
    return sizes if isinstance(sizes, list) else [sizes]


def _require_counts(what: str, values: Sequence[object], least: int = 1) -> None:
    if not values or not all(type(value) is int and least <= value <= MAX_COUNT for value in values):
        raise InputError(f"{what} must be whole numbers from {least}, not {values}.")


def _require_few(splits: int) -> None:
    if splits > MAX_SPLITS:
        raise InputError(f"This protocol makes {splits:,} splits, and at most {MAX_SPLITS:,} can run.")
