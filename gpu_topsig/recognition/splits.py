"""The ways to divide sequences into a gallery and probes. No sequence is ever both."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from gpu_topsig.errors import InputError
from gpu_topsig.recognition.collection import Collection

MAX_SPLITS = 100_000
LEAVE_ONE_OUT = "leave-one-out"


@dataclass(frozen=True)
class Split:
    gallery: np.ndarray  # rows
    probes: np.ndarray
    tags: dict[str, str] = field(default_factory=dict)  # columns for its trials


@dataclass(frozen=True)
class Candidates:
    """Whether each of a collection's sequences may be enrolled, and may be a probe."""

    collection: Collection
    target: str
    gallery: np.ndarray
    probes: np.ndarray

    def split(self, enrolled: np.ndarray, probed: np.ndarray | bool = True, **tags: str) -> Split:
        gallery = enrolled & self.gallery
        return Split(np.flatnonzero(gallery), np.flatnonzero(probed & self.probes & ~gallery), tags)


class Splitter(ABC):
    @abstractmethod
    def splits(self, candidates: Candidates) -> Iterator[Split]: ...


@dataclass(frozen=True)
class Fixed(Splitter):
    """All that may be enrolled is. With a filter for probes alone, all the rest is."""

    def splits(self, candidates: Candidates) -> Iterator[Split]:
        unfiltered = not (candidates.probes & ~candidates.gallery).any()
        if unfiltered and not (candidates.gallery & ~candidates.probes).any():
            raise InputError("Every sequence would be both enrolled and a probe. Filter the gallery, or the probes.")
        yield candidates.split(~candidates.probes if unfiltered else candidates.gallery)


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
        _require_counts("choose", list(self.choose.values()) if isinstance(self.choose, Mapping) else [self.choose])

    def splits(self, candidates: Candidates) -> Iterator[Split]:
        values = candidates.collection.column(self.label)
        groups = candidates.collection.column(self.within) if self.within else np.full(len(values), "", object)
        counts = self.choose if isinstance(self.choose, Mapping) else {"": self.choose}
        present = {group: sorted(set(values[candidates.gallery & (groups == group)])) for group in counts}
        for group, count in counts.items():
            if len(present[group]) < count:
                where = f" where {self.within} is {group!r}" if self.within else ""
                raise InputError(f"This enrols {count} values of {self.label}{where}, but there are {present[group]}.")
        _require_few(math.prod(math.comb(len(present[group]), count) for group, count in counts.items()))
        codes, pairs = pd.MultiIndex.from_arrays([groups, values]).factorize()
        numbers = {group: [pairs.get_loc((group, value)) for value in present[group]] for group in counts}
        for choice in product(*(combinations(numbers[group], count) for group, count in counts.items())):
            yield candidates.split(np.isin(codes, np.concatenate(choice)))


@dataclass(frozen=True)
class Random(Splitter):
    """So many inputs of each class are drawn for the gallery, or as probes, or both. Lists make experiments.

    Whole inputs are drawn, so that no recording has movements on both sides.
    """

    gallery: int | list[int] | None = None
    probes: int | list[int] | None = None
    repeats: int = 100
    seed: int = 0

    def __post_init__(self) -> None:
        sizes = [size if isinstance(size, list) else [size] for size in (self.gallery, self.probes) if size is not None]
        if not sizes or len(sizes[0]) != len(sizes[-1]):
            raise InputError("A random split needs gallery = N or probes = N, or both, or lists of the same length.")
        _require_counts("gallery, probes and repeats", [*sizes[0], *sizes[-1], self.repeats])
        _require_counts("seed", [self.seed], least=0)
        _require_few(len(sizes[0]) * self.repeats)

    def splits(self, candidates: Candidates) -> Iterator[Split]:
        rows = np.flatnonzero(candidates.gallery | candidates.probes)
        keys = pd.DataFrame({name: candidates.collection.column(name)[rows] for name in (candidates.target, "input")})
        # Sorted, so that the draws do not depend on the order in which sequences were stored.
        units, pairs = pd.MultiIndex.from_frame(keys).factorize(sort=True)
        classes, inputs = (pd.factorize(pairs.get_level_values(level), sort=True)[0] for level in (0, -1))
        experiments = np.broadcast_arrays(np.atleast_1d(self.gallery or 0), np.atleast_1d(self.probes or 0))
        for enrolled, probed in zip(*experiments, strict=True):
            name = f"{enrolled or 'rest'}-{probed or 'rest'}"
            tags = {"experiment": name} if len(experiments[0]) > 1 else {}
            rng = np.random.default_rng([self.seed, enrolled, probed])
            for _ in range(self.repeats):
                lots = rng.random(inputs.max() + 1)[inputs]
                places = pd.Series(lots).groupby(classes).rank().to_numpy()  # from 1, within each class
                in_gallery = places <= enrolled if enrolled else places > probed
                in_probes = (places > enrolled) & (places <= enrolled + (probed or np.inf))
                in_probes &= ~np.isin(inputs, inputs[in_gallery])  # an input may hold several classes
                chosen = np.zeros((2, len(candidates.gallery)), bool)
                chosen[:, rows] = in_gallery[units], in_probes[units]
                yield candidates.split(chosen[0], chosen[1], **tags)


@dataclass(frozen=True)
class LeaveOneOut(Splitter):
    """Each value of a label is probed in turn, with the others enrolled."""

    label: str = "subject"

    def splits(self, candidates: Candidates) -> Iterator[Split]:
        if self.label == candidates.target:
            raise InputError(f"Leaving out a {self.label} leaves no {self.label} to recognise. Name another group.")
        groups = pd.factorize(candidates.collection.column(self.label), sort=True)[0]
        probed = np.unique(groups[candidates.probes])
        _require_few(len(probed))
        for group in probed:
            yield candidates.split(groups != group, groups == group)


KINDS: dict[str, Any] = {"fixed": Fixed, "combinations": Combinations, "random": Random, LEAVE_ONE_OUT: LeaveOneOut}


def splitter_from(settings: Mapping[str, Any]) -> Splitter:
    kind, rest = str(settings.get("kind", "fixed")), {key: value for key, value in settings.items() if key != "kind"}
    if kind not in KINDS:
        raise InputError(f"A split's kind is one of {', '.join(KINDS)}, not {kind!r}.")
    keys = ["kind", *(key.name for key in fields(KINDS[kind]))]
    for key in rest.keys() - keys:
        raise InputError(f"A split of kind {kind!r} has no key {key!r}. Its keys are {', '.join(keys)}.")
    for key in rest.keys() & {"label", "within"}:
        if not isinstance(rest[key], str):
            raise InputError(f"A split's {key} is the name of a label, not {rest[key]!r}.")
    return KINDS[kind](**rest)


def _require_counts(what: str, values: list[Any], least: int = 1) -> None:
    if not values or not all(type(value) is int and least <= value < 1 << 32 for value in values):
        raise InputError(f"{what} must be whole numbers from {least}, not {values}.")


def _require_few(splits: int) -> None:
    if splits > MAX_SPLITS:
        raise InputError(f"This protocol makes {splits:,} splits, and at most {MAX_SPLITS:,} can run.")
