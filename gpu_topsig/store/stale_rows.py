"""Mends rows whose files are each whole, but were written at different times."""

from collections.abc import Iterable, Sequence

import numpy as np

from gpu_topsig.store.layout import PROVENANCE, SharedGroup
from gpu_topsig.store.table import PENDING, Table, blank


def mend_stale_rows(group: SharedGroup, url: str, rows: np.ndarray) -> list[tuple[Table, np.ndarray]]:
    """Keep the results among these rows that are known to be right. Returns the rows that lose theirs, by table."""
    shared = group.table(url)
    derived = group.derived_tables(url)
    results = [*shared.result_names, "status"]
    doubted = [_stale(shared, results, rows), *(_stale(table, ["status"], rows) for table in derived)]
    _restore_vouched_for(shared, derived, np.unique(np.concatenate(doubted)))

    emptied = [(shared, _stale(shared, results, rows))]
    group.mark_pending(url, emptied[0][1])
    _forget_provenance(shared, _stale(shared, PROVENANCE, rows))
    for table in derived:
        emptied.append((table, _stale(table, table.variables, rows)))
        table.mark_pending(emptied[-1][1])
    return emptied


def _stale(table: Table, names: Iterable[str], rows: np.ndarray) -> np.ndarray:
    return rows[np.any([table.are_stale(name, rows) for name in names], axis=0)]


def _restore_vouched_for(shared: Table, derived: Sequence[Table], rows: np.ndarray) -> None:
    """A derived table's hashes can show that shared results are right, and that their hashes or statuses are not."""
    results = {name: shared.read_unchecked(name, rows) for name in shared.result_names}
    results_hash = sum(shared.hashes_of(name, values) for name, values in results.items())
    status = np.full(len(rows), PENDING, object)
    for table in derived:
        claimed = table.read_unchecked("status", rows).astype(object)
        expected = table.hashes_of("status", claimed) + results_hash
        status = np.where(expected == table.recorded_hashes(["status"], rows), claimed, status)
    vouched = status != PENDING
    _forget_provenance(shared, rows[vouched])
    shared.write(rows[vouched], {name: values[vouched] for name, values in (results | {"status": status}).items()})


def _forget_provenance(shared: Table, rows: np.ndarray) -> None:
    """The results then match no input, so a run computes them again if it can."""
    shared.write(rows, {name: blank(shared.variables[name], len(rows)) for name in PROVENANCE})
