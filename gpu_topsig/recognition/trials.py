"""Scores one split after another, and keeps what the metrics need."""

from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd

from gpu_topsig.columns import Columns, join, take
from gpu_topsig.recognition import metrics
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.matchers.base import KEY, TEMPLATE, DistanceMatcher, Gallery, Matcher, class_minima
from gpu_topsig.recognition.mirrors import facing_away, nearer_image
from gpu_topsig.recognition.splits import Split

BLOCK_CELLS = 1 << 23  # distances held at a time


class Features:
    """The prepared rows that an evaluation uses, read once."""

    def __init__(self, collection: Collection, matcher: Matcher, rows: np.ndarray) -> None:
        self._rows = rows
        self._columns = join([matcher.prepare(block) for _, block in collection.blocks(matcher.arrays, rows)])
        images = matcher.mirror(self._columns) if collection.undirected[rows].any() else None
        self.mirrored = images is not None
        if images is not None:
            self._columns = join([self._columns, images])

    def of(self, rows: np.ndarray, mirrored: np.ndarray | bool = False) -> Columns:
        keys = self._rows.searchsorted(rows) + len(self._rows) * mirrored
        return take(self._columns, keys) | {KEY: keys}


class Trials:
    """`truths` numbers each sequence's class. Impostors' distances are kept with the probability `sampling`."""

    def __init__(
        self, collection: Collection, matcher: Matcher, features: Features, truths: np.ndarray, sampling: float
    ) -> None:
        self.matcher, self.features, self.truths, self.sampling = matcher, features, truths, sampling
        self._undirected = collection.undirected & features.mirrored
        self._columns: dict[str, list[np.ndarray]] = defaultdict(list)
        self._impostors: list[tuple[np.ndarray, np.ndarray]] = []
        self._count, self._rng = 0, np.random.default_rng(0)

    def fit(self, rows: np.ndarray) -> None:
        self.matcher.fit(self.features.of(rows), np.unique(self.truths[rows], return_inverse=True)[1])

    def run(self, number: int, split: Split, nearest: str) -> None:
        """Every probe's class must be enrolled."""
        enrolled, classes = np.unique(self.truths[split.gallery], return_inverse=True)
        gallery, undirected = self._enrol(split.gallery, classes, nearest)
        step = max(1, BLOCK_CELLS // len(gallery.classes))
        for probes in np.split(split.probes, range(step, len(split.probes), step)):
            images = self.features.of(probes, True) if self.features.mirrored else None
            measure = partial(self.matcher.score, gallery)
            distances = nearer_image(measure, self.features.of(probes), images, self._undirected[probes], undirected)
            distances = np.where(np.isnan(distances), np.inf, distances)
            self._record(number, probes, distances, gallery.classes, enrolled)

    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The trials, and the impostors."""
        trials = pd.DataFrame({name: np.concatenate(parts) for name, parts in self._columns.items()})
        impostors = dict(
            zip(("trial", "distance"), map(np.concatenate, zip(*self._impostors, strict=True)), strict=True)
        )
        return trials, pd.DataFrame(impostors)

    def _enrol(self, rows: np.ndarray, classes: np.ndarray, nearest: str) -> tuple[Gallery, np.ndarray]:
        """The gallery, and whether each of its entries may face either way."""
        columns, undirected = self.features.of(rows), self._undirected[rows]
        if undirected.any() and nearest == TEMPLATE and isinstance(self.matcher, DistanceMatcher):
            away = facing_away(self.matcher, columns, self.features.of(rows, True), classes, undirected)
            columns = self.features.of(rows, away)
        gallery = self.matcher.enrol(columns, classes, nearest)
        if np.array_equal(gallery.classes, classes):
            return gallery, undirected
        return gallery, (np.bincount(classes, undirected) > 0)[gallery.classes]

    def _record(
        self, number: int, probes: np.ndarray, distances: np.ndarray, classes: np.ndarray, enrolled: np.ndarray
    ) -> None:
        truths, by_class = enrolled.searchsorted(self.truths[probes]), class_minima(distances, classes)
        ranks, winners = metrics.ranks_and_winners(by_class, truths)
        single = len(classes) == len(enrolled)
        found = {
            "split": np.full(len(probes), number),
            "row": probes,
            "predicted": enrolled[winners],
            "rank": ranks,
            "distance": by_class[np.arange(len(probes)), truths].astype(float),
            "average_precision": 1 / ranks
            if single
            else metrics.average_precisions(distances, classes == truths[:, None]),
        }
        for name, values in found.items():
            self._columns[name].append(values)
        kept = np.arange(len(enrolled)) != truths[:, None]
        if self.sampling < 1:
            kept &= self._rng.random(kept.shape, np.float32) < self.sampling
        self._impostors.append((self._count + np.nonzero(kept)[0], by_class[kept].astype(float)))
        self._count += len(probes)
