"""The tasks of a sweep: a batch is `read`, `compute` calls the method on it, and `write` stores the results.

Their names are the ones on Dask's dashboard, and any of them may run twice.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import xxhash

from gpu_topsig.backend.devices import CPU, Device, DeviceChoice, choose_device, why_no_gpu
from gpu_topsig.backend.trust import guarded, prove, prove_again, require_agreement
from gpu_topsig.columns import Columns, Ragged, dense, join, take, total_bytes
from gpu_topsig.errors import GpuFaultError, GpuMemoryError, InputError
from gpu_topsig.methods.base import LABEL_VALUES, Computed, Context, Variable
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.methods.sequences import with_later_names
from gpu_topsig.readers.labels import Labels
from gpu_topsig.store.files import Lease
from gpu_topsig.store.layout import CONTENT_HASH, FAILED, LISTING_HASH, OK, SKIPPED, Configuration, SharedGroup
from gpu_topsig.store.table import blank
from gpu_topsig.sweep.inputs import Inputs, Loaded, status_and_reason, unknown_hashes
from gpu_topsig.topology.engines import Engine

RESULTS_PER_AUDIT = 500

# On a cluster's worker: what to tell how many inputs a batch had, and how many of them failed.
count_on_dashboard: ContextVar[Callable[[int, int], None] | None] = ContextVar("count_on_dashboard", default=None)

_results_given = Counter[str]()  # by this process's GPU, for each group of configurations
_counting = threading.Lock()


@dataclass
class BatchRequest:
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


def read(inputs: Inputs, parameters: Parameters) -> Loaded:
    """Load a batch of inputs."""
    with _stage("decode"):
        return inputs.load(parameters)


def compute(
    loaded: Loaded, rows: np.ndarray, requests: Sequence[BatchRequest], engine: Engine, device: DeviceChoice
) -> list[BatchResult]:
    """Compute a loaded batch, which belongs in these `rows` of the store, for each group that requests it."""
    if device == "gpu" and why_no_gpu():  # it had one when it was chosen
        raise GpuFaultError(why_no_gpu())
    try:
        results = _compute_checked(loaded, rows, requests, Context(engine, choose_device(device), _stage))
    except GpuMemoryError:
        prove_again()  # a faulty kernel may ask for any amount of memory
        if device == "gpu":
            raise
        from distributed import warn  # a worker's own warnings go to its log, which the user may never see

        warn("A GPU has too little free memory for some inputs. The CPU computes their batches instead.")
        results = _compute_checked(loaded, rows, requests, Context(engine, CPU, _stage))
    if count := count_on_dashboard.get():
        failed_rows = np.concatenate([result.rows[result.status == FAILED] for result in results])
        count(len(rows), len(np.unique(failed_rows)))
    return results


def write(url: str, lease: Lease, *batches: Sequence[BatchResult]) -> list[str]:
    """Store batches of one block, each status after its data. Returns the name of the device that computed each."""
    by_group: defaultdict[str, list[BatchResult]] = defaultdict(list)
    for result in chain.from_iterable(batches):
        by_group[result.group.name].append(result)

    with _stage("store"):
        for result in map(_merge_results, by_group.values()):
            for table, columns in zip(result.group.tables(url), [result.shared, *result.derived], strict=True):
                table.write(result.rows, columns, lease)
    return [results[0].device for results in batches]


def derive(url: str, lease: Lease, group: SharedGroup, rows: np.ndarray) -> None:
    """Fill in these rows of the group's configurations, from the shared arrays that are already stored."""
    method = group.first.method
    table = group.table(url)
    status = table.read_dense("status", rows).astype(object)
    has_result = status == OK
    parts = []
    if has_result.any():
        variables = group.first.shared_variables
        shared = table.read(with_later_names(method.barcode_arrays or variables, variables), rows[has_result])
        with _stage("vectors"):
            derived = method.derive(shared, group.parameter_sets)
        parts.append(_derived_as_declared(derived, group, rows=int(has_result.sum())))
    for configuration, columns in zip(
        group.configurations, _derived_rows(parts, has_result, status, group), strict=True
    ):
        configuration.table(url).write(rows, columns, lease)


def check(inputs: Inputs, stored_listings: np.ndarray) -> np.ndarray:
    """Each input's listing hash, content hash and identity hash, as three columns.

    `stored_listings` has the shape (group, input). Where every group has the listing hash that is found, the
    contents are not read, and their hashes are left at zero.
    """
    hashes = unknown_hashes(stored_listings.shape[1])
    with _stage("list"):
        hashes[:, LISTING_HASH] = inputs.listing_hashes()
    listing_differs = (stored_listings != hashes[:, LISTING_HASH]).any(axis=0)
    doubtful = np.flatnonzero(listing_differs)
    with _stage("hash"):
        hashes[doubtful, CONTENT_HASH:] = inputs.select(doubtful).content_hashes()
    return hashes


def try_reading(inputs: Inputs, readings: Sequence[Parameters]) -> tuple[np.ndarray, np.ndarray]:
    """Each input's status and reason, had it been read now. It is `ok` if any of these parameters can read it."""
    first, *others = (read(inputs, parameters) for parameters in readings)
    for other in others:
        first.status[other.status == OK] = OK
    return first.status, first.reason


def _stage(name: str) -> AbstractContextManager[object]:
    """Time a part of a worker's task for the dashboard's fine performance metrics."""
    if not count_on_dashboard.get():
        return nullcontext()
    from distributed.metrics import context_meter

    return context_meter.meter(name)


