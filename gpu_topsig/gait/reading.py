"""Reading one sequence into memory."""

import os
from collections.abc import Sequence

import numpy as np

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.gait.parameters import MaskParameters
from gpu_topsig.gait.readers import silhouettes
from gpu_topsig.gait.readers.stored import read_stored
from gpu_topsig.geometry.foreground import map_foreground
from gpu_topsig.geometry.sightings import Followed
from gpu_topsig.methods.documentation import documents
from gpu_topsig.readers.places import as_url
from gpu_topsig.readers.video.segmenters import SegmenterChoice


@documents(MaskParameters)
def read(
    path: str | os.PathLike[str],
    *,
    start: int = 0,
    stop: int | None = None,
    region: Sequence[int] = (),
    segmenter: SegmenterChoice | None = None,
    least_quality: int = MaskParameters.least_quality,
    invert: bool = False,
    pickle: str = "",
) -> np.ndarray | list[np.ndarray]:
    """Read one sequence of silhouettes as masks.

    Foreground is what is above half of the sequence's brightest value or, with `invert`, what is not.
    In a video it is one person, and a frame without them is blank.

    Parameters
    ----------
    path : str or path
        A folder of images, an array, a pickle or a video, on disk or at a URL. It may lead into an archive or a
        file of many arrays, as `masks.mat/daria_walk` does, or into a store of masks. A store keeps only the
        usable frames, and not the size of the picture.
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
    excerpt = {"start": start, "stop": stop, "region": region}
    of_video = {"segmenter": segmenter, "least_quality": least_quality}
    parameters = MaskParameters.of(excerpt | of_video | {"invert": invert, "pickle": pickle})
    stored = read_stored(as_url(path), parameters)
    if stored is not None:
        return stored
    sources = silhouettes.find(as_url(path))
    if len(sources) > 1:
        raise InputError(f"{path} holds {len(sources):,} sequences, such as {sources[0].id}. Name one, or use run().")
    files = silhouettes.list_files(sources[0])
    frames = silhouettes.open_frames(files, parameters.reading)
    if isinstance(frames.pictures, Followed):
        return frames.pictures.stacked()
    masks = map_foreground(np.asarray, frames.pictures, parameters.invert)
    if not masks:
        raise EmptySequenceError(f"{path} has no frames.")
    shapes = {mask.shape for mask in masks}
    return np.stack(masks) if len(shapes) == 1 else masks
