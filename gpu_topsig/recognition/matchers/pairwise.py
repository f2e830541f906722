"""Distances that are costly for each pair: computed once, pruned by lower bounds, and spread over Dask.

In this module's matrices, NaN stands for a pair that has not been computed.
"""

from __future__ import annotations

from abc import abstractmethod
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from gpu_topsig.backend.devices import CPU
from gpu_topsig.columns import Columns, dense, row_count, take
from gpu_topsig.methods.parameters import Parameters, parameter
from gpu_topsig.recognition.matchers.base import KEY, DistanceMatcher, Gallery, MethodParameters, Nearest, class_minima

if TYPE_CHECKING:
    from distributed import Client

TASKS_PER_THREAD = 2


@dataclass(frozen=True)
class PairwiseOptions(Parameters):
    """What users may set on a `PairwiseMatcher`."""

    rank_1_only: bool = parameter(False, "Find only the nearest class, which needs far fewer pairs.")


class PairwiseMatcher(DistanceMatcher[MethodParameters, PairwiseOptions]):
    """A subclass defines a symmetric `between` and, if it has any, `lower_bounds`.

    With bounds, a score is the distance to each class's nearest member. With `rank_1_only` as well, only the
    nearest class's score is exact, and most pairs are never computed.
    """

    Options: ClassVar[type[Parameters]] = PairwiseOptions

    @abstractmethod
    def between(self, first: Columns, second: Columns, pairs: np.ndarray) -> np.ndarray:
        """The exact distance for each of the pairs (pair, 2) of a row of `first` and a row of `second`."""

    @cached_property
    def exact_ranks(self) -> int | None:
        return 1 if self.options.rank_1_only else None

    @property
    def prunes(self) -> bool:
        """Whether the subclass has lower bounds to skip pairs by."""
        return type(self).lower_bounds is not DistanceMatcher.lower_bounds

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        return self._measure(first, second, groups=None)

    def vectors(self, prepared: Columns) -> np.ndarray | None:
        """Its distance comes from matching two rows' contents, and no vector stands for one row."""
        return None

    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: Nearest) -> Gallery:
        entries = np.arange(classes.max() + 1) if self.prunes else classes
        return Gallery(entries, model=(self.encode(gallery), classes))

    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        enrolled, classes = gallery.model
        if not self.prunes:
            return self.distances(self.encode(probes), enrolled)
        groups = np.zeros_like(classes) if self.exact_ranks == 1 else classes
        distances = self._measure(self.encode(probes), enrolled, groups)
        return class_minima(np.nan_to_num(distances, nan=np.inf), classes)

    @cached_property
    def _cache(self) -> _PairCache:
        return _PairCache()

    def _measure(self, first: Columns, second: Columns, groups: np.ndarray | None) -> np.ndarray:
        """Every distance or, given `groups` of `second`'s rows, those that could be the least in their group."""
        known = self._cache.recall(first, second)
        unknown = np.isnan(known)
        if self.client is not None and len(known) > 1 and unknown.any():
            distances = self._complete_on_cluster(self.client, first, second, groups, known)
        else:
            distances = _complete(self, first, second, groups, known)
        self._cache.remember(first, second, distances, new=unknown & ~np.isnan(distances))
        return distances

    def _complete_on_cluster(
        self, client: Client, first: Columns, second: Columns, groups: np.ndarray | None, known: np.ndarray
    ) -> np.ndarray:
        """Give each task some rows of `first`, and all of `second`."""
        remote = copy(self)
        remote.client = None
        remote.device = CPU
        remote._cache = _PairCache()
        threads = max(1, sum(client.nthreads().values()))
        task_count = min(len(known), TASKS_PER_THREAD * threads)
        [scattered] = client.scatter([second], hash=False)
        futures = [
            client.submit(_complete, remote, take(first, rows), scattered, groups, known[rows], pure=False)
            for rows in np.array_split(np.arange(len(known)), task_count)
        ]
        return np.concatenate(client.gather(futures))


class _PairCache:
    """The distances that have been computed, by the keys of both rows. Rows without keys are not remembered."""

    def __init__(self) -> None:
        self._distances: dict[int, dict[int, float]] = {}

    def recall(self, first: Columns, second: Columns) -> np.ndarray:
        """The matrix of the distances that are known."""
        if not (KEY in first and KEY in second and self._distances):
            return np.full((row_count(first), row_count(second)), np.nan)
        known_by_row = [self._distances.get(key, {}) for key in dense(first[KEY]).tolist()]
        other_keys = dense(second[KEY]).tolist()
        return np.array([[known.get(other, np.nan) for other in other_keys] for known in known_by_row])

    def remember(self, first: Columns, second: Columns, distances: np.ndarray, new: np.ndarray) -> None:
        """Keep the entries of a matrix where `new` is true, for both orders of each pair."""
        if not (KEY in first and KEY in second):
            return
        rows, columns = np.nonzero(new)
        keys = dense(first[KEY])[rows].tolist()
        other_keys = dense(second[KEY])[columns].tolist()
        for key, other, distance in zip(keys, other_keys, distances[rows, columns], strict=True):
            self._distances.setdefault(key, {})[other] = distance
            self._distances.setdefault(other, {})[key] = distance


def _complete(
    matcher: PairwiseMatcher, first: Columns, second: Columns, groups: np.ndarray | None, known: np.ndarray
) -> np.ndarray:
    """Add to the `known` distances those that `PairwiseMatcher._measure` needs."""
    bounds = None if groups is None else matcher.lower_bounds(first, second)
    distances = known.copy()
    while True:
        wanted = _next_pairs(distances, bounds, groups)
        if not wanted.any():
            return distances
        computed = matcher.between(first, second, np.argwhere(wanted))
        distances[wanted] = np.where(np.isnan(computed), np.inf, computed)


def _next_pairs(distances: np.ndarray, bounds: np.ndarray | None, groups: np.ndarray | None) -> np.ndarray:
    """Which pairs to compute next. Without bounds, it is all that are unknown.

    With bounds it is, for each row and group, the pair with the lowest bound, if it could be nearer than those known.
    """
    unknown = np.isnan(distances)
    if bounds is None or groups is None:
        return unknown
    least_known = class_minima(np.where(unknown, np.inf, distances), groups)
    could_be_nearer = unknown & (bounds <= least_known[:, groups])
    lowest_bounds = class_minima(np.where(could_be_nearer, bounds, np.inf), groups)
    return could_be_nearer & (bounds == lowest_bounds[:, groups])
