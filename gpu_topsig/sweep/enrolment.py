"""Brings a store's catalogue into line with a data set: its sources, its new inputs and their labels.

An input has a *row* in the store, and a *position* in the data set as it is today.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from gpu_topsig.errors import StoreError
from gpu_topsig.readers.labels import combined
from gpu_topsig.store.catalogue import origin_columns
from gpu_topsig.store.lease import Lease
from gpu_topsig.store.rewriting import Piece, rewrite
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import SourceFolder, sources_record
from gpu_topsig.sweep.exclusion import exclude_erased
from gpu_topsig.sweep.inputs import DataSet
from gpu_topsig.sweep.inspection import Inspector
from gpu_topsig.sweep.labelling import LabelOptions, label_rows, shared_subjects
from gpu_topsig.sweep.placing import Placement, place

NOT_FOUND = -1  # the position of a stored input that the data set does not have


@dataclass(frozen=True)
class EnrolmentOptions:
    """What a run says about its inputs, as `gpu_topsig.run` describes."""

    add: bool = False
    readmit: bool = False
    labels: LabelOptions = field(default_factory=LabelOptions)


class Enrolment:
    """What the catalogue is to become. Nothing is written before `write`, so a run may still be refused.

    Attributes
    ----------
    positions : ndarray of int
        For each row, the new ones included: its position in the data set, or `NOT_FOUND`.
    labels : list of dict
        Each row's labels.
    new_ids, erased_ids : list of str
        The inputs that the store gains, and those that stay out because they were erased.
    """

    def __init__(self, store: Store, data: DataSet, inspector: Inspector, options: EnrolmentOptions) -> None:
        self._store = store
        self._data = data
        self.options = options
        self.placement = place(store, data, inspector.contents, add=options.add)
        ids, sources = self.placement.of_inputs(len(data.ids))
        stored_positions, unknown = _match_ids(self.placement, ids, sources)

        erased, self._marks = exclude_erased(
            store, self.placement, inspector, stored_positions, readmit=options.readmit
        )
        stored_positions[np.isin(stored_positions, erased)] = NOT_FOUND
        new = np.setdiff1d(unknown, erased)
        self.positions = np.concatenate([stored_positions, new])
        self.new_ids: list[str] = ids[new].tolist()
        self.erased_ids: list[str] = ids[erased].tolist()
        self._sources = np.concatenate([self.placement.stored_sources, sources[new]])
        self._origins = label_rows(store, data, self.placement, self.positions, options.labels)
        self.labels = list(map(combined, self._origins))

    def write(self, lease: Lease) -> None:
        """Record the sources, add the new rows, and store the labels."""
        store = self._store
        attributes = sources_record(self._sources_as_read(), set(self._sources)) | {"erased": sorted(self._marks)}
        renamed = {"sequence": np.array(self.placement.stored_ids, object), "source": self.placement.stored_sources}
        if any((store.catalogue.read(name) != column).any() for name, column in renamed.items()):
            rewrite(store, lease, [Piece.whole(store)], store.catalogue.read_all() | renamed, attributes)
        store.add_inputs(self.new_ids, self._sources[len(store) :].tolist(), **attributes)
        store.update_catalogue(origin_columns(self._origins))

    def vanished(self, unreadable: np.ndarray) -> np.ndarray:
        """Whether each row's input is gone, once written. Only those at or below the data set's folders are judged."""
        vanished = self._store.vanished()
        if not self.options.add:
            for found in self.placement.found:
                vanished[found.rows] = True
        present = self.positions != NOT_FOUND
        vanished[present] = False if self._data.vanished is None else self._data.vanished[self.positions[present]]
        vanished[unreadable] = True
        return vanished

    def shared_subjects(self) -> int:
        """How many subjects the inputs of a source that is added or widened have in common with the old."""
        if self.placement.change not in ("added", "widened"):
            return 0
        old = len(self.placement.stored_ids)
        return shared_subjects(self.labels[:old], self.labels[old:])

    def _sources_as_read(self) -> list[SourceFolder]:
        """The sources, with this data set as the input of those that it holds whole."""
        whole = {
            found.placed.source for found in self.placement.found if not found.placed.below and not found.is_only_a_copy
        }
        sources = self.placement.sources.values()
        return [replace(source, input=self._data.url) if source.name in whole else source for source in sources]


def _match_ids(placement: Placement, ids: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position of each stored row's input, and the positions of the inputs that have no row."""
    unmatched = {id: position for position, id in enumerate(ids.tolist())}
    positions = np.array([unmatched.pop(id, NOT_FOUND) for id in placement.stored_ids], np.int64)
    present = np.flatnonzero(positions != NOT_FOUND)
    clashing = present[placement.stored_sources[present] != sources[positions[present]]]
    if len(clashing):
        raise StoreError(f"Inputs of two sources would both have the id {ids[positions[clashing[0]]]!r}. Rename one.")
    if len(set(placement.stored_ids)) < len(positions) or len(unmatched) + len(present) < len(ids):
        raise StoreError("Inputs of two sources would have the same id. Rename one of their folders.")
    return positions, np.array(list(unmatched.values()), np.int64)
