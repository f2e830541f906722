"""Calls a method on one batch of inputs, and turns what it returns into rows for the store."""

from __future__ import annotations

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import xxhash

from gpu_topsig.backend.devices import CPU, Device, DeviceChoice, choose_device, why_no_gpu
from gpu_topsig.backend.trust import guarded, prove, prove_again, require_agreement
from gpu_topsig.columns import Column, Columns, Ragged, dense, join, take, total_bytes
from gpu_topsig.errors import GpuFaultError, GpuMemoryError, InputError
from gpu_topsig.methods.base import LABEL_VALUES, Computed, Context, Variable
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.readers.labels import Labels
from gpu_topsig.store.files import Lease
from gpu_topsig.store.layout import CONTENT_HASH, FAILED, LISTING_HASH, OK, SKIPPED, Configuration, SharedGroup
from gpu_topsig.store.table import blank
from gpu_topsig.sweep.inputs import Inputs, Loaded, status_and_reason, unknown_hashes
from gpu_topsig.topology.engines import Engine

if TYPE_CHECKING:
    from distributed import Worker


@dataclass
class Request:
    """Which inputs of a batch to compute for one group of configurations."""

    group: SharedGroup
    wanted: np.ndarray  # a boolean for each input
    label_values: np.ndarray  # for each input, its value of the label that results depend on


@dataclass
class BatchResult:
    """One group's results, ready to be written. Each set of columns ends with "status", which is written last."""

    group: SharedGroup
    rows: np.ndarray  # of the store
    shared: Columns
    derived: list[Columns]  # for each of the group's configurations
    device: str = ""

    @property
    def status(self) -> np.ndarray:
        """Each row's status."""
        return dense(self.shared["status"])

    def __sizeof__(self) -> int:
        """Dask uses this to manage its workers' memory."""
        return sum(total_bytes(columns) for columns in (self.shared, *self.derived))


def label_values(configuration: Configuration, labels: Sequence[Labels]) -> np.ndarray:
    """Each input's value of the label that results depend on. It is empty where there is none."""
    name = configuration.label_used
    if not name:
        return np.full(len(labels), "", object)
    return np.array([of_input.get(name, "") for of_input in labels], object)


def label_hashes(values: np.ndarray) -> np.ndarray:
    """A hash of each value of a label, or zero for an empty one."""
    hashes = {value: xxhash.xxh3_64_intdigest(value.encode()) for value in set(values)}
    hashes[""] = 0
    return np.array([hashes[value] for value in values], np.uint64)


def compute_all(loaded: Loaded, group: SharedGroup, labels: Sequence[Labels], context: Context) -> BatchResult:
    """The results for every loaded input, given each one's labels, in rows that are numbered from zero."""
    request = Request(group, wanted=np.ones(len(labels), bool), label_values=label_values(group.first, labels))
    return compute_batch(loaded, np.arange(len(labels)), request, context)


def compute_batch(loaded: Loaded, rows: np.ndarray, request: Request, context: Context) -> BatchResult:
    """The results for the wanted inputs of a batch, whose inputs belong in these `rows` of the store."""
    attempt = _compute_around_failures(loaded, request, context)
    wanted = request.wanted
    has_result = attempt.has_result[wanted]
    status = attempt.status[wanted]
    fingerprints = np.column_stack([loaded.hashes, label_hashes(request.label_values)])

    shared = _with_blanks([part.shared for part in attempt.parts], has_result, request.group.first.shared_variables)
    shared |= {"reason": attempt.reason[wanted], "fingerprint": fingerprints[wanted], "status": status}
    derived = []
    for index, configuration in enumerate(request.group.configurations):
        parts = [part.derived[index] for part in attempt.parts]
        derived.append(_with_blanks(parts, has_result, configuration.derived_variables) | {"status": status})
    return BatchResult(request.group, rows[wanted], shared, derived, device=context.device.name)


def derive_batch(shared: Columns, status: np.ndarray, group: SharedGroup) -> list[Columns]:
    """Each configuration's columns for rows of this `status`, from the `shared` arrays of those that are `ok`."""
    has_result = status == OK
    parts = []
    if has_result.any():
        returned = group.first.method.derive(shared, group.parameter_sets)
        parts.append(_derived_as_declared(returned, group, rows=int(has_result.sum())))
    derived = []
    for index, configuration in enumerate(group.configurations):
        columns = _with_blanks([part[index] for part in parts], has_result, configuration.derived_variables)
        derived.append(columns | {"status": status})
    return derived


