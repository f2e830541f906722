"""Fits a matcher once, for later queries."""

import numpy as np
import pandas as pd

from gpu_topsig.errors import InputError
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.duplicates import ContentHashes
from gpu_topsig.recognition.evaluate.trials import Features
from gpu_topsig.recognition.filters import SUBJECT, usual_target
from gpu_topsig.recognition.matchers.base import Matcher


def fit(collection: Collection, matcher: Matcher, target: str | None, where: filters.Filter = None) -> Matcher:
    """Fit a matcher to tell the values of the label `target` apart, on the sequences that pass a filter."""
    if not matcher.learns:
        raise InputError(f"The matcher {matcher.name} has nothing to learn beforehand. `evaluate` uses it as it is.")
    target = target or usual_target(collection) or SUBJECT
    labels = collection.column(target)
    labelled = filters.eligible(collection, where) & (labels != "")
    rows = np.flatnonzero(filters.choose(collection, where, labelled, "training"))
    classes, _ = pd.factorize(labels[rows], sort=True)
    if np.bincount(classes).max() < 2:
        raise InputError(f"No {target} has two sequences, so nothing shows how one {target}'s sequences differ.")
    features = Features(collection, matcher, rows)
    matcher.fit(features.of(rows), classes)
    matcher.fitted_on = collection.ids[rows].tolist()
    hashes = ContentHashes(collection, matcher.arrays).hashes(rows)
    matcher.fitted_hashes = dict(zip(matcher.fitted_on, hashes.tolist(), strict=True))
    return matcher
