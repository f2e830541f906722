"""One sweep from start to finish, and its summary."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np

from gpu_topsig.backend.devices import DEVICES, DeviceChoice, choose_device
from gpu_topsig.backend.kernels import on_compiling
from gpu_topsig.errors import RESUME, DeviceError, InputError, StoreError, require_choice, warn
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.methods.parameters import Settings
from gpu_topsig.methods.sequences import REASONS, MostlyOne
from gpu_topsig.readers.paths import is_url
from gpu_topsig.store.files import DamageError, Lease
from gpu_topsig.store.layout import FAILED, OK, PENDING, SKIPPED, STATUSES, Configuration, require_storable
from gpu_topsig.store.repair import damaged_files
from gpu_topsig.store.root import Store
from gpu_topsig.store.table import Table, split_into_blocks
from gpu_topsig.store.writing import make_whole, open_for_writing
from gpu_topsig.sweep import tasks
from gpu_topsig.sweep.executors import Executor, Executors, Progress
from gpu_topsig.sweep.inputs import DataSet, FileInputs, IngestedInputs, find_inputs
from gpu_topsig.sweep.plan import NOT_FOUND, GroupPlan, Inspector, Plan, make_plan, rows_to_compute, rows_to_derive
from gpu_topsig.sweep.register import Registration, RegistrationOptions, SourceChange
from gpu_topsig.sweep.revisit import renew_marks
from gpu_topsig.sweep.schedule import Job, compute_jobs, devices_used
from gpu_topsig.topology.engines import Engine, require_engine

if TYPE_CHECKING:
    from distributed import Client

MAX_PROBLEMS = 20  # that a summary lists


@dataclass(frozen=True)
class Options:
    """How to run, as `gpu_topsig.run` describes. None of it changes a result, unless a parameter names a label."""

    engine: Engine = "fast"
    device: DeviceChoice = "auto"
    client: Client | None = None
    workers: int | None = None
    scheduler: str | None = None
    dashboard: str | None = None
    registration: RegistrationOptions = field(default_factory=RegistrationOptions)

    @property
    def has_own_cluster(self) -> bool:
        """Whether the user has a cluster running, which may be on other machines."""
        return bool(self.client or self.scheduler)

    @property
    def asks_for_cluster(self) -> bool:
        """Whether to use a cluster however small the job is."""
        return self.has_own_cluster or self.device == "gpu" or self.workers is not None or self.dashboard is not None


def sweep(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    method: AnyMethod,
    settings: Settings,
    options: Options,
    progress: Progress,
) -> Summary:
    """Bring the store at `destination` up to date with the inputs at `source`, for each combination of `settings`.

    It raises `DamageError` if the store proves damaged meanwhile. Another sweep begins by mending that.
    """
    started = time.perf_counter()
    options = _checked_options(options, method)
    _configurations(method, settings, options.engine)  # a mistyped parameter should not wait for the listing
    data = find_inputs(source, method, settings)
    configurations = _configurations(method, settings | data.settings, options.engine)
    if data.outdated:
        warn(
            f"An earlier release ingested {data.url}, and may have read its inputs differently, as by leaving a long "
            "recording unsplit. If you still have the files, ingest them again and repeat this run."
        )

    with (
        on_compiling(progress.compiling),
        open_for_writing(destination, method) as (store, lease),
        ExitStack() as stack,
    ):
        migrated = store.needs_migration
        repairs = make_whole(store, lease)
        if migrated:
            renew_marks(store)
        executors = Executors(method, stack, partial(_open_cluster, data, method, options, progress))
        if options.asks_for_cluster:
            executors.start_cluster()

        inspector = Inspector(data, executors, progress)
        registration = Registration(store, inspector, options.registration)
        registration.write(lease, configurations)
        recheck = options.registration.recheck
        plan = make_plan(store, inspector, registration.positions, registration.labels, configurations, recheck=recheck)
        registration.mark_vanished(unreadable=list(plan.unreadable))

        rows = rows_to_compute(plan.groups)
        unfinished = [group_plan for group_plan in plan.groups if group_plan.to_compute.any()]
        if unfinished and options.engine == "gudhi":
            executors.start_cluster()
        executors.choose(data.inputs.select(plan.positions[rows]), passes=len(unfinished))
        _derive(store, lease, plan, executors, progress)
        executor = executors.current
        jobs = [
            Job(store.url, lease, data.inputs, plan.positions, plans, options.engine, executor.device)
            for plans in _sharing_reads(unfinished)
        ]
        gpu_fault = compute_jobs(executor, jobs, progress, on_this_machine=not options.has_own_cluster)

        if is_url(store.url):
            _require_all_kept(store, plan)
        counts, problems = _outcomes(store, plan)
        return Summary(
            store=store.url,
            inputs=len(data.ids) - registration.erased,
            computed=len(rows),
            ok=counts[OK],
            skipped=counts[SKIPPED],
            failed=counts[FAILED],
            problems=problems,
            vanished=int(store.vanished().sum()),
            new=len(registration.new_ids),
            erased=registration.erased,
            sources={source.name: source.url for source in store.sources},
            source_change=registration.matching.change,
            shared_subjects=registration.shared_subjects(),
            migrated=migrated,
            repaired=repairs.files,
            lost=repairs.rows_still_pending(),
            configurations=[store.describe(configuration) for configuration in configurations],
            engine=options.engine,
            devices=devices_used(jobs),
            gpu_fault=gpu_fault,
            seconds=time.perf_counter() - started,
            startup_seconds=executors.startup_seconds,
            dashboard=executor.dashboard,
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
def _open_cluster(data: DataSet, method: AnyMethod, options: Options, progress: Progress) -> Iterator[Executor]:
    """The workers of the user's client or scheduler, or else of a local cluster that lasts as long as this."""
    # These are late, since importing Dask takes longer than a small job does.
    from gpu_topsig.sweep.cluster import connect
    from gpu_topsig.sweep.cluster_executor import executor_on

    with ExitStack() as stack:
        client = options.client
        if client is None:
            # GUDHI keeps every core busy, and device="gpu" bars workers that only decode from helping with it.
            all_must_compute = options.engine == "gudhi" and options.device == "gpu"
            decoding = isinstance(data.inputs, FileInputs) and not all_must_compute
            cluster = connect(options.device, options.workers, options.scheduler, options.dashboard, decoding=decoding)
            client = stack.enter_context(cluster)
        title = f"topsig {method.name}"
        yield stack.enter_context(executor_on(client, options.device, title, progress, not options.has_own_cluster))


