"""The Dask tasks of a sweep. Their names are the ones on the dashboard, and any of them may run twice."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from gpu_topsig.backend.devices import CPU, DeviceChoice, choose_device, why_no_gpu
from gpu_topsig.backend.trust import prove, prove_again
from gpu_topsig.errors import GpuFaultError, GpuMemoryError
from gpu_topsig.methods.base import Context
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.store.layout import CONTENT_HASH, FAILED, LISTING_HASH, OK, SharedGroup
from gpu_topsig.store.lease import Lease
from gpu_topsig.sweep.audits import audit
from gpu_topsig.sweep.batches import BatchResult, Request, compute_batch, derive_batch, merge_results
from gpu_topsig.sweep.inputs import Inputs, Loaded, unknown_hashes
from gpu_topsig.sweep.monitor import count_sequences, stage, warn_client
from gpu_topsig.topology.engines import Engine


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