def merge_results(results: Sequence[BatchResult]) -> BatchResult:
    """Several results of one group as one, with its rows in ascending order."""
    results = sorted(results, key=lambda result: result.rows[0])  # most often all the sorting that is needed
    rows = np.concatenate([result.rows for result in results])
    ascending = slice(None) if (np.diff(rows) > 0).all() else np.argsort(rows)  # a slice copies nothing
    shared = take(join([result.shared for result in results]), ascending)
    by_configuration = zip(*(result.derived for result in results), strict=True)
    derived = [take(join(parts), ascending) for parts in by_configuration]
    return BatchResult(results[0].group, rows[ascending], shared, derived)


@dataclass
class _Attempt:
    """How each input of a batch fared. `parts` holds the results, in the order of the inputs that have them."""

    status: np.ndarray
    reason: np.ndarray
    has_result: np.ndarray
    parts: list[Computed]


def _compute_around_failures(loaded: Loaded, request: Request, context: Context) -> _Attempt:
    """Compute the wanted inputs together. If that raises, halve them until the input at fault is alone."""
    was_read = loaded.status == OK
    attempt = _Attempt(loaded.status.copy(), loaded.reason.copy(), has_result=np.zeros_like(was_read), parts=[])
    row_in_columns = np.cumsum(was_read) - 1
    to_compute = np.flatnonzero(was_read & request.wanted)
    stack = [to_compute] if len(to_compute) else []
    while stack:
        inputs = stack.pop()
        columns = take(loaded.columns, row_in_columns[inputs])
        try:
            computed = _call_compute(columns, request.label_values[inputs], request.group, context)
        except GpuFaultError:
            raise
        except Exception as error:  # no one input may stop a sweep
            if len(inputs) == 1:
                attempt.status[inputs], attempt.reason[inputs] = status_and_reason(error)
            else:
                first_half, second_half = np.array_split(inputs, 2)
                stack += [second_half, first_half]
            continue
        attempt.parts.append(computed)
        attempt.has_result[inputs] = True
        for row, reason in computed.skipped.items():
            attempt.status[inputs[row]] = SKIPPED
            attempt.reason[inputs[row]] = reason
    return attempt


def _call_compute(columns: Columns, values: np.ndarray, group: SharedGroup, context: Context) -> Computed:
    """What the method computes from these columns and these values of its label, held to what it declares."""
    method = group.first.method
    if group.first.label_used:
        columns[LABEL_VALUES] = values

    def compute(device: Device) -> Computed:
        with device.own_queue():
            return method.compute(columns, group.parameter_sets, replace(context, device=device))

    computed = guarded(compute, context.device)
    if not isinstance(computed, Computed):
        raise InputError(f"{method.name} returned a {type(computed).__name__} from compute, not a Computed.")
    shared = _as_declared(
        group.first.as_stored(computed.shared), group.first.shared_variables, len(values), method.name
    )
    return Computed(shared, _derived_as_declared(computed.derived, group, len(values)), computed.skipped)


def _derived_as_declared(derived: Sequence[Columns], group: SharedGroup, rows: int) -> list[Columns]:
    """The derived arrays of each configuration. A method that has none may give an empty list."""
    configurations = group.configurations
    name = group.first.method.name
    derived = derived or [{} for _ in configurations]
    if len(derived) != len(configurations):
        raise InputError(f"{name} returned derived arrays for {len(derived)} of {len(configurations)} configurations.")
    return [
        _as_declared(configuration.as_stored(columns), configuration.derived_variables, rows, name)
        for columns, configuration in zip(derived, configurations, strict=True)
    ]


def _as_declared(columns: Columns, variables: Mapping[str, Variable], rows: int, method_name: str) -> Columns:
    """The columns in the types that a store gives back. Raises if their names or shapes are not the declared ones."""
    if columns.keys() != variables.keys():
        raise InputError(f"{method_name} returned the arrays {list(columns)}, but declares {list(variables)}.")
    for name, column in columns.items():
        returned = _form_of(column)
        declared = _declared_form(variables[name], rows)
        if returned != declared:
            raise InputError(f"{method_name} returned {name!r} as {returned}, but declares {declared}.")
    return {name: _cast(column, variables[name]) for name, column in columns.items()}


def _form_of(column: object) -> str:
    if isinstance(column, Ragged):
        return _ragged_form(len(column), column.values.shape[1:])
    if isinstance(column, np.ndarray):
        return _dense_form(column.shape)
    return f"a {type(column).__name__}"


def _declared_form(variable: Variable, rows: int) -> str:
    if variable.ragged:
        return _ragged_form(rows, variable.shape)
    return _dense_form((rows, *variable.shape))


def _dense_form(shape: tuple[int, ...]) -> str:
    return f"an array of shape {tuple(map(int, shape))}"


