"""One sweep from start to finish."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from distributed import Client, KilledWorker, span
from distributed.comm import CommClosedError

from gpu_topsig.backend.devices import DEVICES, choose_device
from gpu_topsig.errors import RESUME, ClusterError, DeviceError, InputError, StoreError, TopsigError
from gpu_topsig.methods.base import Method
from gpu_topsig.readers.labels import gather_labels
from gpu_topsig.readers.places import as_url
from gpu_topsig.store.layout import FAILED, OK, SKIPPED, STATUSES, Configuration
from gpu_topsig.store.lease import Lease
from gpu_topsig.store.root import Store, open_for_writing
from gpu_topsig.store.table import BLOCK
from gpu_topsig.sweep import tasks
from gpu_topsig.sweep.cluster import connect
from gpu_topsig.sweep.inputs import FileInputs, Inputs, find_inputs
from gpu_topsig.sweep.plan import FamilyPlan, Plan, make_plan, rows_to_derive
from gpu_topsig.sweep.schedule import Job, Schedule
from gpu_topsig.sweep.workers import Workers


@dataclass(frozen=True)
class Options:
    """How to run. None of it changes a result, unless a parameter names one of the labels."""

    engine: str = "fast"
    device: str = "auto"
    client: Client | None = None
    workers: int | None = None
    scheduler: str | None = None
    dashboard: str | None = None
    recheck: bool = False
    pattern: str | None = None
    labels: str | None = None


class Progress:
    """Hears how a sweep goes. This one says nothing."""

    def connected(self, dashboard: str) -> None: ...

    def begin(self, activity: str, total: int) -> None: ...

    def advance(self, count: int) -> None: ...


@dataclass
class Summary:
    """What a run did. Statuses count the inputs that it found, each by its worst configuration."""

    store: str
    inputs: int
    computed: int
    ok: int
    skipped: int
    failed: int
    vanished: int
    configurations: list[str]
    engine: str
    devices: list[str]
    seconds: float
    startup_seconds: float
    dashboard: str
    problems: list[dict[str, str]] = field(repr=False)  # the first few that are not ok


def sweep(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    method: Method,
    settings: dict[str, Any],
    options: Options,
    progress: Progress,
) -> Summary:
    started = time.perf_counter()
    if not method.uses_gpu and options.device == "gpu":
        raise DeviceError(f"The method {method.name} runs on CPUs alone. Leave the device out.")
    if not method.uses_gpu and options.device == "auto":
        options = replace(options, device="cpu")
    _configurations(method, settings, options)  # a mistyped parameter should not wait for the listing
    data = find_inputs(source, method, settings)
    configurations = _configurations(method, settings | data.settings, options)
    labels = gather_labels(data.ids, data.url, options.pattern, options.labels)
    if data.labels is not None:
        labels = labels.with_ingested(data.labels)

    with ExitStack() as stack:
        store, lease = stack.enter_context(open_for_writing(as_url(destination), method))
        connecting = time.perf_counter()
        decoding = isinstance(data.inputs, FileInputs) and (options.engine, options.device) != ("gudhi", "gpu")
        local = connect(options.device, options.workers, options.scheduler, options.dashboard, decoding)
        client = options.client or stack.enter_context(local)
        stack.enter_context(_explaining_lost_cluster(client))
        workers = Workers(client, options.device)
        startup = time.perf_counter() - connecting
        progress.connected(client.dashboard_link)
        stack.enter_context(span(f"topsig {method.name}"))

        plan = make_plan(store, data, labels, configurations, partial(_check, workers, progress), options.recheck)
        _derive(workers, store, lease, plan, progress)
        devices = Counter[str]()
        for plans in _sharing_reads(method, plan.families):
            job = Job(store.url, lease, data.inputs, plan.positions, plans, options.engine, options.device)
            progress.begin("computing", len(job.rows))
            devices += Schedule(workers, job, progress.advance).run()

        counts, problems = _outcomes(store, plan)
        return Summary(
            store=store.url,
            inputs=len(data.ids),
            computed=int(np.any([family.compute for family in plan.families], axis=0).sum()),
            ok=counts[OK],
            skipped=counts[SKIPPED],
            failed=counts[FAILED],
            vanished=int((plan.positions < 0).sum()),
            configurations=[store.describe(configuration) for configuration in configurations],
            engine=options.engine,
            devices=[name for name, _ in devices.most_common()],
            seconds=time.perf_counter() - started,
            startup_seconds=startup,
            dashboard=client.dashboard_link,
            problems=problems,
        )


def _configurations(method: Method, settings: dict[str, Any], options: Options) -> list[Configuration]:
    if options.device not in DEVICES or not (options.client or options.scheduler):
        choose_device(options.device)
    if options.client and (options.workers or options.scheduler or options.dashboard):
        raise InputError("With a client, leave out workers, scheduler and dashboard.")
    grid = method.parameters.grid(settings)
    for parameters in grid:
        method.check(parameters, options.engine)
    return [Configuration(method, method.version, parameters) for parameters in grid]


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


def _sharing_reads(method: Method, plans: Sequence[FamilyPlan]) -> Iterable[list[FamilyPlan]]:
    groups: dict[tuple, list[FamilyPlan]] = {}
    for plan in plans:
        if plan.compute.any():
            reading = tuple(getattr(plan.family[0].parameters, name) for name in method.reading_parameters)
            groups.setdefault(reading, []).append(plan)
    return groups.values()


def _check(
    workers: Workers, progress: Progress, inputs: Inputs, positions: np.ndarray, stamps: np.ndarray
) -> np.ndarray:
    found = np.zeros((len(positions), 2), np.uint64)
    size = int(np.clip(-(-len(positions) // (2 * workers.threads())), 16, BLOCK))
    spans = (slice(start, start + size) for start in range(0, len(positions), size))
    progress.begin("checking", len(positions))
    for part, result in workers.map(tasks.check, ((s, (inputs.select(positions[s]), stamps[:, s])) for s in spans)):
        found[part] = result
        progress.advance(len(result))
    return found


def _derive(workers: Workers, store: Store, lease: Lease, plan: Plan, progress: Progress) -> None:
    for family_plan in plan.families:
        lagging = {c: rows & ~family_plan.compute for c, rows in rows_to_derive(store, family_plan.family).items()}
        behind = [configuration for configuration, rows in lagging.items() if rows.any()]
        if behind:
            rows = np.flatnonzero(np.any(list(lagging.values()), axis=0))
            blocks = np.split(rows, np.flatnonzero(np.diff(rows // BLOCK)) + 1)
            progress.begin("deriving", len(rows))
            for count, _ in workers.map(tasks.derive, ((len(b), (store.url, lease, behind, b)) for b in blocks)):
                progress.advance(count)


def _outcomes(store: Store, plan: Plan, listed: int = 20) -> tuple[Counter[str], list[dict[str, str]]]:
    tables = [family_plan.family[0].shared_table(store.url) for family_plan in plan.families]
    statuses = [table.read_column("status", store.rows) for table in tables]
    severity = np.array([np.select([status == name for name in STATUSES], range(4)) for status in statuses])
    worst = np.where(plan.positions >= 0, severity.max(axis=0), -1)
    if (worst == len(STATUSES) - 1).any():
        raise StoreError(f"Results are missing from {store.url}. Every worker must see the same store at that path.")
    problems = []
    for row in np.argsort(-worst, kind="stable")[: min(listed, (worst > 0).sum())].tolist():
        reason = tables[severity[:, row].argmax()].read_column("reason", slice(row, row + 1))[0]
        problems.append({"sequence": store.ids[row], "status": STATUSES[worst[row]], "reason": str(reason)})
    return Counter({name: int((worst == index).sum()) for index, name in enumerate(STATUSES)}), problems
