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

from gpu_topsig.backend.devices import DEVICES, DeviceChoice, choose_device
from gpu_topsig.backend.kernels import on_compiling
from gpu_topsig.errors import DeviceError, InputError, require_choice
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.methods.parameters import Settings
from gpu_topsig.store.layout import FAILED, OK, SKIPPED, Configuration, require_storable
from gpu_topsig.store.lease import Lease
from gpu_topsig.store.root import Store
from gpu_topsig.store.table import split_into_blocks
from gpu_topsig.store.writing import make_whole, open_for_writing
from gpu_topsig.sweep import tasks
from gpu_topsig.sweep.computing import compute_jobs, devices_used
from gpu_topsig.sweep.costs import costs_of_inputs, costs_of_rows
from gpu_topsig.sweep.enrolment import Enrolment, EnrolmentOptions
from gpu_topsig.sweep.inputs import DataSet, FileInputs, find_inputs
from gpu_topsig.sweep.inspection import Inspector
from gpu_topsig.sweep.lost_writes import repeated_after_damage
from gpu_topsig.sweep.outcomes import Outcomes
from gpu_topsig.sweep.plan import GroupPlan, Plan, make_plan, rows_to_compute, rows_to_derive
from gpu_topsig.sweep.reporting import Progress, Summary
from gpu_topsig.sweep.revisiting import renew_marks
from gpu_topsig.sweep.schedule import Job
from gpu_topsig.sweep.staffing import Staffing
from gpu_topsig.sweep.workers import Workers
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
    from gpu_topsig.sweep.cluster_workers import workers_of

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
