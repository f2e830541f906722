"""What it costs the host to check a GPU's results. It needs no GPU, since the checking is done on the CPU."""

from collections.abc import Iterator
from time import process_time

import numpy as np

from benchmarks.measure import Finding
from benchmarks.workload import Workload
from gpu_topsig.backend.devices import CPU, Device
from gpu_topsig.gait.method import Gait
from gpu_topsig.methods.base import Context
from gpu_topsig.store.layout import Configuration, SharedGroup
from gpu_topsig.store.table import BLOCK
from gpu_topsig.sweep.inputs import find_inputs
from gpu_topsig.sweep.tasks import BatchRequest, audit, compute_batch


class _Audited(Device):
    kind = "gpu"


def audits(work: Workload) -> Iterator[Finding]:
    """Audit a large sweep's worth of full batches, beside computing them all on the CPU."""
    method = Gait()
    configuration = Configuration(method, method.version, method.parameters())
    data = find_inputs(work.masks, method, {})
    rows = np.arange(min(BLOCK, len(data.ids)))
    loaded = data.inputs.select(rows).load(configuration.parameters)
    request = BatchRequest(SharedGroup([configuration]), np.ones(len(rows), bool), np.full(len(rows), "", object))
    for self_check in method.self_checks():  # they load the kernels
        self_check(CPU)
    batches = work.large // len(rows)

    started = process_time()
    result = compute_batch(loaded, rows, request, Context())
    computing = (process_time() - started) * batches
    started = process_time()
    for self_check in 2 * method.self_checks():  # before the sweep, and after it
        self_check(CPU)
    for _ in range(batches):
        audit(result, loaded, rows, request, Context(device=_Audited()))
    checking = process_time() - started
    yield Finding(f"Checking a GPU's {batches * len(rows):,} results", checking, "s", "computing", computing)
