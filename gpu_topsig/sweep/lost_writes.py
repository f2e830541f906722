"""A server that restarts may forget files that it had accepted. So a sweep reads them back, and mends any loss."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from gpu_topsig.errors import RESUME
from gpu_topsig.store.files import DamageError
from gpu_topsig.store.repair import damaged_files
from gpu_topsig.store.root import Store
from gpu_topsig.store.table import PENDING
from gpu_topsig.sweep.plan import Plan

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def require_all_kept(store: Store, plan: Plan) -> None:
    """Raise unless the server holds everything that this finished sweep wrote."""
    kept = Store(store.url, store.method)
    is_whole = kept.attributes == store.attributes and not damaged_files(kept)
    if not is_whole or any(
        (table.read_dense("status", kept.rows)[group_plan.to_compute] == PENDING).any()
        for group_plan in plan.groups
        for table in (group_plan.group.table(kept.url), *group_plan.group.derived_tables(kept.url))
    ):
        raise DamageError(f"The server of {store.url} has lost some of what was written to it. {RESUME}")


def repeated_after_damage(sweep: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a sweep start once more if it meets damage, since it begins by mending its store."""

    @wraps(sweep)
    def repeated(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return sweep(*arguments, **options)
        except DamageError:
            return sweep(*arguments, **options)

    return repeated
