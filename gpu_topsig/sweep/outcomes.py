"""Reads back from the store how each input of a finished sweep fared."""

import numpy as np

from gpu_topsig.errors import StoreError
from gpu_topsig.readers.places import is_url
from gpu_topsig.store.layout import OK, PENDING, STATUSES
from gpu_topsig.store.root import Store
from gpu_topsig.sweep.lost_writes import require_all_kept
from gpu_topsig.sweep.plan import Plan

PROBLEMS_LISTED = 20
_NOT_COUNTED = -1  # the severity of an input that this run did not find


class Outcomes:
    """Each input counts by its worst status among the groups. A status's severity is its place in `STATUSES`."""

    def __init__(self, store: Store, plan: Plan) -> None:
        if is_url(store.url):
            require_all_kept(store, plan)
        self._store = store
        self._tables = [group_plan.group.table(store.url) for group_plan in plan.groups]
        self._by_group = np.array([_severity(table.read_dense("status", store.rows)) for table in self._tables])
        self._worst = np.where(plan.present, self._by_group.max(axis=0), _NOT_COUNTED)
        self._unreadable = plan.unreadable
        for row, problem in plan.unreadable.items():
            self._worst[row] = STATUSES.index(problem.status)
        if self.count(PENDING):
            raise StoreError(
                f"Results are missing from {store.url}. Every worker must see the same store at that path."
            )

    def count(self, status: str) -> int:
        """How many inputs have this status."""
        return int(np.count_nonzero(self._worst == STATUSES.index(status)))

    def problems(self) -> list[dict[str, str]]:
        """The first few inputs that are not ok, with the failed ones before the skipped."""
        not_ok = np.flatnonzero(self._worst > STATUSES.index(OK))
        worst_first = not_ok[np.argsort(-self._worst[not_ok], kind="stable")]
        return [self._problem(row) for row in worst_first[:PROBLEMS_LISTED].tolist()]

    def _problem(self, row: int) -> dict[str, str]:
        if row in self._unreadable:
            reason = f"{self._unreadable[row].reason} Its earlier result is kept, as vanished."
        else:
            worst_table = self._tables[self._by_group[:, row].argmax()]
            (reason,) = worst_table.read_dense("reason", slice(row, row + 1))
        return {"sequence": self._store.ids[row], "status": STATUSES[self._worst[row]], "reason": str(reason)}


def _severity(statuses: np.ndarray) -> np.ndarray:
    return np.select([statuses == status for status in STATUSES], range(len(STATUSES)))
