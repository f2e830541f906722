"""Which sequences are averaged into one template. The mean of several views looks like none of them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.matchers.base import DistanceMatcher, Matcher

NEVER_AVERAGED = ("view",)  # the labels that no template mixes, unless a protocol names others
ACTION = "action"
SUBJECT = "subject"


def usual_target(sequences: Collection | pd.DataFrame) -> str:
    """The label that gives the classes when none is named: the action if there are several, the subject, or "".

    Every call that takes a target asks this, so that all of them agree.
    """
    labels = (
        sequences if isinstance(sequences, pd.DataFrame) else sequences.table.loc[~sequences.vanished, sequences.labels]
    )
    if ACTION in labels and len(set(labels[ACTION]) - {""}) > 1:
        return ACTION
    return SUBJECT if SUBJECT in labels else ""


def labels_kept_apart(collection: Collection, chosen: Sequence[str] | None = None) -> list[str]:
    """The labels whose values each get a template: those `chosen`, or else the usual ones that the collection has."""
    if chosen is not None:
        return list(chosen)
    return [name for name in NEVER_AVERAGED if name in collection.labels]


def template_numbers(collection: Collection, labels: Sequence[str]) -> np.ndarray:
    """A number for each sequence, which those share that agree in all these labels. It ascends with the first."""
    table = pd.DataFrame({name: collection.column(name) for name in labels})
    return table.groupby(list(table)).ngroup().to_numpy()


def makes_templates(matcher: Matcher) -> bool:
    """Whether the matcher can average sequences."""
    return isinstance(matcher, DistanceMatcher) and type(matcher).templates is not DistanceMatcher.templates
