"""Reading one sequence into memory."""

import os

import numpy as np

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.gait.parameters import MaskParameters
from gpu_topsig.gait.readers import silhouettes
from gpu_topsig.geometry.foreground import map_foreground
from gpu_topsig.methods.documentation import documents
from gpu_topsig.readers.places import as_url


@documents(MaskParameters)
def read(path: str | os.PathLike[str], *, invert: bool = False, pickle: str = "") -> np.ndarray | list[np.ndarray]:
    """Read one sequence of silhouettes as masks.

    Foreground is what is above half of the sequence's brightest value or, with `invert`, what is not.
    In a video it is what moves.

    Parameters
    ----------
    path : str or path
        A folder of images, an array, a pickle or a video, on disk or at a URL. It may lead into an archive or a
        file of many arrays, as `masks.mat/daria_walk` does.
    {parameters}

    Returns
    -------
    ndarray of bool, shape (frames, rows, columns)
        True in the foreground. If the frames differ in size, it is a list of arrays (rows, columns).

    Examples
    --------
    >>> np.save("walk.npy", [[[0, 200, 90]], [[0, 10, 255]]])
    >>> ts.read("walk.npy").tolist()
    [[[False, True, False]], [[False, False, True]]]
    """
    sources = silhouettes.find(as_url(path))
    if len(sources) > 1:
        raise InputError(f"{path} holds {len(sources):,} sequences, such as {sources[0].id}. Name one, or use run().")
    files = silhouettes.list_files(sources[0])
    frames = silhouettes.open_frames(files, pickle)
    masks = map_foreground(np.asarray, frames.pictures, invert and frames.invertible)
    if not masks:
        raise EmptySequenceError(f"{path} has no frames.")
    shapes = {mask.shape for mask in masks}
    return np.stack(masks) if len(shapes) == 1 else masks
