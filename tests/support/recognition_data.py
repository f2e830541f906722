"""Signatures whose answers are known, in memory and in real stores."""

from itertools import product

import numpy as np
import pandas as pd

import gpu_topsig as ts
from gpu_topsig.gait.cropping import LEFTWARD
from gpu_topsig.methods.registry import method_named
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.store.layout import OK, Configuration, to_json
from gpu_topsig.store.table import blank
from gpu_topsig.store.writing import open_for_writing


def labelled(**values):
    """Every combination of the labels' values, with ids such as 001/nm/01."""
    rows = list(product(*values.values()))
    return pd.DataFrame(rows, ["/".join(row) for row in rows], list(values))


def numbered(count, width=3):
    return [f"{number:0{width}}" for number in range(1, count + 1)]


def signatures_of(classes, noise=1.0, windows=4, seed=0):
    """Counts scattered about a mean for each class."""
    rng = np.random.default_rng(seed)
    codes, _ = pd.factorize(np.asarray(classes, object))
    means = rng.uniform(20, 30, (codes.max() + 1, 8, 2, 2 * windows))
    counts = means[codes] + rng.normal(0, noise, (len(codes), *means.shape[1:]))
    return counts.clip(0).round().astype(np.int32)


def collection(labels, signatures=None, **scatter):
    signatures = signatures_of(labels["subject"], **scatter) if signatures is None else signatures
    return Collection.from_arrays({"signature": signatures}, labels, windows=signatures.shape[-1] // 2)


def stored(path, labels, *signatures, status=OK, **facts):
    """A store with a configuration for each array of signatures, which differ in their windows.

    It is of version 1 of the method, which stored no other signature.
    """
    method = method_named("gait")
    rows = np.arange(len(labels))
    facts = {"direction": LEFTWARD} | facts
    configurations = [Configuration(method, 1, method.parameters(windows=found.shape[-1] // 2)) for found in signatures]
    table = np.column_stack([np.broadcast_to(facts.get(name, 0), len(rows)) for name in configurations[0].facts])
    statuses = {"status": np.full(len(rows), status, object)}
    with open_for_writing(path, method) as (store, _):
        store.add_inputs(labels.index.tolist())
        store.add_configurations(configurations)
        store.update_catalogue({"labels": to_json(labels.to_dict("records"))})
        shared = configurations[0].shared_table(store.url)
        blanks = {name: blank(variable, len(rows)) for name, variable in shared.variables.items()}
        shared.write(rows, blanks | {"facts": table} | statuses)
        for configuration, found in zip(configurations, signatures, strict=True):
            configuration.table(store.url).write(rows, {"signature": found} | statuses)
    return ts.open_store(path)


def plain_angles(first, second):
    """The definition, a vector at a time."""

    def angle(one, other):
        if not (one.any() and other.any()):
            return 90.0 * (one.any() or other.any())
        one, other = one / np.linalg.norm(one), other / np.linalg.norm(other)
        return np.degrees(2 * np.arctan2(np.linalg.norm(one - other), np.linalg.norm(one + other)))

    left, right = (np.reshape(side, (len(side), 16, -1)) for side in (first, second))
    return np.array([[sum(map(angle, one, other)) for other in right] for one in left])
