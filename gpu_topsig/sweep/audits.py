"""Computes a small share of a GPU's results again on the CPU, before they are written."""

import threading
from collections import Counter
from dataclasses import replace

import numpy as np

from gpu_topsig.backend.devices import CPU
from gpu_topsig.backend.trust import prove_again, require_agreement
from gpu_topsig.columns import take
from gpu_topsig.methods.base import Context
from gpu_topsig.store.layout import OK, SKIPPED
from gpu_topsig.sweep.batches import BatchResult, Request, compute_batch
from gpu_topsig.sweep.inputs import Loaded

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
