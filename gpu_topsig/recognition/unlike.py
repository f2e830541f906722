"""Names the sequences that keep a collection from being compared. A matcher sees arrays, and knows no ids."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gpu_topsig.errors import InputError, UnlikeSequencesError
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.given_labels import some_of


@contextmanager
def naming_unlike(collection: Collection) -> Iterator[None]:
    """Add to an `UnlikeSequencesError` the ids of the sequences that differ from most."""
    try:
        yield
    except UnlikeSequencesError as error:
        message, array = error.args
        raise InputError(f"{message} {_which_differ(collection, array)}") from error


def _which_differ(collection: Collection, array: str) -> str:
    ids_by_value = defaultdict(list)
    for rows, stored in collection.blocks([array], np.flatnonzero(collection.current)):
        for sequence_id, value in zip(collection.ids[rows], stored[array], strict=True):
            ids_by_value[value.tobytes()].append(sequence_id)
    usual, *others = sorted(ids_by_value.values(), key=len, reverse=True)
    odd = [sequence_id for ids in others for sequence_id in ids]
    if not odd:
        return "It is a probe that is unlike the store's sequences."
    return f"Unlike the other {len(usual):,}, such as {usual[0]}, are: {some_of(odd)}."
