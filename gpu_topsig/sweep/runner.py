"""One sweep from start to finish."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from distributed import Client, KilledWorker, span
from distributed.comm import CommClosedError

from gpu_topsig.backend.devices import DEVICES, DeviceChoice, choose_device
from gpu_topsig.errors import RESUME, ClusterError, DeviceError, InputError, TopsigError, require_choice
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.methods.parameters import Settings
from gpu_topsig.store.layout import FAILED, OK, SKIPPED, Configuration, require_storable
from gpu_topsig.store.lease import Lease
from gpu_topsig.store.root import Store
from gpu_topsig.store.table import split_into_blocks
from gpu_topsig.store.writing import make_whole, open_for_writing
from gpu_topsig.sweep import tasks
from gpu_topsig.sweep.cluster import connect
from gpu_topsig.sweep.enrolment import Enrolment, EnrolmentOptions
from gpu_topsig.sweep.inputs import DataSet, FileInputs, find_inputs
from gpu_topsig.sweep.inspection import Inspector
from gpu_topsig.sweep.outcomes import Outcomes
from gpu_topsig.sweep.plan import GroupPlan, Plan, make_plan, rows_to_compute, rows_to_derive
from gpu_topsig.sweep.reporting import Progress, Summary
from gpu_topsig.sweep.schedule import Job, Schedule
from gpu_topsig.sweep.workers import Workers
from gpu_topsig.topology.engines import Engine, require_engine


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
        store, lease = stack.enter_context(open_for_writing(destination, method))
        migrated = store.is_of_format_1
        repairs = make_whole(store, lease)
        connecting = time.perf_counter()
        workers = stack.enter_context(_workers_for(data, options))
        startup_seconds = time.perf_counter() - connecting
        progress.connected(workers.client.dashboard_link)
        stack.enter_context(span(f"topsig {method.name}"))

        inspector = Inspector(workers, progress, data)
        enrolment = Enrolment(store, data, inspector, options.enrolment)
        plan = make_plan(store, lease, enrolment, configurations, inspector, recheck=options.recheck)
        _derive(workers, progress, store, lease, plan)
        rows_by_device = Counter[str]()
        for plans in _sharing_reads(plan.groups):
            job = Job(
                store.url, lease, data.inputs, plan.positions, plans, engine=options.engine, device=options.device
            )
            progress.begin("computing", len(job.rows))
            rows_by_device += Schedule(workers, job, progress.advance).run()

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
            devices=[name for name, _ in rows_by_device.most_common()],
            seconds=time.perf_counter() - started,
            startup_seconds=startup_seconds,
            dashboard=workers.client.dashboard_link,
        )


def _checked_options(options: Options, method: AnyMethod) -> Options:
    """The options, if they can be met, with the device settled for a method that has no use for a GPU."""
    require_engine(options.engine)
    require_choice("device", options.device, DEVICES)
    if not method.uses_gpu:
        if options.device == "gpu":
            raise DeviceError(f"The method {method.name} runs on CPUs alone. Leave the device out.")
        options = replace(options, device="cpu")
    if not options.client and not options.scheduler:
        choose_device(options.device)  # a local cluster has only this machine's devices
    if options.client and (options.workers or options.scheduler or options.dashboard):
        raise InputError("With a client, leave out workers, scheduler and dashboard.")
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
def _workers_for(data: DataSet, options: Options) -> Iterator[Workers]:
    """The workers of the user's client or scheduler, or else of a local cluster that lasts as long as this."""
    with ExitStack() as stack:
        client = options.client
        if client is None:
            # GUDHI keeps every core busy, and device="gpu" bars workers that only decode from helping with it.
            all_must_compute = options.engine == "gudhi" and options.device == "gpu"
            decoding = isinstance(data.inputs, FileInputs) and not all_must_compute
            cluster = connect(options.device, options.workers, options.scheduler, options.dashboard, decoding=decoding)
            client = stack.enter_context(cluster)
        stack.enter_context(_explaining_lost_cluster(client))
        yield Workers(client, options.device)


@contextmanager
def _explaining_lost_cluster(client: Client) -> Iterator[None]:
    try:
        yield
    except (CancelledError, CommClosedError, KilledWorker) as error:
        raise ClusterError(f"The cluster was lost ({type(error).__name__}). {RESUME}") from error
    except Exception as error:
        if client.status != "running" and not isinstance(error, TopsigError):
            raise ClusterError(f"The scheduler was lost. {RESUME}") from error
        raise


def _derive(workers: Workers, progress: Progress, store: Store, lease: Lease, plan: Plan) -> None:
    """Fill in whatever needs only the shared arrays that are already stored."""
    for group_plan in plan.groups:
        lagging, rows = rows_to_derive(store, group_plan)
        if len(rows) == 0:
            continue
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