def _derive(store: Store, lease: Lease, plan: Plan, executors: Executors, progress: Progress) -> None:
    """Fill in whatever needs only the shared arrays that are already stored."""
    for group_plan in plan.groups:
        lagging, rows = rows_to_derive(store, group_plan)
        if len(rows) == 0:
            continue
        executor = executors.choose(IngestedInputs(store.url, lagging.first, rows))
        calls = ((len(block), (store.url, lease, lagging, block)) for block in split_into_blocks(rows))
        progress.begin("deriving", len(rows))
        for size, _ in executor.map(tasks.derive, calls):
            progress.advance(size)


def _sharing_reads(plans: Sequence[GroupPlan]) -> list[list[GroupPlan]]:
    """The plans, gathered by the values of their reading parameters."""
    by_reading: dict[tuple[object, ...], list[GroupPlan]] = {}
    for plan in plans:
        by_reading.setdefault(plan.group.first.loading, []).append(plan)
    return list(by_reading.values())


def _require_all_kept(store: Store, plan: Plan) -> None:
    """A server that restarts may forget files that it had accepted, so a finished sweep reads them back."""
    kept = Store(store.url, store.method)
    is_whole = kept.attributes == store.attributes and not damaged_files(kept)
    if not is_whole or any(
        (table.read_dense("status", kept.rows)[group_plan.to_compute] == PENDING).any()
        for group_plan in plan.groups
        for table in group_plan.group.tables(kept.url)
    ):
        raise DamageError(f"The server of {store.url} has lost some of what was written to it. {RESUME}")


def _outcomes(store: Store, plan: Plan) -> tuple[dict[str, int], list[dict[str, str]]]:
    """How many inputs have each status as their worst among the groups, and a few problems, with failures first."""
    tables = [group_plan.group.table(store.url) for group_plan in plan.groups]
    statuses = np.array([table.read_dense("status", store.rows) for table in tables])
    severities = np.select([statuses == status for status in STATUSES], range(len(STATUSES)))
    worst = np.where(plan.positions != NOT_FOUND, severities.max(axis=0), NOT_FOUND)
    for row, problem in plan.unreadable.items():
        worst[row] = STATUSES.index(problem.status)
    counts = {status: int(np.count_nonzero(worst == severity)) for severity, status in enumerate(STATUSES)}
    if counts[PENDING]:
        raise StoreError(f"Results are missing from {store.url}. Every worker must see the same store at that path.")

    problems = []
    not_ok = np.flatnonzero(worst > STATUSES.index(OK))
    for row in not_ok[np.argsort(-worst[not_ok], kind="stable")][:MAX_PROBLEMS].tolist():
        if row in plan.unreadable:
            reason = f"{plan.unreadable[row].reason} Its earlier result is kept, as vanished."
        else:
            (reason,) = tables[severities[:, row].argmax()].read_dense("reason", slice(row, row + 1))
        problems.append({"sequence": store.ids[row], "status": STATUSES[worst[row]], "reason": str(reason)})
    refused = chain.from_iterable(_refused_sequences(store, table, worst == STATUSES.index(OK)) for table in tables)
    for id, reason in islice(dict(refused).items(), MAX_PROBLEMS - len(problems)):
        problems.append({"sequence": id, "status": SKIPPED, "reason": reason})
    return counts, problems


def _refused_sequences(store: Store, table: Table, is_ok: np.ndarray) -> list[tuple[str, str]]:
    """The id and the reason of each sequence that has no result, though others of its input do."""
    if REASONS not in table.variables:
        return []
    sequences = MostlyOne.of({REASONS: np.where(is_ok, table.read_dense(REASONS, store.rows), "")})
    ids = [] if sequences.usable.all() else sequences.ids(store.ids)
    return [(ids[row], sequences.reasons[row]) for row in np.flatnonzero(~sequences.usable)]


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
        The "sequence", "status" and "reason" of up to 20 inputs that are not ok, with failures first. Passes that were
        skipped come last, though their inputs are ok.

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
