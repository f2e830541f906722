"""Reads a stored sequence's input again, to show its frames. A store itself keeps none."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from gpu_topsig.columns import dense
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import LABEL_VALUES, AnyMethod, Method
from gpu_topsig.store.layout import CONTENT_HASH, OK, Configuration
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import SourceFolder
from gpu_topsig.sweep.inputs import DataSet, Inputs, find_inputs

ADVICE = "Run the sweep again from where the data set is now, or do without frames."


def require_frames(method: AnyMethod) -> None:
    """Refuse a method that draws no frames, before any input is read."""
    if type(method).frames is Method.frames:
        raise InputError(f"An explanation cannot show frames for the method {method.name}. Ask for none.")


class FrameReader:
    """Gives the frames of one configuration's sequences, if their inputs are still what the results came from."""

    def __init__(self, store: Store, configuration: Configuration) -> None:
        self._store = store
        self._configuration = configuration
        self._data_sets: dict[str, DataSet] = {}  # listing a place is slow, so it is done once

    def has(self, id: str) -> bool:
        """Whether the store has this input."""
        require_frames(self._configuration.method)
        return id in self._store.ids

    def frames(self, id: str) -> np.ndarray:
        """The frames (frame, row, column) of a stored input, as its method draws them."""
        configuration = self._configuration
        row = self._store.ids.index(id)
        loaded = self._unchanged_input(row).load(configuration.parameters)
        if loaded.status[0] != OK:
            raise InputError(f"The frames of {id} cannot be read. {loaded.reason[0]}")
        if configuration.label_used:
            label = self._store.labels()[row].get(configuration.label_used, "")
            loaded.columns[LABEL_VALUES] = np.array([label], object)
        return configuration.method.frames(loaded.columns, configuration.parameters)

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
        raise InputError(f"{problem} {ADVICE}")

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
