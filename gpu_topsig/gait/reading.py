"""Reading one sequence into memory."""

import os

import numpy as np

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.gait.readers import silhouettes
from gpu_topsig.geometry.foreground import map_foreground
from gpu_topsig.readers.places import as_url


def read(path: str | os.PathLike[str], *, invert: bool = False, pickle: str = "") -> np.ndarray | list[np.ndarray]:
    """One sequence's masks, as booleans (frame, row, column), or as a list if its frames differ in size.

    `path` is a folder of images, an array, a pickle or a video, on disk or at a URL. It may lead into an archive
    or a file of many arrays, as `masks.mat/daria_walk` does. Foreground is what is above half of the sequence's
    brightest value or, with `invert`, what is not; in a video it is what moves. `pickle` is part of a name, to
    choose among several pickles in a folder.
    """
    sources = silhouettes.find(as_url(path))
    if len(sources) > 1:
        raise InputError(f"{path} holds {len(sources):,} sequences, such as {sources[0].id}. Name one, or use run().")
    frames = silhouettes.open_frames(silhouettes.list_files(sources[0]), pickle)
    masks = map_foreground(np.asarray, frames.pictures, invert and frames.invertible)
    if not masks:
        raise EmptySequenceError(f"{path} has no frames.")
    return np.stack(masks) if len({mask.shape for mask in masks}) == 1 else masks
