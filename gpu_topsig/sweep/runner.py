"""One sweep from start to finish."""

import math
import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from distributed import Client, KilledWorker, span
from distributed.comm import CommClosedError

from gpu_topsig.backend.devices import DEVICES, DeviceChoice, choose_device
from gpu_topsig.errors import RESUME, ClusterError, DeviceError, InputError, TopsigError, require_choice
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.methods.parameters import Settings
from gpu_topsig.readers.labels import FoundLabels, gather_labels
from gpu_topsig.store.layout import FAILED, OK, SKIPPED, Configuration, require_storable
from gpu_topsig.store.lease import Lease
from gpu_topsig.store.root import Store, open_for_writing
from gpu_topsig.store.table import BLOCK, split_into_blocks
from gpu_topsig.sweep import tasks
from gpu_topsig.sweep.cluster import connect
from gpu_topsig.sweep.inputs import DataSet, FileInputs, Inputs, find_inputs, unknown_hashes
from gpu_topsig.sweep.outcomes import Outcomes
from gpu_topsig.sweep.plan import GroupPlan, Plan, make_plan, rows_to_compute, rows_to_derive
from gpu_topsig.sweep.schedule import Job, Schedule
from gpu_topsig.sweep.workers import TASKS_PER_THREAD, Workers
from gpu_topsig.topology.engines import Engine, require_engine

MIN_CHECK_SIZE = 16  # fewer inputs than this are not worth a task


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
    pattern: str | None = None
    labels: str | None = None


class Progress:
    """Is told how a sweep goes. This one shows nothing, and its subclasses draw a bar."""

    def connected(self, dashboard: str) -> None:
        """The cluster is ready, and has its dashboard at this address."""

    def begin(self, activity: str, total: int) -> None:
        """An activity starts, on `total` inputs."""

    def advance(self, count: int) -> None:
        """This many more inputs are done. It is negative if their results were lost."""


@dataclass
class Summary:
    """What a run did.

    Attributes
    ----------
    store : str
        The store's absolute path, or its URL.
    inputs : int
        How many inputs the run found.
    computed : int
        How many of them it read and computed. The others were up to date.
    ok : int
        How many of them have results in every configuration, from this run or an earlier one.
    skipped : int
        How many have nothing to compute from in some configuration, and have failed in none.
    failed : int
        How many could not be read or computed in some configuration. The next run tries them again.
    vanished : int
        How many of the store's inputs the run did not find. Their results are kept.
    configurations : list of str
        Each configuration that was asked for, by the settings that tell it from the others.
    engine : {'fast', 'gudhi'}
        What found the barcodes.
    devices : list of str
        The kinds of device that computed, with the busiest first. It is empty if nothing was computed.
    seconds : float
        How long the whole run took.
    startup_seconds : float
        How much of that went on starting or joining the cluster.
    dashboard : str
        The address of the cluster's dashboard. A local cluster's closes when the run ends.
    problems : list of dict
        The "sequence", "status" and "reason" of up to 20 inputs that are not ok, with failures first.

    Examples
    --------
    >>> summary = ts.run("topsig-demo/walks", "topsig-demo/walks.zarr", workers=1, progress=False)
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
    configurations: list[str]
    engine: Engine
    devices: list[str]
    seconds: float
    startup_seconds: float
    dashboard: str
    problems: list[dict[str, str]] = field(repr=False)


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
    labels = _labels_of(data, options)

    with ExitStack() as stack:
        store, lease = stack.enter_context(open_for_writing(destination, method))
        connecting = time.perf_counter()
        workers = stack.enter_context(_workers_for(data, options))
        startup_seconds = time.perf_counter() - connecting
        progress.connected(workers.client.dashboard_link)
        stack.enter_context(span(f"topsig {method.name}"))

        check = partial(_check, workers, progress)
        plan = make_plan(store, data, labels, configurations, check, recheck=options.recheck)
        _derive(workers, progress, store, lease, plan)
        rows_by_device = Counter[str]()
        for plans in _sharing_reads(method, plan.groups):
            job = Job(
                store.url, lease, data.inputs, plan.positions, plans, engine=options.engine, device=options.device
            )
            progress.begin("computing", len(job.rows))
            rows_by_device += Schedule(workers, job, progress.advance).run()

        outcomes = Outcomes(store, plan)
        return Summary(
            store=store.url,
            inputs=len(data.ids),
            computed=len(rows_to_compute(plan.groups)),
            ok=outcomes.count(OK),
            skipped=outcomes.count(SKIPPED),
            failed=outcomes.count(FAILED),
            problems=outcomes.problems(),
            vanished=int(np.count_nonzero(~plan.present)),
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


def _labels_of(data: DataSet, options: Options) -> FoundLabels:
    labels = gather_labels(data.ids, data.url, options.pattern, options.labels)
    return labels if data.labels is None else labels.with_ingested(data.labels)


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


def _check(
    workers: Workers, progress: Progress, inputs: Inputs, positions: np.ndarray, stored_listings: np.ndarray
) -> np.ndarray:
    """Run `tasks.check` for the inputs at these positions, shared out among the workers."""
    fair_share = math.ceil(len(positions) / (TASKS_PER_THREAD * workers.threads()))
    size = int(np.clip(fair_share, MIN_CHECK_SIZE, BLOCK))
    parts = (slice(start, start + size) for start in range(0, len(positions), size))
    calls = ((part, (inputs.select(positions[part]), stored_listings[:, part])) for part in parts)

    hashes = unknown_hashes(len(positions))
    progress.begin("checking", len(positions))
    for part, found in workers.map(tasks.check, calls):
        hashes[part] = found
        progress.advance(len(found))
    return hashes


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


def _sharing_reads(method: AnyMethod, plans: Sequence[GroupPlan]) -> list[list[GroupPlan]]:
    """The plans that have rows to compute, gathered by the values of their reading parameters."""
    by_reading: dict[tuple[object, ...], list[GroupPlan]] = {}
    for plan in plans:
        if plan.to_compute.any():
            parameters = plan.group.first.parameters
            reading = tuple(getattr(parameters, name) for name in method.reading_parameters)
            by_reading.setdefault(reading, []).append(plan)
    return list(by_reading.values())