def _merge_results(results: Sequence[BatchResult]) -> BatchResult:
    """Several results of one group as one, with its rows in ascending order."""
    results = sorted(results, key=lambda result: result.rows[0])  # most often all the sorting that is needed
    rows = np.concatenate([result.rows for result in results])
    ascending = slice(None) if (np.diff(rows) > 0).all() else np.argsort(rows)  # a slice copies nothing
    shared = take(join([result.shared for result in results]), ascending)
    by_configuration = zip(*(result.derived for result in results), strict=True)
    derived = [take(join(parts), ascending) for parts in by_configuration]
    return BatchResult(results[0].group, rows[ascending], shared, derived)


# Calling the method


def _compute_checked(
    loaded: Loaded, rows: np.ndarray, requests: Sequence[BatchRequest], context: Context
) -> list[BatchResult]:
    prove(context.device, requests[0].group.first.method.self_checks())
    results = [compute_batch(loaded, rows, request, context) for request in requests]
    for result, request in zip(results, requests, strict=True):
        audit(result, loaded, rows, request, context)
    return results


def compute_all(loaded: Loaded, group: SharedGroup, labels: Sequence[Labels], context: Context) -> BatchResult:
    """The results for every loaded input, given each one's labels, in rows that are numbered from zero."""
    request = BatchRequest(group, wanted=np.ones(len(labels), bool), label_values=label_values(group.first, labels))
    return compute_batch(loaded, np.arange(len(labels)), request, context)


def compute_batch(loaded: Loaded, rows: np.ndarray, request: BatchRequest, context: Context) -> BatchResult:
    """The results for the wanted inputs. If the method raises, they are halved until the one at fault is alone."""
    group, wanted = request.group, request.wanted
    status, reason = loaded.status.copy(), loaded.reason.copy()
    was_read = status == OK
    row_in_columns = np.cumsum(was_read) - 1
    has_result = np.zeros_like(was_read)
    parts: list[Computed] = []  # in the order of the inputs that have results
    stack = [np.flatnonzero(was_read & wanted)] if (was_read & wanted).any() else []
    while stack:
        inputs = stack.pop()
        columns = take(loaded.columns, row_in_columns[inputs])
        try:
            parts.append(_call_method(columns, request.label_values[inputs], group, context))
        except GpuFaultError:
            raise
        except Exception as error:  # no one input may stop a sweep
            if len(inputs) == 1:
                status[inputs], reason[inputs] = status_and_reason(error)
            else:
                stack += reversed(np.array_split(inputs, 2))
            continue
        has_result[inputs] = True
        for row, why in parts[-1].skipped.items():
            status[inputs[row]], reason[inputs[row]] = SKIPPED, why

    fingerprints = np.column_stack([loaded.hashes, label_hashes(request.label_values) + loaded.outdated])
    shared = _with_blanks([part.shared for part in parts], has_result[wanted], group.first.shared_variables)
    shared |= {"reason": reason[wanted], "fingerprint": fingerprints[wanted], "status": status[wanted]}
    derived = _derived_rows([part.derived for part in parts], has_result[wanted], status[wanted], group)
    return BatchResult(group, rows[wanted], shared, derived, device=context.device.name)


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


def _call_method(columns: Columns, values: np.ndarray, group: SharedGroup, context: Context) -> Computed:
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
    left_out = [name for name, variable in variables.items() if variable.optional and name not in columns]
    columns = columns | {name: blank(variables[name], rows) for name in left_out}
    if columns.keys() != variables.keys():
        raise InputError(f"{method_name} returned the arrays {list(columns)}, but declares {list(variables)}.")
    cast: Columns = {}
    for name, column in columns.items():
        variable = variables[name]
        if isinstance(column, Ragged):
            returned = _form((len(column), *column.values.shape[1:]), ragged=True)
        else:
            returned = _form(column.shape) if isinstance(column, np.ndarray) else f"a {type(column).__name__}"
        declared = _form((rows, *variable.shape), variable.ragged)
        if returned != declared:
            raise InputError(f"{method_name} returned {name!r} as {returned}, but declares {declared}.")
        dtype = object if variable.dtype is str else variable.dtype
        if isinstance(column, Ragged):
            cast[name] = Ragged(column.values.astype(dtype, copy=False), column.offsets)
        else:
            cast[name] = column.astype(dtype, copy=False)
    return cast


def _form(shape: tuple[int, ...], ragged: bool = False) -> str:
    shape = tuple(map(int, shape))
    return f"a Ragged of {shape[0]} rows with items of shape {shape[1:]}" if ragged else f"an array of shape {shape}"


def _derived_rows(
    parts: list[list[Columns]], has_result: np.ndarray, status: np.ndarray, group: SharedGroup
) -> list[Columns]:
    """Each configuration's columns with a row for every input, from `parts` that each have all configurations."""
    return [
        _with_blanks([part[index] for part in parts], has_result, configuration.derived_variables) | {"status": status}
        for index, configuration in enumerate(group.configurations)
    ]


def _with_blanks(parts: list[Columns], has_result: np.ndarray, variables: Mapping[str, Variable]) -> Columns:
    """The rows of `parts` in turn wherever `has_result` is true, and blank rows elsewhere."""
    if parts and has_result.all():
        return join(parts)
    blank_row = {name: blank(variable, 1) for name, variable in variables.items()}
    results = int(has_result.sum())
    source = np.full(len(has_result), results)  # the blank row is put after the results
    source[has_result] = np.arange(results)
    return take(join([*parts, blank_row]), source)


# Audits, which compute a small share of a GPU's results again on the CPU before they are written


def audit(result: BatchResult, loaded: Loaded, rows: np.ndarray, request: BatchRequest, context: Context) -> None:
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
    """A fixed share, and one more each time that their number doubles, which finds most faults at the start."""
    return results // RESULTS_PER_AUDIT + results.bit_length()
