"""One sweep from start to finish."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gpu_topsig.backend.devices import DEVICES, DeviceChoice, choose_device
from gpu_topsig.backend.kernels import on_compiling
from gpu_topsig.errors import DeviceError, InputError, StoreError, require_choice
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.methods.parameters import Settings
from gpu_topsig.readers.paths import is_url
from gpu_topsig.store.files import Lease
from gpu_topsig.store.layout import FAILED, OK, PENDING, SKIPPED, STATUSES, Configuration, require_storable
from gpu_topsig.store.root import Store
from gpu_topsig.store.table import split_into_blocks
from gpu_topsig.store.writing import make_whole, open_for_writing
from gpu_topsig.sweep import tasks
from gpu_topsig.sweep.executors import Progress, Staffing, Workers, costs_of_inputs, costs_of_rows
from gpu_topsig.sweep.inputs import DataSet, FileInputs, find_inputs
from gpu_topsig.sweep.inspection import Inspector
from gpu_topsig.sweep.lost_writes import repeated_after_damage, require_all_kept
from gpu_topsig.sweep.placing import SourceChange
from gpu_topsig.sweep.plan import GroupPlan, Plan, make_plan, rows_to_compute, rows_to_derive
from gpu_topsig.sweep.register import Enrolment, EnrolmentOptions
from gpu_topsig.sweep.revisit import renew_marks
from gpu_topsig.sweep.schedule import Job, compute_jobs, devices_used
from gpu_topsig.topology.engines import Engine, require_engine

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Options:
    """How to run, as `gpu_topsig.run` describes. None of it changes a result, unless a parameter names a label."""

    engine: Engine = "fast"
    device: DeviceChoice = "auto"
    client: Client | None = None
    workers: int | None = None
    scheduler: str | None = None
    dashboard: str | None = None
    recheck: bool = False
    enrolment: EnrolmentOptions = field(default_factory=EnrolmentOptions)

    @property
    def has_own_cluster(self) -> bool:
        """Whether the user has a cluster running, which may be on other machines."""
        return bool(self.client or self.scheduler)

    @property
    def asks_for_cluster(self) -> bool:
        """Whether to use a cluster however small the job is."""
        return self.has_own_cluster or self.device == "gpu" or self.workers is not None or self.dashboard is not None


@repeated_after_damage
def sweep(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    method: AnyMethod,
    settings: Settings,
    options: Options,
    progress: Progress,
) -> Summary:
    """Bring the store at `destination` up to date with the inputs at `source`, for each combination of `settings`."""
    started = time.perf_counter()
    options = _checked_options(options, method)
    _configurations(method, settings, options.engine)  # a mistyped parameter should not wait for the listing
    data = find_inputs(source, method, settings)
    configurations = _configurations(method, settings | data.settings, options.engine)

    with ExitStack() as stack:
        stack.enter_context(on_compiling(progress.compiling))
        store, lease = stack.enter_context(open_for_writing(destination, method))
        migrated = store.needs_migration
        repairs = make_whole(store, lease)
        if migrated:
            renew_marks(store)
        staffing = Staffing(stack, partial(_cluster_for, data, method, options, progress))
        if options.asks_for_cluster:
            staffing.cluster()

        inspector = Inspector(staffing, progress, data, method)
        enrolment = Enrolment(store, data, inspector, options.enrolment)
        plan = make_plan(store, lease, enrolment, configurations, inspector, recheck=options.recheck)
        staffing.expect(_costs_of_computing(data, plan, options.engine))
        _derive(staffing, progress, store, lease, plan)
        workers = staffing.workers
        jobs = [
            Job(store.url, lease, data.inputs, plan.positions, plans, options.engine, workers.device)
            for plans in _sharing_reads(plan.groups)
        ]
        gpu_fault = compute_jobs(workers, jobs, progress, on_this_machine=not options.has_own_cluster)

        outcomes = Outcomes(store, plan)
        return Summary(
            store=store.url,
            inputs=len(data.ids) - len(enrolment.erased_ids),
            computed=len(rows_to_compute(plan.groups)),
            ok=outcomes.count(OK),
            skipped=outcomes.count(SKIPPED),
            failed=outcomes.count(FAILED),
            problems=outcomes.problems(),
            vanished=int(store.vanished().sum()),
            new=len(enrolment.new_ids),
            erased=len(enrolment.erased_ids),
            sources={source.name: source.url for source in store.sources},
            source_change=enrolment.placement.change,
            shared_subjects=enrolment.shared_subjects(),
            migrated=migrated,
            repaired=repairs.files,
            lost=repairs.rows_still_pending(),
            configurations=[store.describe(configuration) for configuration in configurations],
            engine=options.engine,
            devices=devices_used(jobs),
            gpu_fault=gpu_fault,
            seconds=time.perf_counter() - started,
            startup_seconds=staffing.startup_seconds,
            dashboard=staffing.dashboard,
        )


def _checked_options(options: Options, method: AnyMethod) -> Options:
    """The options, if they can be met, with the device settled for a method that has no use for a GPU."""
    require_engine(options.engine)
    require_choice("device", options.device, DEVICES)
    if not method.uses_gpu:
        if options.device == "gpu":
            raise DeviceError(f"The method {method.name} runs on CPUs alone. Leave the device out.")
        options = replace(options, device="cpu")
    if options.device == "gpu" and not options.has_own_cluster:
        choose_device(options.device)  # a local cluster has only this machine's devices
    if options.client and (options.workers or options.scheduler or options.dashboard):
        raise InputError("With a client, leave out workers, scheduler and dashboard.")
    if options.client and options.client.asynchronous:
        raise InputError("The client is asynchronous. Give one that was made without asynchronous=True.")
    return options


def _configurations(method: AnyMethod, settings: Settings, engine: Engine) -> list[Configuration]:
    """A configuration for each combination of the settings. Raises if one cannot be computed or stored."""
    configurations = []
    for parameters in method.parameters.grid(settings):
        method.check(parameters, engine)
        configuration = Configuration(method, method.version, parameters)
        require_storable(configuration)
        configurations.append(configuration)
    return configurations


@contextmanager
def _cluster_for(data: DataSet, method: AnyMethod, options: Options, progress: Progress) -> Iterator[Workers]:
    """The workers of the user's client or scheduler, or else of a local cluster that lasts as long as this."""
    # These are late, since importing Dask takes longer than a small job does.
    from gpu_topsig.sweep.cluster import connect
    from gpu_topsig.sweep.cluster_executor import workers_of

    with ExitStack() as stack:
        client = options.client
        if client is None:
            # GUDHI keeps every core busy, and device="gpu" bars workers that only decode from helping with it.
            all_must_compute = options.engine == "gudhi" and options.device == "gpu"
            decoding = isinstance(data.inputs, FileInputs) and not all_must_compute
            cluster = connect(options.device, options.workers, options.scheduler, options.dashboard, decoding=decoding)
            client = stack.enter_context(cluster)
        title = f"topsig {method.name}"
        yield stack.enter_context(workers_of(client, options.device, title, progress, not options.has_own_cluster))