def _ragged_form(rows: int, item_shape: tuple[int, ...]) -> str:
    return f"a Ragged of {rows} rows with items of shape {tuple(map(int, item_shape))}"


def _cast(column: Column, variable: Variable) -> Column:
    dtype = object if variable.dtype is str else variable.dtype
    if isinstance(column, Ragged):
        return Ragged(column.values.astype(dtype, copy=False), column.offsets)
    return column.astype(dtype, copy=False)


def _with_blanks(parts: list[Columns], has_result: np.ndarray, variables: Mapping[str, Variable]) -> Columns:
    """The rows of `parts` in turn wherever `has_result` is true, and blank rows elsewhere."""
    if parts and has_result.all():
        return join(parts)
    blank_row = {name: blank(variable, 1) for name, variable in variables.items()}
    results = int(has_result.sum())
    source = np.full(len(has_result), results)  # the blank row is put after the results
    source[has_result] = np.arange(results)
    return take(join([*parts, blank_row]), source)


def check(inputs: Inputs, stored_listings: np.ndarray) -> np.ndarray:
    """Each input's listing hash, content hash and identity hash, as three columns.

    `stored_listings` has the shape (group, input). Where every group has the listing hash that is found, the
    contents are not read, and their hashes are left at zero.
    """
    hashes = unknown_hashes(stored_listings.shape[1])
    with stage("list"):
        hashes[:, LISTING_HASH] = inputs.listing_hashes()
    listing_differs = (stored_listings != hashes[:, LISTING_HASH]).any(axis=0)
    doubtful = np.flatnonzero(listing_differs)
    with stage("hash"):
        hashes[doubtful, CONTENT_HASH:] = inputs.select(doubtful).content_hashes()
    return hashes


def try_reading(inputs: Inputs, readings: Sequence[Parameters]) -> tuple[np.ndarray, np.ndarray]:
    """Each input's status and reason, had it been read now. It is `ok` if any of these parameters can read it."""
    first, *others = (read(inputs, parameters) for parameters in readings)
    for other in others:
        first.status[other.status == OK] = OK
    return first.status, first.reason


def read(inputs: Inputs, parameters: Parameters) -> Loaded:
    """Load a batch of inputs."""
    with stage("decode"):
        return inputs.load(parameters)


def compute(
    loaded: Loaded, rows: np.ndarray, requests: Sequence[Request], engine: Engine, device: DeviceChoice
) -> list[BatchResult]:
    """Compute a loaded batch, which belongs in these `rows` of the store, for each group that requests it."""
    if device == "gpu" and why_no_gpu():  # it had one when it was chosen
        raise GpuFaultError(why_no_gpu())
    try:
        results = _compute_checked(loaded, rows, requests, Context(engine, choose_device(device), stage))
    except GpuMemoryError:
        prove_again()  # a faulty kernel may ask for any amount of memory
        if device == "gpu":
            raise
        warn_client("A GPU has too little free memory for some inputs. The CPU computes their batches instead.")
        results = _compute_checked(loaded, rows, requests, Context(engine, CPU, stage))
    failed_rows = np.concatenate([result.rows[result.status == FAILED] for result in results])
    count_sequences(done=len(rows), failed=len(np.unique(failed_rows)))
    return results


def _compute_checked(
    loaded: Loaded, rows: np.ndarray, requests: Sequence[Request], context: Context
) -> list[BatchResult]:
    prove(context.device, requests[0].group.first.method.self_checks())
    results = [compute_batch(loaded, rows, request, context) for request in requests]
    for result, request in zip(results, requests, strict=True):
        audit(result, loaded, rows, request, context)
    return results


def write(url: str, lease: Lease, *batches: Sequence[BatchResult]) -> list[str]:
    """Store batches of one block, each status after its data. Returns the name of the device that computed each."""
    by_group: defaultdict[str, list[BatchResult]] = defaultdict(list)
    for result in chain.from_iterable(batches):
        by_group[result.group.name].append(result)

    with stage("store"):
        for result in map(merge_results, by_group.values()):
            result.group.table(url).write(result.rows, result.shared, lease)
            for table, columns in zip(result.group.derived_tables(url), result.derived, strict=True):
                table.write(result.rows, columns, lease)
    return [results[0].device for results in batches]


def derive(url: str, lease: Lease, group: SharedGroup, rows: np.ndarray) -> None:
    """Fill in these rows of the group's configurations, from the shared arrays that are already stored."""
    table = group.table(url)
    status = table.read_dense("status", rows).astype(object)
    shared = table.read(group.first.method.barcode_arrays or group.first.shared_variables, rows[status == OK])
    with stage("vectors"):
        derived = derive_batch(shared, status, group)
    for configuration, columns in zip(group.configurations, derived, strict=True):
        configuration.table(url).write(rows, columns, lease)


