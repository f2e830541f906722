"""Several matchers as one row of a comparison. Each is a *member*, and works as it would in a row of its own.

A fused row's columns are its members', each named with its member's number before it, as in "0/signature".
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from gpu_topsig.columns import Columns, dense, join, take
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Variable
from gpu_topsig.recognition.compare.inputs import Aligned, part_by_id
from gpu_topsig.recognition.duplicates import FINGERPRINT, ContentHashes
from gpu_topsig.recognition.matchers import needs_fitting
from gpu_topsig.recognition.matchers.base import KEY, TEMPLATE, DistanceMatcher, Gallery, Matcher, Nearest, class_minima
from gpu_topsig.recognition.search.neighbours import any_in_class, facing_away, nearer_image
from gpu_topsig.recognition.sequences import SequenceSet
from gpu_topsig.store.layout import OK, PENDING

UNDIRECTED = "may face either way"  # a column beside each member's own


class Fused(Matcher):
    """The weighted mean of its members' distances, once each has been standardised over a probe's gallery.

    Members try mirror images themselves, since the nearer image must be chosen before the scale is lost.
    """

    name = "fused"

    def __init__(self, stored: SequenceSet, members: Sequence[Matcher], weights: np.ndarray) -> None:
        super().__init__(stored.method, stored.parameters)
        self.members = members
        self.weights = weights / weights.sum()
        self._learners = [needs_fitting(member) for member in members]
        self.learns = any(self._learners)  # type: ignore[misc]  # for other matchers it is a fact of the class

    @property
    def arrays(self) -> Sequence[str]:
        return [f"{number}/{name}" for number, one in enumerate(self.members) for name in [*one.arrays, UNDIRECTED]]

    @property
    def makes_templates(self) -> bool:
        return any(member.makes_templates for member in self.members)

    def prepare(self, stored: Columns) -> Columns:
        prepared: Columns = {}
        for number, member in enumerate(self._placed()):
            arrays = _under(f"{number}/", stored)
            undirected = dense(arrays.pop(UNDIRECTED))
            own = member.prepare(arrays)
            images = member.mirror(own)
            prepared |= {f"{number}/own/{name}": column for name, column in own.items()}
            prepared |= {f"{number}/image/{name}": column for name, column in (images or {}).items()}
            prepared[f"{number}/{UNDIRECTED}"] = undirected & (images is not None)
        return prepared

    def fit(self, training: Columns, classes: np.ndarray) -> None:
        self.members = [copy(one) if learns else one for one, learns in zip(self.members, self._learners, strict=True)]
        for number, member in enumerate(self._placed()):
            if self._learners[number]:
                member.fit(_Rows.of(number, training).own, classes)

    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: Nearest) -> Gallery:
        """The entries are the members', if they all have the same. Otherwise each class is one."""
        enrolled = []
        for number, member in enumerate(self._placed()):
            rows = _Rows.of(number, gallery)
            columns = rows.facing_one_way(member, classes) if nearest == TEMPLATE else rows.own
            own = member.enrol(columns, classes, nearest)
            is_by_sequence = np.array_equal(own.classes, classes)
            undirected = rows.undirected if is_by_sequence else any_in_class(rows.undirected, classes)[own.classes]
            enrolled.append((own, undirected))
        are_sequences = all(np.array_equal(own.classes, classes) for own, _ in enrolled)
        entries = classes if are_sequences else np.arange(classes.max() + 1)
        if len(entries) == 2:  # standardised, any two distances are -1 and 1, so members that disagree would tie
            raise InputError("A gallery of two entries is too small to fuse. Enrol more, or use the nearest neighbour.")
        return Gallery(entries, enrolled)

    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        terms = []
        for number, (member, (own, undirected)) in enumerate(zip(self._placed(), gallery.model, strict=True)):
            distances = _Rows.of(number, probes).score(member, own, undirected)
            if not np.array_equal(own.classes, gallery.classes):
                distances = class_minima(distances, own.classes)
            terms.append(self.weights[number] * _standardised(distances))
        return np.sum(terms, axis=0)

    def _placed(self) -> Iterator[Matcher]:
        """The members, on the device and the cluster that this matcher has been given."""
        for member in self.members:
            member.device, member.client = self.device, self.client
            yield member


