"""Runs a protocol on one configuration."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpu_topsig.errors import InputError
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.evaluation import GALLERY_VIEW, PROBE_VIEW, Evaluation
from gpu_topsig.recognition.matchers import MatcherChoice, choose_matcher
from gpu_topsig.recognition.matchers.base import Matcher
from gpu_topsig.recognition.protocols import GALLERY, OTHERS, Protocol, ProtocolChoice, load_protocol
from gpu_topsig.recognition.splits import Candidates, Split
from gpu_topsig.recognition.trials import Features, Trials

if TYPE_CHECKING:
    from distributed import Client

SHORT = ("keep", "drop")
MAX_IMPOSTORS = 5_000_000
UNENROLLED = "probes whose class has no gallery entry"


def evaluate(
    collection: Collection,
    protocol: ProtocolChoice,
    *,
    matcher: MatcherChoice = None,
    options: Mapping[str, Any] | None = None,
    select: filters.Filter = None,
    short: str = "keep",
    device: str = "auto",
    client: Client | None = None,
    among: np.ndarray | bool = True,
) -> Evaluation:
    """`select` narrows the protocol's own selection. Only the sequences that are `among` those given exist at all."""
    if short not in SHORT:
        raise InputError(f"short must be {' or '.join(SHORT)}, not {short!r}.")
    chosen = choose_matcher(matcher, collection.method, collection.parameters, options, device, client)
    return _Run(collection, load_protocol(protocol), chosen, select, short == "drop", among).evaluation()


