"""Joins rows of several stores into a new one, as if their sources had been added to it in turn."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.errors import StoreError
from gpu_topsig.store.catalogue import COLUMNS
from gpu_topsig.store.erasing import id_mark, without_idle_rules
from gpu_topsig.store.layout import CONTENT_HASH, LABEL_HASH, shared_groups
from gpu_topsig.store.lease import Lease
from gpu_topsig.store.rewriting import Piece, rewrite
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import Member, SourceFolder, join_sources, sources_record
from gpu_topsig.store.table import PENDING


def merge(target: Store, lease: Lease, stores: Sequence[Store], chosen: Sequence[np.ndarray]) -> None:
    """Fill an empty store with the `chosen` rows of each of these. An input that several hold gets one row."""
    catalogues = [
        {name: column[rows] for name, column in store.catalogue.read_all().items()}
        for store, rows in zip(stores, chosen, strict=True)
    ]
    sources = _rename(stores, catalogues)
    joined = {name: np.concatenate([catalogue[name] for catalogue in catalogues]) for name in COLUMNS}
    new_rows, standing_for = _one_row_each(joined)
    by_store = np.split(new_rows, np.cumsum([len(rows) for rows in chosen])[:-1])
    pieces = [Piece(*piece) for piece in zip(stores, chosen, by_store, strict=True)]
    columns = {name: column[standing_for] for name, column in joined.items()}
    _refuse_disagreement(pieces, columns["sequence"])

    sources = [without_idle_rules(source, columns["sequence"]) for source in sources]
    marks = {mark for store in stores for mark in store.attributes["erased"]}
    if marks:  # an id that one store has erased may be that of another source's input here
        marks -= set(map(id_mark, columns["sequence"].tolist()))
    erased = sorted(marks)
    rewrite(target, lease, pieces, columns, sources_record(sources, set(columns["source"])) | {"erased": erased})


def _rename(stores: Sequence[Store], catalogues: Sequence[dict[str, np.ndarray]]) -> list[SourceFolder]:
    """Give the catalogues' rows the ids and sources that they have once joined, and return those sources."""
    members = []
    places = []
    for store, catalogue in zip(stores, catalogues, strict=True):
        for source in store.sources:
            rows = np.flatnonzero(catalogue["source"] == source.name)
            if len(rows):
                paths = source.paths_of(catalogue["sequence"][rows].tolist())
                members.append(Member(source, paths, is_settled=catalogue is catalogues[0]))
                places.append((catalogue, rows))
    sources, placed = join_sources(members)
    for (catalogue, rows), member in zip(places, placed, strict=True):
        catalogue["sequence"][rows] = sources[member.source].ids_of(member.paths)
        catalogue["source"][rows] = member.source
    return list(sources.values())


def _one_row_each(joined: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The new row of each joined one, and for each new row the first joined one, present if possible, that it has."""
    row_of_id: dict[str, int] = {}
    standing_for: list[int] = []
    new_rows = np.zeros(len(joined["sequence"]), np.int64)
    for index, id in enumerate(joined["sequence"].tolist()):
        row = new_rows[index] = row_of_id.setdefault(id, len(row_of_id))
        if row == len(standing_for):
            standing_for.append(index)
        elif joined["source"][index] != joined["source"][standing_for[row]]:
            raise StoreError(f"Inputs of two sources would both have the id {id!r}. Merge the stores in another order.")
        elif joined["vanished"][standing_for[row]]:
            standing_for[row] = index
    return new_rows, np.array(standing_for, np.int64)


def _refuse_disagreement(pieces: Sequence[Piece], ids: np.ndarray) -> None:
    """Raise if two stores hold one input as it was at different times, since nothing says which is right."""
    contents = np.zeros(len(ids), np.uint64)
    labels_used: dict[str, np.ndarray] = {}
    for piece in pieces:
        for group in shared_groups(piece.store.configurations):
            table = group.table(piece.store.url)
            finished = table.read_dense("status", piece.rows) != PENDING
            rows = piece.new_rows[finished]
            fingerprints = table.read_dense("fingerprint", piece.rows)[finished]
            labels = labels_used.setdefault(group.first.in_generation(0).shared_name, np.zeros_like(contents))
            for known, found in ((contents, fingerprints[:, CONTENT_HASH]), (labels, fingerprints[:, LABEL_HASH])):
                differs = (known[rows] != 0) & (found != 0) & (known[rows] != found)
                if differs.any():
                    raise StoreError(
                        f"{piece.store.url} and an earlier store hold {ids[rows[differs][0]]!r} with different "
                        "contents or labels. Bring both up to date with a run, or remove it from one."
                    )
                known[rows[found != 0]] = found[found != 0]
