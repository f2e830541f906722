"""The object that `open_store` returns."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_topsig.store.layout import STATUSES
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from distributed import Client

    from gpu_topsig.recognition.collection import Collection
    from gpu_topsig.recognition.evaluation import Evaluation
    from gpu_topsig.recognition.filters import Filter
    from gpu_topsig.recognition.index import Index, Probe
    from gpu_topsig.recognition.matchers import MatcherChoice
    from gpu_topsig.recognition.matchers.base import Matcher
    from gpu_topsig.recognition.protocols import ProtocolChoice
    from gpu_topsig.sweep.verify import Verification


def open_store(location: str | os.PathLike[str]) -> SignatureStore:
    """Open a store for reading, at a path or an fsspec URL. A sweep may be writing it."""
    return SignatureStore(Store(location))


class SignatureStore:
    """A sweep's results. Keywords choose a configuration, and may be left out when there is only one."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __repr__(self) -> str:
        store = self._store
        choices = "; ".join(map(store.describe, store.configurations))
        return f"<SignatureStore {store.url}: {store.method.name}, {len(store):,} inputs, {choices}>"

    def _repr_html_(self) -> str:
        from gpu_topsig.recognition.display import store_html

        return store_html(self.info())

    @property
    def configurations(self) -> list[dict[str, Any]]:
        """The parameters of each configuration."""
        return [configuration.parameters.settings() for configuration in self._store.matching({})]

    def dataset(self, **choice: Any) -> xr.Dataset:
        """The results as a lazy dataset, with labels, facts and statuses along `sequence`."""
        return self._results(choice).dataset()

    def table(self, **choice: Any) -> pd.DataFrame:
        """A row for each sequence: its labels, its status with the reason, and facts such as its frames."""
        return self._results(choice).table

    def barcodes(self, sequence: str, **choice: Any) -> dict[str, list[np.ndarray]]:
        """One sequence's H0 and H1 bars for each plane, as `gpu_topsig.barcodes` gives them."""
        collection = self._collection(choice)
        method, parameters = collection.method, collection.parameters
        shared = collection.read(method.shared_variables(parameters), collection.rows_of([sequence]))
        return method.diagrams(shared, parameters)[0]

    def query(
        self,
        probe: Probe,
        k: int = 5,
        *,
        where: Filter = None,
        threshold: float | None = None,
        templates: str | None = None,
        matcher: MatcherChoice = None,
        options: Mapping[str, Any] | None = None,
        device: str = "auto",
        **choice: Any,
    ) -> pd.DataFrame:
        """The k nearest sequences to a probe, exactly, with their labels and each plane's share of the distance.

        A probe is a stored id, which is left out of its own result; or a path or an array of frames, which is
        computed with the store's parameters; or a list of ids and paths. `where` filters the gallery by label.
        `templates` names a label, such as "subject", to rank its values' mean signatures in place of sequences.
        With a `threshold`, the column "accepted" says which are near enough.
        """
        from gpu_topsig.recognition.index import Index

        index = Index(*self._with_matcher(choice, matcher, options, device), where)
        return index.query(probe, k, threshold=threshold, templates=templates)

    def load(
        self,
        where: Filter = None,
        *,
        matcher: MatcherChoice = None,
        options: Mapping[str, Any] | None = None,
        device: str = "auto",
        **choice: Any,
    ) -> Index:
        """Read the sequences into the device's memory once, for many calls of the result's `query`."""
        from gpu_topsig.recognition.index import Index

        return Index(*self._with_matcher(choice, matcher, options, device), where).load()

    def distances(
        self,
        first: Sequence[str] | Filter = None,
        second: Sequence[str] | Filter = None,
        *,
        matcher: MatcherChoice = None,
        options: Mapping[str, Any] | None = None,
        device: str = "auto",
        client: Client | None = None,
        **choice: Any,
    ) -> pd.DataFrame:
        """The distances between some sequences and some others, each given as ids or as a filter.

        `first` defaults to all that have results, and `second` to `first`. `client` shares out costly distances.
        """
        from gpu_topsig.recognition.index import distance_table

        return distance_table(*self._with_matcher(choice, matcher, options, device, client), first, second)

    def fit(
        self,
        matcher: MatcherChoice = "learned",
        *,
        where: Filter = None,
        target: str = "subject",
        options: Mapping[str, Any] | None = None,
        **choice: Any,
    ) -> Matcher:
        """Fit a matcher to tell `target`'s values apart. Give it to `query`, or `save` it and give the path."""
        from gpu_topsig.recognition.fitting import fit

        return fit(*self._with_matcher(choice, matcher, options, "cpu"), target, where)

    def evaluate(
        self,
        protocol: ProtocolChoice = "filter",
        *,
        matcher: MatcherChoice = None,
        options: Mapping[str, Any] | None = None,
        nearest: str | None = None,
        target: str | None = None,
        group: str | None = None,
        select: Filter = None,
        gallery: Filter = None,
        probe: Filter = None,
        train: Filter | str = None,
        short: str = "keep",
        device: str = "auto",
        client: Client | None = None,
        report: str | os.PathLike[str] | None = None,
        **choice: Any,
    ) -> Evaluation:
        """Score a matcher under a protocol: a name, a TOML file, or a mapping of the same keys.

        `nearest`, `target`, `gallery`, `probe` and `train` replace the protocol's, `select` narrows it, and `group`
        is the label to leave out in turn. `short="drop"` leaves out sequences shorter than a stride. If several
        configurations match, each is scored. `report` is a path for an HTML page.
        """
        from gpu_topsig.recognition.choices import collections_for
        from gpu_topsig.recognition.grids import evaluate_grid
        from gpu_topsig.recognition.protocols import load_protocol

        chosen = load_protocol(
            protocol, nearest=nearest, target=target, gallery=gallery, probe=probe, train=train
        ).grouped(group)
        collections, notes = collections_for(self._store, chosen, choice, matcher)
        how = {"matcher": matcher, "options": options, "short": short, "device": device, "client": client}
        evaluation = evaluate_grid(collections, chosen, notes, select=select, **how)
        if report is not None:
            from gpu_topsig.plots.report import write_report

            write_report(evaluation, report)
        return evaluation

    def export(
        self, path: str | os.PathLike[str], *, what: str | None = None, where: Filter = None, **choice: Any
    ) -> int:
        """Write a `.csv` or `.parquet` file, and return its number of rows.

        `what` is "signatures" (a row for each sequence), "bars" (a row for each bar) or "table" (labels, statuses
        and facts alone). The default is the first of those that the method has.
        """
        from gpu_topsig.recognition.export import export

        return export(self._collection(choice), path, what, where)

    def info(self, **choice: Any) -> dict[str, Any]:
        """What `topsig info --json` prints."""
        store = self._store
        header = {name: store.attributes[name] for name in ("format_version", "method", "input", "inputs")}
        chosen = [Results(store, configuration) for configuration in self._matching(choice)]
        return {
            "store": store.url,
            **header,
            "labels": {
                name: int(values[values != ""].nunique()) for r in chosen[:1] for name, values in r.labels.items()
            },
            "vanished": [store.ids[row] for row in np.flatnonzero(store.vanished())],
            "configurations": [self._describe(results) for results in chosen],
        }

    def verify(
        self, sample: int = 8, *, seed: int = 0, input: str | os.PathLike[str] | None = None, **choice: Any
    ) -> Verification:
        """Recompute a random sample from its files with GUDHI, and compare every array to the bit.

        `input` says where the data set is now, if it has moved.
        """
        from gpu_topsig.sweep.verify import verify

        return verify(self._store, self._matching(choice), sample, seed, input)

    def _results(self, choice: dict[str, Any]) -> Results:
        return Results(self._store, self._store.choose(choice))

    def _collection(self, choice: Mapping[str, Any]) -> Collection:
        from gpu_topsig.recognition.collection import Collection

        return Collection.from_results(self._results(dict(choice)))

    def _with_matcher(
        self,
        choice: dict[str, Any],
        matcher: MatcherChoice,
        options: Mapping[str, Any] | None,
        device: str,
        client: Client | None = None,
    ) -> tuple[Collection, Matcher]:
        from gpu_topsig.recognition.choices import narrowed_by_matcher
        from gpu_topsig.recognition.matchers import choose_matcher

        collection = self._collection(narrowed_by_matcher(self._store, choice, matcher))
        return collection, choose_matcher(matcher, collection.method, collection.parameters, options, device, client)

    def _matching(self, choice: dict[str, Any]) -> list:
        return self._store.matching(choice) or ([self._store.choose(choice)] if choice else [])

    def _describe(self, results: Results) -> dict[str, Any]:
        from gpu_topsig.recognition.collection import Collection

        table = results.table
        problems = table.loc[table["status"].isin(["skipped", "failed"]), ["status", "reason"]]
        return {
            "choice": self._store.describe(results.configuration),
            **results.configuration.record(),
            **{status: int((results.status == status).sum()) for status in STATUSES},
            "short": table.index[Collection.from_results(results).short].tolist(),
            "problems": problems.reset_index().to_dict("records"),
        }
