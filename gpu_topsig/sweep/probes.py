"""Computes new input with a store's parameters, in this process and without storing it."""

import io
import os
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np

from gpu_topsig.backend.devices import Device, DeviceChoice
from gpu_topsig.backend.trust import compute_on
from gpu_topsig.columns import Columns, dense, ragged, take
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import FACTS, Context
from gpu_topsig.methods.sequences import MostlyOne, Sequences
from gpu_topsig.readers.files import FileInMemory, Files
from gpu_topsig.readers.labels import Labels, combined, find_labels
from gpu_topsig.store.layout import FAILED, OK, SKIPPED, Configuration, SharedGroup
from gpu_topsig.sweep.inputs import DataSet, find_inputs, load_inputs
from gpu_topsig.sweep.tasks import BatchResult, compute_all
from gpu_topsig.topology.engines import Engine

ARRAY_ID = "array"


def compute_probes(
    probe: str | os.PathLike[str] | np.ndarray, configuration: Configuration, device: DeviceChoice = "auto"
) -> tuple[Sequence[str], Columns]:
    """The ids of the sequences at a place or in an array, and all of the method's arrays with a row for each."""
    method = configuration.method
    parameters = configuration.parameters
    if isinstance(probe, np.ndarray):
        input_ids = [ARRAY_ID]
        labels = [Labels()]
        loaded = load_inputs(method, [partial(_as_file, probe)], parameters)
    else:
        data = find_inputs(probe, method, parameters.settings())
        input_ids = data.ids
        labels = _labels_of(data, configuration)
        loaded = data.inputs.load(parameters)

    current = Configuration(method, method.version, parameters)  # an earlier version may have no room for all passes

    def compute(chosen: Device) -> BatchResult:
        context = Context(_quickest_engine(configuration), chosen)
        return compute_all(loaded, SharedGroup([current]), labels, context)

    result = compute_on(device, method.self_checks(), compute)
    rows = _usable_rows(input_ids, result.status, dense(result.shared["reason"]))
    ids = [input_ids[row] for row in rows]
    columns = take(result.shared | result.derived[0], rows)
    if method.mostly_one:
        passes = MostlyOne.of(columns)
        ids = passes.ids(ids)
        rows = _usable_rows(ids, np.where(passes.usable, OK, SKIPPED), passes.reasons)
        ids, columns = [ids[row] for row in rows], passes.only_usable(passes.expand(columns, current.stored_variables))
    elif method.several:
        sequences = Sequences(counts=ragged(columns[FACTS]).lengths)
        ids, columns = sequences.ids(ids), sequences.expand(columns, current.stored_variables)
    return ids, configuration.as_stored(columns)


def _as_file(array: np.ndarray) -> Files:
    """The array as a file in memory, so that it meets the same reader and the same checks as any input."""
    content = io.BytesIO()
    np.save(content, array, allow_pickle=False)
    return FileInMemory(f"{ARRAY_ID}.npy", content.getvalue())


def _labels_of(data: DataSet, configuration: Configuration) -> list[Labels]:
    """Each input's labels. They are worked out from the paths only if results depend on one."""
    if data.label_origins:
        return list(map(combined, data.label_origins))
    if configuration.label_used:
        return find_labels(data.ids, data.url)
    return [Labels() for _ in data.ids]


def _usable_rows(ids: Sequence[str], status: np.ndarray, reasons: np.ndarray) -> np.ndarray:
    """The rows with results. As in a sweep, an empty sequence does not stop the others, but here a failure does."""
    ok = status == OK
    fatal = (status == FAILED) if ok.any() else ~ok
    if fatal.any():
        first = int(fatal.argmax())
        raise InputError(f"{ids[first]} cannot be a probe. {reasons[first]}")
    skipped = np.flatnonzero(~ok).tolist()
    if skipped:
        first = skipped[0]
        warnings.warn(f"Skipped {len(skipped):,} of the probes, such as {ids[first]}. {reasons[first]}", stacklevel=2)
    return np.flatnonzero(ok)


def _quickest_engine(configuration: Configuration) -> Engine:
    try:
        configuration.method.check(configuration.parameters, "fast")
    except InputError:
        return "gudhi"
    return "fast"