def _costs_of_computing(data: DataSet, plan: Plan, engine: Engine) -> Iterator[float]:
    """The plan is judged as a whole, since many small groups make a large job."""
    for plans in _sharing_reads(plan.groups):
        if engine == "gudhi":
            yield math.inf
        inputs = data.inputs.select(plan.positions[rows_to_compute(plans)])
        parameter_sets = [one.group.first.parameters for one in plans]
        yield from costs_of_inputs(inputs, parameter_sets, plans[0].group.first.method)


def _derive(staffing: Staffing, progress: Progress, store: Store, lease: Lease, plan: Plan) -> None:
    """Fill in whatever needs only the shared arrays that are already stored."""
    for group_plan in plan.groups:
        lagging, rows = rows_to_derive(store, group_plan)
        if len(rows) == 0:
            continue
        first = lagging.first
        workers = staffing.workers_for(costs_of_rows(store.url, first, rows, [], first.method))
        calls = ((len(block), (store.url, lease, lagging, block)) for block in split_into_blocks(rows))
        progress.begin("deriving", len(rows))
        for size, _ in workers.map(tasks.derive, calls):
            progress.advance(size)


def _sharing_reads(plans: Sequence[GroupPlan]) -> list[list[GroupPlan]]:
    """The plans that have rows to compute, gathered by the values of their reading parameters."""
    by_reading: dict[tuple[object, ...], list[GroupPlan]] = {}
    for plan in plans:
        if plan.to_compute.any():
            by_reading.setdefault(plan.group.first.reading, []).append(plan)
    return list(by_reading.values())


@dataclass
class Summary:
    """What a run did.

    Attributes
    ----------
    store : str
        The store's absolute path, or its URL.
    inputs : int
        How many inputs the run found, apart from erased ones.
    computed : int
        How many of them it read and computed. The others were up to date.
    ok : int
        How many of them have results in every configuration, from this run or an earlier one.
    skipped : int
        How many have nothing to compute from in some configuration, and have failed in none.
    failed : int
        How many could not be read or computed in some configuration. The next run tries them again.
    vanished : int
        How many of the store's inputs are absent or unreadable. They keep their results, and recognition leaves
        them out.
    new : int
        How many inputs the store gained.
    erased : int
        How many inputs the run left out, because `remove` had erased them.
    sources : dict of str to str
        The place of each of the store's sources, by the name that the label "source" has for it.
    source_change : {'none', 'first', 'added', 'moved', 'copy', 'widened'}
        What the input was to the store: a source or a part of one, its first source, a further one, a source at a
        new place, a copy of a source, or a folder that holds a source.
    shared_subjects : int
        Where a source was added or widened: how many subjects the new inputs have in common with the old.
    migrated : bool
        Whether the store was rewritten from an earlier format.
    repaired : list of str
        The store's files that were found damaged, by their paths within it.
    lost : int
        How many inputs lost a result to that damage which this run could not compute again. They are pending.
    configurations : list of str
        Each configuration that was asked for, by the settings that tell it from the others.
    engine : {'fast', 'gudhi'}
        What found the barcodes.
    devices : list of str
        The kinds of device that computed, with the busiest first. It is empty if nothing was computed.
    gpu_fault : str
        What a GPU did wrong, if one did. The CPU then computed everything.
    seconds : float
        How long the whole run took.
    startup_seconds : float
        How much of that went on starting or joining the cluster.
    dashboard : str
        The address of the cluster's dashboard. A local cluster's closes when the run ends. It is empty if the job was
        too small to need a cluster.
    problems : list of dict
        The "sequence", "status" and "reason" of up to 20 inputs that are not ok, with failures first.

    Examples
    --------
    >>> summary = ts.run("topsig-demo/walks", "topsig-demo/walks.zarr", progress=False)
    >>> summary.inputs, summary.ok, summary.computed
    (16, 16, 0)
    """

    store: str
    inputs: int
    computed: int
    ok: int
    skipped: int
    failed: int
    vanished: int
    new: int
    erased: int
    sources: dict[str, str]
    source_change: SourceChange
    shared_subjects: int
    migrated: bool
    repaired: list[str]
    lost: int
    configurations: list[str]
    engine: Engine
    devices: list[str]
    gpu_fault: str
    seconds: float
    startup_seconds: float
    dashboard: str
    problems: list[dict[str, str]] = field(repr=False)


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
