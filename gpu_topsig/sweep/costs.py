"""Guesses how many seconds of one core each part of a job takes. Infinity says that it belongs in a worker."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import FACTS, AnyMethod
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.readers.files import Source
from gpu_topsig.readers.places import is_url
from gpu_topsig.store.layout import Configuration
from gpu_topsig.store.table import split_into_blocks
from gpu_topsig.sweep.inputs import FileInputs, IngestedInputs, Inputs

LEAST_INPUT_SECONDS = 0.001  # listing, hashing and storing, whatever the method does


def costs_of_inputs(inputs: Inputs, parameter_sets: Sequence[Parameters], method: AnyMethod) -> Iterator[float]:
    """To read these inputs, and to compute them with each set of parameters, if there are any."""
    if isinstance(inputs, IngestedInputs):
        return costs_of_rows(inputs.url, inputs.configuration, inputs.rows, parameter_sets, method)
    assert isinstance(inputs, FileInputs)
    return (_cost_of_source(source, parameter_sets, method) for source in inputs.sources)


def costs_of_rows(
    url: str, stored: Configuration, rows: np.ndarray, parameter_sets: Sequence[Parameters], method: AnyMethod
) -> Iterator[float]:
    """The same for rows of a store, going by the facts that one of its configurations has recorded."""
    table = stored.shared_table(url)
    for block in split_into_blocks(np.sort(rows)):
        if is_url(url) or stored.method.several or not stored.facts:
            yield math.inf
            return
        facts = dict(zip(stored.facts, table.read_dense(FACTS, block).T, strict=True))
        yield len(block) * LEAST_INPUT_SECONDS + method.seconds_from_facts(facts, parameter_sets)


def _cost_of_source(source: Source, parameter_sets: Sequence[Parameters], method: AnyMethod) -> float:
    if is_url(source.path):  # there is no telling how long a server takes
        return math.inf
    try:
        return LEAST_INPUT_SECONDS + method.seconds_from_files(method.reader.list_files(source), parameter_sets)
    except (OSError, InputError):  # reading it will fail as quickly
        return LEAST_INPUT_SECONDS
    except Exception:  # no one input may stop a sweep
        return math.inf
