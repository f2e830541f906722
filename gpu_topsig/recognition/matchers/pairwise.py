"""Distances that are costly for each pair: computed once, pruned by lower bounds, and spread over Dask."""

from __future__ import annotations

from abc import abstractmethod
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpu_topsig.backend.devices import CPU
from gpu_topsig.columns import Columns, row_count, take
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.recognition.matchers.base import KEY, DistanceMatcher, Gallery, class_minima

TASKS_PER_THREAD = 2


@dataclass(frozen=True)
class PairwiseOptions(Parameters):
    rank_1_only: bool = False  # find only the nearest class, which needs far fewer pairs


class PairwiseMatcher(DistanceMatcher):
    """Give it a symmetric `between` and, if there are any, `lower_bounds`.

    With bounds, a score is the distance to each class's nearest member. With `rank_1_only` as well, only the
    nearest class's score is exact, and most pairs are never computed.
    """

    Options: ClassVar[type[Parameters]] = PairwiseOptions

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._known: dict[int, dict[int, float]] = {}  # by both rows' keys

    @abstractmethod
    def between(self, first: Columns, second: Columns, pairs: np.ndarray) -> np.ndarray:
        """The exact distance for each of the pairs (pair, 2) of a row of `first` and a row of `second`."""

    @property
    def exact_ranks(self) -> int | None:  # type: ignore[override]
        return 1 if self.options.rank_1_only else None

    @property
    def prunes(self) -> bool:
        return type(self).lower_bounds is not DistanceMatcher.lower_bounds

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        return self._measure(first, second, None)

    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: str) -> Gallery:
        return Gallery(np.arange(classes.max() + 1) if self.prunes else classes, (self.encode(gallery), classes))

    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        rows, classes = gallery.model
        if not self.prunes:
            return self.distances(self.encode(probes), rows)
        groups = np.zeros_like(classes) if self.exact_ranks == 1 else classes
        return class_minima(np.nan_to_num(self._measure(self.encode(probes), rows, groups), nan=np.inf), classes)

    def _measure(self, first: Columns, second: Columns, groups: np.ndarray | None) -> np.ndarray:
        known = self._recall(first, second)
        if self.client is None or len(known) < 2 or not np.isnan(known).any():
            found = _fill(self, first, second, groups, known.copy())
        else:
            found = self._spread(self.client, first, second, groups, known)
        if KEY in first and KEY in second:
            rows, columns = np.nonzero(np.isnan(known) & ~np.isnan(found))
            news = zip(first[KEY][rows].tolist(), second[KEY][columns].tolist(), found[rows, columns], strict=True)
            for one, other, distance in news:
                self._known.setdefault(one, {})[other] = self._known.setdefault(other, {})[one] = distance
        return found

    def _recall(self, first: Columns, second: Columns) -> np.ndarray:
        """NaN where a pair has not been computed."""
        if not (KEY in first and KEY in second and self._known):
            return np.full((row_count(first), row_count(second)), np.nan)
        others, rows = second[KEY].tolist(), [self._known.get(key, {}) for key in first[KEY].tolist()]
        return np.array([[row.get(other, np.nan) for other in others] for row in rows])

    def _spread(self, client: Any, first: Columns, second: Columns, groups: Any, known: np.ndarray) -> np.ndarray:
        remote = copy(self)
        remote.client, remote.device, remote._known = None, CPU, {}
        count = min(len(known), TASKS_PER_THREAD * max(1, sum(client.nthreads().values())))
        [shared] = client.scatter([second], hash=False)
        tasks = [
            client.submit(_fill, remote, take(first, rows), shared, groups, known[rows], pure=False)
            for rows in np.array_split(np.arange(len(known)), count)
        ]
        return np.concatenate(client.gather(tasks))


def _fill(
    matcher: PairwiseMatcher, first: Columns, second: Columns, groups: np.ndarray | None, known: np.ndarray
) -> np.ndarray:
    """Compute the missing distances: all, or those that could be the least in their group of `second`'s rows."""
    bounds = None if groups is None else matcher.lower_bounds(first, second)
    found = known.copy()
    while True:
        wanted = np.isnan(found)
        if bounds is not None and groups is not None:
            best = class_minima(np.where(wanted, np.inf, found), groups)
            wanted &= bounds <= best[:, groups]
            wanted &= bounds == class_minima(np.where(wanted, bounds, np.inf), groups)[:, groups]
        if not wanted.any():
            return found
        distances = matcher.between(first, second, np.argwhere(wanted))
        found[wanted] = np.where(np.isnan(distances), np.inf, distances)
