"""Looks at what lies in a store's sources today, without a run. A source that is out of reach has nothing."""

import warnings
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from gpu_topsig.errors import TopsigError
from gpu_topsig.store.attributes import read_attributes
from gpu_topsig.store.erasing import Erasures
from gpu_topsig.store.identity import Contents, StoredSource
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import SourceFolder, places_of
from gpu_topsig.sweep.inputs import DataSet, Folder, find_inputs


def contents_now(store: Store, chosen: np.ndarray) -> Contents:
    """What lies at the places of the rows where `chosen` is true."""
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
    return [place for folder in folders for place in places_of(folder.source, folder.paths)]


def renew_marks(store: Store) -> None:
    """After a migration, know the erased inputs of every source by marks that outlast a renaming of their frames."""
    erasures = Erasures(store)
    for stored in StoredSource.all_of(store) if erasures.marks else []:
        for data, folder in _folders_of(store, stored.source):
            without_row = np.setdiff1d(np.arange(len(folder.paths)), stored.indices_in(folder.paths))
            with suppress(TopsigError):
                erasures.add_identities(Contents(*data.inputs.select(folder.positions[without_row]).content_hashes().T))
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
