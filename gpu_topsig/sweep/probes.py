"""Computes new input with a store's parameters, in this process and without storing it."""

import os
import warnings
from collections.abc import Sequence

import numpy as np

from gpu_topsig.backend.devices import choose_device
from gpu_topsig.columns import Columns, take
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Context
from gpu_topsig.methods.sequences import Sequences
from gpu_topsig.readers.labels import find_labels
from gpu_topsig.store.layout import FAILED, OK, Configuration
from gpu_topsig.sweep.inputs import find_inputs
from gpu_topsig.sweep.tasks import Order, compute_family


def compute_probes(
    location: str | os.PathLike[str], configuration: Configuration, device: str = "auto"
) -> tuple[Sequence[str], Columns]:
    """The ids of the sequences at a place, and all of the method's arrays with a row for each."""
    method, parameters = configuration.method, configuration.parameters
    data = find_inputs(location, method, parameters.settings())
    label = method.label_used(parameters) or ""
    labels = data.labels or (find_labels(data.ids, data.url) if label else [{}] * len(data.ids))
    cues = np.array([found.get(label, "") for found in labels], object)
    order = Order([configuration], np.ones(len(data.ids), bool), cues)
    context = Context(_quickest_engine(configuration), choose_device(device))
    result = compute_family(data.inputs.load(parameters), np.arange(len(data.ids)), order, context)
    rows = _usable(data.ids, result.shared["status"], result.shared["reason"])
    ids, columns = [data.ids[row] for row in rows], take(result.shared | result.derived[0], rows)
    if not method.several:
        return ids, columns
    sequences = Sequences(columns["facts"].lengths)
    variables = method.shared_variables(parameters) | method.derived_variables(parameters)
    return sequences.ids(ids), sequences.expand(columns, variables)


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