@dataclass
class _Run:
    collection: Collection
    protocol: Protocol
    matcher: Matcher
    select: filters.Filter
    drop_short: bool
    among: np.ndarray | bool

    def __post_init__(self) -> None:
        collection, protocol = self.collection, self.protocol
        self.truths, self.names = pd.factorize(collection.column(protocol.target), sort=True)
        self.left_out: dict[str, np.ndarray] = {}
        self.fits = self.matcher.learns and not self.matcher.state
        self.usable = self._usable()
        narrowed = filters.require(collection, self.select, self.usable, "this evaluation")
        self.selected = filters.require(collection, protocol.select, narrowed, "this protocol")
        gallery = filters.require(collection, protocol.gallery, self.selected, "the gallery")
        probes = filters.require(collection, protocol.probe, self.selected, "probes")
        self.candidates = Candidates(collection, protocol.target, gallery, probes)

    def evaluation(self) -> Evaluation:
        collection, protocol = self.collection, self.protocol
        used, comparisons, classes = self._survey()
        rows = np.flatnonzero(used | self._training)
        sampling = min(1, MAX_IMPOSTORS / comparisons)
        trials = Trials(collection, self.matcher, Features(collection, self.matcher, rows), self.truths, sampling)
        tags = self._run(trials)
        table, impostors = trials.tables()
        named = self._named(table, tags)
        notes = [*self._notes(used), *([f"Curves use {sampling:.2%} of the impostors."] if sampling < 1 else [])]
        return Evaluation(
            protocol.name,
            protocol.description,
            protocol.target,
            self.matcher.name,
            collection.name,
            tuple(name for name in ("experiment", *self._groups) if name in named),
            named,
            impostors,
            {reason: collection.ids[rows].tolist() for reason, rows in self.left_out.items() if rows.any()},
            collection.ids[used & collection.short].tolist(),
            classes,
            self.matcher.exact_ranks,
            tuple(notes),
            collection.parameters.settings(),
            sampling,
            short_means=collection.method.short_means,
        )

    def _usable(self) -> np.ndarray:
        collection, protocol = self.collection, self.protocol
        unfit = {"with no result": ~collection.ok, collection.method.short_means: collection.short & self.drop_short}
        unfit["moved, and stored again under another id"] = collection.moved
        for name in filter(None, [protocol.target, protocol.across, protocol.split.get("label")]):
            unfit[f"with no {name}"] = collection.column(name) == ""
        usable = np.full(len(collection), self.among)
        selected = filters.matching(collection, protocol.select) & filters.matching(collection, self.select)
        for reason, rows in unfit.items():
            self.left_out[reason] = usable & selected & rows
            usable = usable & ~rows
        return usable

    def _all_splits(self) -> Iterator[Split]:
        splits = self.protocol.splitter.splits(self.candidates)
        if self.protocol.across is None:
            yield from splits
            return
        views, names = pd.factorize(self.collection.column(self.protocol.across), sort=True)
        if len(np.unique(views[self.candidates.gallery | self.candidates.probes])) == 1:
            raise InputError(
                f"{self.protocol.name} has nothing to cross: every probe has the gallery's {self.protocol.across}."
            )
        for split in splits:
            for view in np.unique(views[split.gallery]):
                tags = split.tags | {GALLERY_VIEW: names[view]}
                yield Split(
                    split.gallery[views[split.gallery] == view], split.probes[views[split.probes] != view], tags
                )

    def _splits(self) -> Iterator[Split]:
        """Those that have trials, less the probes that cannot be scored fairly. They are the same each time."""
        seen = self.collection.table.index.isin(self.matcher.fitted_on)
        unenrolled = self.left_out.setdefault(UNENROLLED, np.zeros(len(seen), bool))
        fitted_on = self.left_out.setdefault("probes that the matcher was fitted on", np.zeros(len(seen), bool))
        for split in self._all_splits():
            enrolled = np.isin(self.truths[split.probes], self.truths[split.gallery])
            unenrolled[split.probes[~enrolled]] = fitted_on[split.probes[seen[split.probes]]] = True
            if len(probes := split.probes[enrolled & ~seen[split.probes]]):
                yield replace(split, probes=probes)

    def _survey(self) -> tuple[np.ndarray, int, int]:
        """Which sequences are used, how many comparisons with a class there are, and the most classes."""
        used, comparisons, most = np.zeros(len(self.collection), bool), 0, 0
        for split in self._splits():
            used[split.gallery] = used[split.probes] = True
            classes = len(np.unique(self.truths[split.gallery]))
            comparisons, most = comparisons + classes * len(split.probes), max(most, classes)
        if not comparisons:
            reasons = "".join(f" Left out, {why}: {rows.sum():,}." for why, rows in self.left_out.items() if rows.any())
            raise InputError(f"{self.protocol.name} leaves no probe to score in this store.{reasons}")
        return used, comparisons, most

    @cached_property
    def _training(self) -> np.ndarray:
        """The sequences that the matcher may learn from, besides those enrolled."""
        training = self.protocol.training
        if not self.fits or training == GALLERY:
            return np.zeros(len(self.collection), bool)
        if isinstance(training, str):
            return self.selected
        chosen = filters.require(self.collection, training, self.usable, "training").copy()
        for split in self._splits():
            chosen[split.probes] = False
        if not chosen.any():
            raise InputError("Every sequence that the filter for training passes is a probe.")
        return chosen

    def _run(self, trials: Trials) -> dict[int, dict[str, str]]:
        """Returns each split's tags."""
        training, tags = self.protocol.training if self.fits else None, {}
        folds = np.zeros(len(self.truths), int)
        if training == OTHERS:
            folds = np.unique(self.truths[self.selected]).searchsorted(self.truths) % self.protocol.folds
        for fold in np.unique(folds[self.candidates.probes]):
            if training not in (None, GALLERY):
                rows = np.flatnonzero(self._training & ((folds != fold) | (training != OTHERS)))
                if not len(rows):
                    raise InputError(f"{self.matcher.name} learns from another {self.protocol.target}; there is none.")
                trials.fit(rows)
            for number, split in enumerate(self._splits()):
                tags[number] = split.tags
                if len(probes := split.probes[folds[split.probes] == fold]):
                    if training == GALLERY:
                        trials.fit(split.gallery)
                    trials.run(number, replace(split, probes=probes), self.protocol.nearest)
        return tags

    @cached_property
    def _groups(self) -> dict[str, np.ndarray]:
        names = self.protocol.report_by
        if names is None:
            names = ["condition"] if "condition" in self.collection.labels else []
        return {name: self.collection.column(name) for name in names}

    def _named(self, table: pd.DataFrame, tags: dict[int, dict[str, str]]) -> pd.DataFrame:
        """The trials, with labels in place of numbers."""
        collection, protocol, rows = self.collection, self.protocol, table.pop("row").to_numpy()
        columns = {
            "split": table["split"],
            "sequence": collection.ids[rows],
            "person": people_of(collection, protocol)[rows],
            "truth": self.names[self.truths[rows]],
            "predicted": self.names[table.pop("predicted").to_numpy()],
        }
        columns |= {name: column for name, column in table.items() if name != "split"}
        columns |= {name: np.array([found[name] for found in tags.values()])[table["split"]] for name in tags[0]}
        if protocol.across:
            columns[PROBE_VIEW] = collection.column(protocol.across)[rows]
        for name in self._groups.keys() & columns.keys() - {"sequence"}:
            raise InputError(f"Results have their own {name!r}, and cannot be reported by a label of that name.")
        return pd.DataFrame(columns | {name: values[rows] for name, values in self._groups.items()})

    def _notes(self, used: np.ndarray) -> Iterator[str]:
        chosen = self.select, self.protocol.select, self.protocol.gallery, self.protocol.probe
        yield from filters.slips(self.collection, *chosen)
        if vanished := (used & self.collection.vanished).sum():
            yield f"Vanished from the input, and kept: {vanished:,}. Select vanished=False to leave them out."
        if not self.fits:
            return
        training, target = self.protocol.training, self.protocol.target
        if training == OTHERS:
            yield f"Each probe was scored by a matcher fitted without its {target}, in {self.protocol.folds} folds."
        elif training == GALLERY:
            yield "The matcher was fitted on each split's gallery."
        else:
            yield f"The matcher was fitted on {self._training.sum():,} sequences, none of them a probe."


def people_of(collection: Collection, protocol: Protocol) -> np.ndarray:
    """Who each sequence shows. Where nothing says, each input counts as another person."""
    inputs = collection.column("input")
    if protocol.person == Protocol.person and protocol.person not in collection.labels:
        return inputs
    return np.where(collection.column(protocol.person) == "", inputs, collection.column(protocol.person))
