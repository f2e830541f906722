"""Goes back to a store's sources without a run: for what lies there today, and for frames, which no store keeps."""

import warnings
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from gpu_topsig.columns import dense, take
from gpu_topsig.errors import InputError, TopsigError
from gpu_topsig.methods.base import LABEL_VALUES, AnyMethod, Method
from gpu_topsig.methods.sequences import MostlyOne
from gpu_topsig.store.erase import Erasures
from gpu_topsig.store.layout import CONTENT_HASH, OK
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import SourceFolder, Store, read_attributes
from gpu_topsig.store.sources import Contents, StoredSource, absolute_paths
from gpu_topsig.sweep.inputs import DataSet, Folder, Inputs, find_inputs


def contents_now(store: Store, chosen: np.ndarray) -> Contents:
    """What lies at the places of the rows where `chosen` is true. A source that is out of reach has nothing."""
    hashes = np.zeros((len(store), 2), np.uint64)
    for stored in StoredSource.all_of(store, chosen):
        for data, folder in _folders_of(store, stored.source):
            indices = stored.indices_in(folder.paths)
            wanted = (indices >= 0) & (hashes[stored.rows, 0] == 0)
            with suppress(TopsigError):
                hashes[stored.rows[wanted]] = data.inputs.select(folder.positions[indices[wanted]]).content_hashes()
    return Contents(*hashes[chosen].T)


def places_now(store: Store) -> list[str]:
    """The places of all the inputs in the store's sources."""
    folders = [folder for source in store.sources for _, folder in _folders_of(store, source)]
    return [place for folder in folders for place in absolute_paths(folder.source, folder.paths)]


def renew_marks(store: Store) -> None:
    """After a migration, know the erased inputs of every source by marks that outlast a renaming of their frames."""
    erasures = Erasures(store)
    for stored in StoredSource.all_of(store) if erasures.marks else []:
        for data, folder in _folders_of(store, stored.source):
            without_row = np.setdiff1d(np.arange(len(folder.paths)), stored.indices_in(folder.paths))
            with suppress(TopsigError):
                erasures.add_identities(data.contents(folder.positions[without_row]))
    store.commit(erased=sorted(erasures.marks))


def _folders_of(store: Store, source: SourceFolder) -> Iterator[tuple[DataSet, Folder]]:
    """The source's own files, and then what an ingested store that was swept in their place has of them."""
    settings = store.configurations[-1].parameters.settings() if store.configurations else {}
    behind: list[str] = []
    with suppress(TopsigError, OSError):  # format 1 recorded the ingested store as the source
        behind = [record["url"] for record in (read_attributes(source.url) or {}).get("sources", [])][:1]
    for place in dict.fromkeys([*behind, source.url, source.input]):
        try:
            with warnings.catch_warnings(action="ignore"):  # they are a run's to give
                data = find_inputs(place, store.method, settings)
        except (TopsigError, OSError):
            continue
        yield from (
            (data, folder)
            for folder in data.folders
            if place != source.input or source.url in (folder.source.url, place)
        )


def require_frames(method: AnyMethod) -> None:
    """Refuse a method that draws no frames, before any input is read."""
    if type(method).frames is Method.frames:
        raise InputError(f"An explanation cannot show frames for the method {method.name}. Ask for none.")


class FrameReader:
    """Gives the frames of one configuration's sequences, if their inputs are still what the results came from."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._store = results.store
        self._configuration = results.configuration
        self._data_sets: dict[str, DataSet] = {}  # listing a place is slow, so it is done once

    def has(self, id: str) -> bool:
        """Whether the store has this sequence."""
        require_frames(self._configuration.method)
        return id in self._results.ids

    def frames(self, id: str) -> np.ndarray:
        """The frames (frame, row, column) of a stored sequence, as its method draws them."""
        configuration = self._configuration
        place = self._results.ids.index(id)
        input_rows = self._results.input_rows
        row = input_rows[place]
        loaded = self._unchanged_input(row).load(configuration.parameters)
        if loaded.status[0] != OK:
            raise InputError(f"The frames of {id} cannot be read. {loaded.reason[0]}")
        columns = loaded.columns
        if configuration.method.mostly_one:
            columns = configuration.method.cut(columns, configuration.parameters)
            sequences = MostlyOne.of(columns)
            if sequences.counts[0] != np.count_nonzero(input_rows == row):
                raise InputError(f"{id} was swept before recordings were split as they are now. Run the sweep again.")
            columns = take(sequences.expand(columns), [place - input_rows.searchsorted(row)])
        if configuration.label_used:
            label = self._store.labels()[row].get(configuration.label_used, "")
            columns[LABEL_VALUES] = np.array([label], object)
        return configuration.method.frames(columns, configuration.parameters)

    def _unchanged_input(self, row: int) -> Inputs:
        store = self._store
        id = store.ids[row]
        name = store.catalogue.read("source")[row]
        source = next((source for source in store.sources if source.name == name), None)
        if source is None:
            raise InputError(f"The store does not know where {id} came from, so it has no frames to show.")
        fingerprints = self._configuration.shared_table(store.url).read(["fingerprint"], np.array([row]))
        problem = f"The frames of {id} are no longer in {source.url}."
        for candidate in self._inputs_at(source, *source.paths_of([id])):
            if candidate.content_hashes()[0, 0] == dense(fingerprints["fingerprint"])[0, CONTENT_HASH]:
                return candidate
            problem = f"The frames of {id} in {source.url} have changed since they were swept."
        raise InputError(f"{problem} Run the sweep again from where the data set is now, or do without frames.")

    def _inputs_at(self, source: SourceFolder, path: str) -> Iterator[Inputs]:
        """The inputs that have this path, in the ingested store that was swept, if any, and in the source itself."""
        for place in dict.fromkeys([source.input, source.url]):
            with suppress(InputError, OSError):  # it is gone
                data = self._data_set(place)
                for folder in data.folders:
                    if path in folder.paths:
                        yield data.inputs.select(folder.positions[[folder.paths.index(path)]])

    def _data_set(self, place: str) -> DataSet:
        if place not in self._data_sets:
            settings = self._configuration.parameters.settings()
            self._data_sets[place] = find_inputs(place, self._configuration.method, settings)
        return self._data_sets[place]
