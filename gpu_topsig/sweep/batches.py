"""Calls a method on one batch of inputs, and turns what it returns into rows for the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xxhash

from gpu_topsig.backend.devices import Device
from gpu_topsig.backend.trust import guarded
from gpu_topsig.columns import Column, Columns, Ragged, dense, join, take, total_bytes
from gpu_topsig.errors import GpuFaultError, InputError
from gpu_topsig.methods.base import LABEL_VALUES, Computed, Context, Variable
from gpu_topsig.readers.labels import Labels
from gpu_topsig.store.layout import OK, SKIPPED, Configuration, SharedGroup
from gpu_topsig.store.table import blank
from gpu_topsig.sweep.inputs import Loaded, status_and_reason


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
