"""Computes new input with a store's parameters, in this process and without storing it."""

import io
import os
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np

from gpu_topsig.backend.devices import choose_device
from gpu_topsig.columns import Columns, take
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Context
from gpu_topsig.methods.sequences import Sequences
from gpu_topsig.readers.files import FileInMemory, Files
from gpu_topsig.readers.labels import Labels, find_labels
from gpu_topsig.store.layout import FAILED, OK, Configuration
from gpu_topsig.sweep.inputs import find_inputs, load_inputs
from gpu_topsig.sweep.tasks import Order, compute_family

ARRAY_ID = "array"


def compute_probes(
    probe: str | os.PathLike[str] | np.ndarray, configuration: Configuration, device: str = "auto"
) -> tuple[Sequence[str], Columns]:
    """The ids of the sequences at a place or in an array, and all of the method's arrays with a row for each."""
    method, parameters = configuration.method, configuration.parameters
    label = method.label_used(parameters) or ""
    if isinstance(probe, np.ndarray):
        input_ids, labels = [ARRAY_ID], [Labels()]
        loaded = load_inputs(method, [partial(_as_file, probe)], parameters)
    else:
        data = find_inputs(probe, method, parameters.settings())
        input_ids = data.ids
        labels = data.labels or (find_labels(data.ids, data.url) if label else [{}] * len(data.ids))
        loaded = data.inputs.load(parameters)
    cues = np.array([found.get(label, "") for found in labels], object)
    order = Order([configuration], np.ones(len(input_ids), bool), cues)
    context = Context(_quickest_engine(configuration), choose_device(device))
    result = compute_family(loaded, np.arange(len(input_ids)), order, context)
    rows = _usable(input_ids, result.shared["status"], result.shared["reason"])
    ids, columns = [input_ids[row] for row in rows], take(result.shared | result.derived[0], rows)
    if not method.several:
        return ids, columns
    sequences = Sequences(columns["facts"].lengths)
    variables = method.shared_variables(parameters) | method.derived_variables(parameters)
    return sequences.ids(ids), sequences.expand(columns, variables)


def _as_file(array: np.ndarray) -> Files:
    """So that an array meets the same reader and the same checks as a file does."""
    content = io.BytesIO()
    np.save(content, array, allow_pickle=False)
    return FileInMemory(f"{ARRAY_ID}.npy", content.getvalue())


def _usable(ids: Sequence[str], status: np.ndarray, reasons: np.ndarray) -> np.ndarray:
    """The rows with results. As in a sweep, an empty sequence does not stop the others."""
    ok = status == OK
    for row in np.flatnonzero(status == FAILED if ok.any() else ~ok).tolist():
        raise InputError(f"{ids[row]} cannot be a probe. {reasons[row]}")
    if not ok.all():
        first = int(ok.argmin())
        warnings.warn(f"Skipped {(~ok).sum():,} of the probes, such as {ids[first]}. {reasons[first]}", stacklevel=2)
    return np.flatnonzero(ok)


def _quickest_engine(configuration: Configuration) -> str:
    try:
        configuration.method.check(configuration.parameters, "fast")
    except InputError:
        return "gudhi"
    return "fast"