@dataclass(frozen=True)
class _Rows:
    """One member's part of some prepared rows."""

    own: Columns
    images: Columns | None
    undirected: np.ndarray

    @classmethod
    def of(cls, number: int, prepared: Columns) -> "_Rows":
        own, images = _under(f"{number}/own/", prepared), _under(f"{number}/image/", prepared)
        keys = 2 * dense(prepared[KEY])
        undirected = dense(prepared[f"{number}/{UNDIRECTED}"])
        return cls(own | {KEY: keys}, images | {KEY: keys + 1} if images else None, undirected)

    def facing_one_way(self, member: Matcher, classes: np.ndarray) -> Columns:
        if self.images is None or not self.undirected.any() or not isinstance(member, DistanceMatcher):
            return self.own
        away = facing_away(member, self.own, self.images, classes, self.undirected)
        return take(join([self.own, self.images]), np.arange(len(away)) + away * len(away))

    def score(self, member: Matcher, gallery: Gallery, undirected_entries: np.ndarray) -> np.ndarray:
        distances = nearer_image(
            lambda probes: member.score(gallery, probes),
            self.own,
            self.images,
            undirected_probes=self.undirected,
            undirected_entries=undirected_entries,
        )
        return np.where(np.isnan(distances), np.inf, distances)


class FusedSequences(Aligned):
    """The arrays of all the `members`, which are aligned already. A sequence has a result if it has one in each."""

    def __init__(self, sequences: SequenceSet, stored: SequenceSet, members: Sequence[SequenceSet]) -> None:
        super().__init__(sequences, [part_by_id(sequences, stored)], stored.results)
        self._members = members
        self.table = self.table.assign(status=np.where(np.all([one.ok for one in members], axis=0), OK, PENDING))
        self.arrays = [f"{number}/{name}" for number, one in enumerate(members) for name in [*one.arrays, UNDIRECTED]]
        self.read = self._read

    @property
    def variables(self) -> dict[str, Variable]:
        flag = {UNDIRECTED: Variable(bool, "Whether its mirror image is tried.")}
        by_member = enumerate(member.variables | flag for member in self._members)
        return {f"{number}/{name}": one for number, variables in by_member for name, one in variables.items()}

    def fitted_on(self, matcher: Fused, needed: np.ndarray) -> list[str]:
        """The ids of those of the `needed` sequences that any of the matcher's members was fitted on."""
        rows = np.flatnonzero(needed & self.ok)
        pairs = zip(matcher.members, self._members, strict=True)
        return [id for member, collection in pairs for id in ids_fitted_on(member, collection, rows)]

    def _read(self, names: Iterable[str], rows: np.ndarray) -> Columns:
        columns: Columns = {}
        for name in names:
            if name == FINGERPRINT:
                columns |= self._sequences.read([name], rows)
                continue
            number, _, array = name.partition("/")
            member = self._members[int(number)]
            columns[name] = member.undirected[rows] if array == UNDIRECTED else member.read([array], rows)[array]
        return columns


def ids_fitted_on(matcher: Matcher, collection: SequenceSet, rows: np.ndarray) -> list[str]:
    """The ids of those of the `rows` whose recordings the matcher learned from."""
    if not matcher.fitted_on:
        return []
    return collection.ids[rows[ContentHashes(collection, matcher.arrays).were_fitted_on(rows, matcher)]].tolist()


def _under(prefix: str, columns: Columns) -> Columns:
    return {name.removeprefix(prefix): column for name, column in columns.items() if name.startswith(prefix)}


def _standardised(distances: np.ndarray) -> np.ndarray:
    """Each row less its mean, over its standard deviation. Infinite distances take no part, and stay as they are."""
    distances = distances.astype(float)
    finite = np.isfinite(distances)
    counts = np.maximum(finite.sum(axis=1, keepdims=True), 1)
    distances -= distances.sum(axis=1, where=finite, keepdims=True) / counts
    spreads = np.sqrt((distances**2).sum(axis=1, where=finite, keepdims=True) / counts)
    return distances / np.where(spreads > 0, spreads, 1)