RESULTS_PER_AUDIT = 500

_results_given = Counter[str]()  # by this process's GPU, for each group of configurations
_counting = threading.Lock()


def audit(result: BatchResult, loaded: Loaded, rows: np.ndarray, request: Request, context: Context) -> None:
    """Raise `GpuFaultError` unless the CPU agrees with a sample of what `compute_batch` gave for these arguments.

    Every input that the GPU skipped is in the sample, since a fault may make a figure look empty. A card that has
    gone wrong shows it in the last result, so that one is taken first. If none is due, the self-checks stand in.
    """
    if context.device.kind == "cpu":
        return
    was_read = loaded.status[request.wanted] == OK
    chosen = was_read & (result.status == SKIPPED)
    ok = np.flatnonzero(result.status == OK)
    due = _audits_due(request.group.name, len(ok))
    chosen[np.append(ok[-1:], np.random.default_rng().permutation(ok[:-1]))[:due]] = True
    if not due:
        prove_again()
    if not chosen.any():
        return
    sample = replace(request, wanted=np.isin(rows, result.rows[chosen]))
    expected = compute_batch(loaded, rows, sample, replace(context, device=CPU))
    for found, of_cpu in zip([result.shared, *result.derived], [expected.shared, *expected.derived], strict=True):
        require_agreement(take(found, chosen), of_cpu, context.device, occasion="for some inputs")


def _audits_due(group: str, new_results: int) -> int:
    with _counting:
        before = _results_given[group]
        _results_given[group] += new_results
    return audits_among(before + new_results) - audits_among(before)


def audits_among(results: int) -> int:
    """A fixed share, and one more each time that their number doubles, which finds most faults at the start.

    >>> [audits_among(results) for results in (1, 10, 1000, 100_000)]
    [1, 4, 12, 217]
    """
    return results // RESULTS_PER_AUDIT + results.bit_length()


RATE_SECONDS = 10  # the rate is an average over this long
EXTENSION = "topsig"  # where a worker keeps its counts

_counts: ContextVar[Counts | None] = ContextVar("counts", default=None)  # None in a sweep that has no cluster


class Counts:
    """One worker's counts for the current sweep. They are columns on the dashboard's Workers page."""

    def __init__(self, sweep_id: str) -> None:
        self.sweep_id = sweep_id
        self.started = time.monotonic()
        self.done = 0
        self.failed = 0
        self.recent: deque[tuple[float, int]] = deque(maxlen=1000)  # when each batch ended, and its size

    def add(self, done: int, failed: int) -> None:
        """Count a batch that has just ended."""
        self.done += done
        self.failed += failed
        self.recent.append((time.monotonic(), done))

    def rate(self) -> float:
        """Sequences a second, of late."""
        now = time.monotonic()
        since = max(self.started, now - RATE_SECONDS)
        batches = tuple(self.recent)  # a copy, as a task's thread may add to it
        done = sum(size for ended, size in batches if ended > since)
        return round(done / max(now - since, 1), 1)


def start_counting(worker: Worker, sweep_id: str) -> None:
    """Give a worker counts that start from zero, unless it has this sweep's already."""
    current = worker.extensions.get(EXTENSION)
    if current is not None and current.sweep_id == sweep_id:
        return
    counts = Counts(sweep_id)
    worker.extensions[EXTENSION] = counts
    worker.metrics["sequences done"] = lambda _: counts.done
    worker.metrics["sequences failed"] = lambda _: counts.failed
    worker.metrics["sequences per second"] = lambda _: counts.rate()


@contextmanager
def watched_on(worker: Worker) -> Iterator[None]:
    """Meanwhile, what this thread counts and times goes to the worker's part of the dashboard."""
    token = _counts.set(worker.extensions[EXTENSION])
    try:
        yield
    finally:
        _counts.reset(token)


def count_sequences(done: int, failed: int) -> None:
    """Add to the counts of the worker that runs this task, if one does."""
    counts = _counts.get()
    if counts:
        counts.add(done, failed)


def warn_client(message: str) -> None:
    """Warn the user from a task. A worker's own warnings go to its log, which the user may never see."""
    from distributed import warn

    warn(message)


def stage(name: str) -> AbstractContextManager[object]:
    """Time a part of a worker's task for the dashboard's fine performance metrics."""
    if not _counts.get():
        return nullcontext()
    from distributed.metrics import context_meter

    return context_meter.meter(name)
