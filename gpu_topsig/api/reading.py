"""Reading one sequence into memory."""

import os

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.geometry.masks import map_foreground
from gpu_topsig.readers import silhouettes


def read(path: str | os.PathLike[str], *, invert: bool = False) -> np.ndarray | list[np.ndarray]:
    """One sequence's masks, as booleans (frame, row, column), or as a list if its frames differ in size.

    Foreground is what is above half of the sequence's brightest value or, with `invert`, what is not.
    """
    sources = silhouettes.find(os.path.abspath(path))
    if len(sources) > 1:
        raise InputError(f"{path} holds {len(sources):,} sequences, such as {sources[0].id}. Name one, or use run().")
    masks = map_foreground(np.asarray, silhouettes.Frames(silhouettes.list_files(sources[0])), invert)
    return np.stack(masks) if len({mask.shape for mask in masks}) == 1 else masks
