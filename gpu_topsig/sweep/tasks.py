"""What workers do: check, read, compute and write. Any of these may run twice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from gpu_topsig.backend.devices import choose_device
from gpu_topsig.columns import Columns, join, take, total_bytes
from gpu_topsig.methods.base import LABEL_VALUES, Context, Variable
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.store.layout import FAILED, OK, SKIPPED, Configuration
from gpu_topsig.store.lease import Lease
from gpu_topsig.store.table import blank
from gpu_topsig.sweep.inputs import Inputs, Loaded, outcome_of
from gpu_topsig.sweep.monitor import count, stage

Family = Sequence[Configuration]  # configurations with one group of shared arrays


@dataclass
class Order:
    """The rows of a batch that one family needs."""

    family: Family
    wanted: np.ndarray
    cues: np.ndarray  # for each row, the value of the label that results depend on


@dataclass
class Rows:
    """One family's results, ready to be written. Each set of columns ends with "status"."""

    family: Family
    rows: np.ndarray
    shared: Columns
    derived: list[Columns]
    device: str = ""

    def __sizeof__(self) -> int:
        return sum(map(total_bytes, [self.shared, *self.derived]))


def cue_hashes(cues: np.ndarray) -> np.ndarray:
    hashes = {cue: xxhash.xxh3_64_intdigest(cue.encode()) if cue else 0 for cue in set(cues)}
    return np.array([hashes[cue] for cue in cues], np.uint64)


def check(inputs: Inputs, known_stamps: np.ndarray) -> np.ndarray:
    """Each input's stamp, and its digest unless every known stamp (family, input) is that same one."""
    found = np.zeros((known_stamps.shape[1], 2), np.uint64)
    with stage("list"):
        found[:, 0] = inputs.stamps()
    doubtful = np.flatnonzero((known_stamps != found[:, 0]).any(axis=0))
    with stage("hash"):
        found[doubtful, 1] = inputs.select(doubtful).digests()
    return found


def read(inputs: Inputs, parameters: Parameters) -> Loaded:
    with stage("decode"):
        return inputs.load(parameters)


def compute(loaded: Loaded, rows: np.ndarray, orders: Sequence[Order], engine: str, device: str) -> list[Rows]:
    context = Context(engine, choose_device(device), stage)
    with context.device.own_queue():
        results = [compute_family(loaded, rows, order, context) for order in orders]
    failures = np.concatenate([result.rows[result.shared["status"] == FAILED] for result in results])
    count(done=len(rows), failed=len(np.unique(failures)))
    return results


def write(url: str, lease: Lease, *batches: Sequence[Rows]) -> list[tuple[str, int]]:
    """Write batches of one block, each status after its data. Returns how many rows each device computed."""
    results = [result for batch in batches for result in batch]
    for name in dict.fromkeys(result.family[0].family for result in results):
        merged = _merge([result for result in results if result.family[0].family == name])
        with stage("store"):
            merged.family[0].shared_table(url).write(merged.rows, merged.shared, lease)
            for configuration, columns in zip(merged.family, merged.derived, strict=True):
                configuration.table(url).write(merged.rows, columns, lease)
    return [(result.device, len(result.rows)) for result in results]


def derive(url: str, lease: Lease, family: Family, rows: np.ndarray) -> None:
    """Fill in configurations from the shared arrays that are already stored."""
    method, table = family[0].method, family[0].shared_table(url)
    status = table.read_column("status", rows).astype(object)
    good = status == OK
    shared = table.read(method.shared_variables(family[0].parameters), rows[good])
    with stage("vectors"):
        derived = method.derive(shared, [c.parameters for c in family]) if good.any() else [{}] * len(family)
    for configuration, columns in zip(family, derived, strict=True):
        variables = method.derived_variables(configuration.parameters)
        filled = _spread([columns] * bool(columns), np.flatnonzero(good), variables, len(rows))
        configuration.table(url).write(rows, filled | {"status": status}, lease)


def compute_family(loaded: Loaded, rows: np.ndarray, order: Order, context: Context) -> Rows:
    method, configurations = order.family[0].method, [c.parameters for c in order.family]
    status, reason = loaded.status.copy(), loaded.reason.copy()
    place_in_columns = np.cumsum(status == OK) - 1
    attempts, done, results = [np.flatnonzero((status == OK) & order.wanted)], [], []
    while attempts:
        batch = attempts.pop()
        if len(batch) == 0:
            continue
        columns = take(loaded.columns, place_in_columns[batch])
        if method.label_used(configurations[0]):
            columns[LABEL_VALUES] = order.cues[batch]
        try:
            computed = method.compute(columns, configurations, context)
        except Exception as error:  # halve the batch until the input at fault is alone
            if len(batch) == 1:
                status[batch[0]], reason[batch[0]] = outcome_of(error)
            else:
                attempts += np.array_split(batch, 2)[::-1]
            continue
        for row, why in computed.skipped.items():
            status[batch[row]], reason[batch[row]] = SKIPPED, why
        done += batch.tolist()
        computed.derived = computed.derived or [{} for _ in configurations]
        results.append(computed)

    wanted = np.flatnonzero(order.wanted)
    places, size, verdict = np.searchsorted(wanted, done), len(wanted), {"status": status[wanted]}
    shared = _spread([r.shared for r in results], places, method.shared_variables(configurations[0]), size)
    fingerprints = np.column_stack([loaded.fingerprints, cue_hashes(order.cues)])
    shared |= {"reason": reason[wanted], "fingerprint": fingerprints[wanted]} | verdict
    derived = [
        _spread([r.derived[index] for r in results], places, method.derived_variables(parameters), size) | verdict
        for index, parameters in enumerate(configurations)
    ]
    return Rows(order.family, rows[wanted], shared, derived, context.device.name)


def _spread(parts: list[Columns], places: np.ndarray, variables: dict[str, Variable], size: int) -> Columns:
    """`size` rows, with those of `parts` at ascending `places` and blanks elsewhere."""
    if len(places) == size:
        return dict(join(parts)) if parts else {}
    source = np.full(size, len(places))
    source[places] = np.arange(len(places))
    return take(join([*parts, {name: blank(variable, 1) for name, variable in variables.items()}]), source)


def _merge(parts: list[Rows]) -> Rows:
    parts = sorted(parts, key=lambda part: part.rows[0])
    rows = np.concatenate([part.rows for part in parts])
    order = np.argsort(rows)
    tables = zip(*([part.shared, *part.derived] for part in parts), strict=True)
    shared, *derived = (take(join(pieces), order) for pieces in tables)
    return Rows(parts[0].family, rows[order], shared, derived)
