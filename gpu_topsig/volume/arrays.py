"""One recording in three dimensions, with no cluster and no store."""

import os
from functools import partial

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.backend.trust import compute_on
from gpu_topsig.errors import InputError
from gpu_topsig.methods.parameters import documents
from gpu_topsig.readers.paths import as_url
from gpu_topsig.volume import pipeline
from gpu_topsig.volume.parameters import VolumeParameters
from gpu_topsig.volume.readers import recordings
from gpu_topsig.volume.readers.recordings import Recording
from gpu_topsig.volume.self_check import SELF_CHECKS
from gpu_topsig.volume.voxels import Voxels


@documents(VolumeParameters)
def carve(recording: str | os.PathLike[str], *, device: DeviceChoice = "auto", **parameters: object) -> Voxels:
    """Carve the subject out of a recording's silhouettes, or read its ready-made voxels or points.

    It takes all the parameters of the volume method, so that a sweep's can be passed as they are.
    Only `start`, `stop`, `segmenter`, `invert`, `voxel`, `units`, `up` and `seen_by` change its result.

    Parameters
    ----------
    recording : str or path
        A folder with a subfolder for each camera, a file of voxels or points, or a folder of such files with
        one for each frame. It may be an fsspec URL.
    device : {'auto', 'cpu', 'gpu'}, default 'auto'
        Where to carve. 'auto' uses a GPU if there is one.
    {parameters}

    Returns
    -------
    Voxels
        The subject in each frame that has one. `points(frame)` gives a frame's voxel centres as (voxel, 3),
        in metres with z up.

    See Also
    --------
    movements : Also cuts the recording into movements.

    Examples
    --------
    >>> from gpu_topsig.geometry import rig, walkers
    >>> walker = walkers.Walker.random(np.random.default_rng(0))
    >>> rig.write_recording("walk", rig.camera_ring(), [walker.capsules(strides) for strides in (0, 0.1, 0.2)])
    >>> ts.carve("walk", voxel=0.05)
    <Voxels: 3 frames (1 to 3), about ... voxels of 0.05 m in each>
    """
    figure, _, _ = _carve(recording, device, parameters)
    return figure


@documents(VolumeParameters)
def movements(
    recording: str | os.PathLike[str], *, device: DeviceChoice = "auto", **parameters: object
) -> list[Voxels]:
    """Carve a recording and cut it into movements, as a sweep does.

    It takes all the parameters of the volume method, so that a sweep's can be passed as they are.
    `views`, `planes`, `subvolumes` and `windows` do not change its result.

    Parameters
    ----------
    recording : str or path
        A recording, as `carve` takes it.
    device : {'auto', 'cpu', 'gpu'}, default 'auto'
        Where to carve. 'auto' uses a GPU if there is one.
    {parameters}

    Returns
    -------
    list of Voxels
        The movements, in the order of a store's ids. Each one's `stack()` is the solid (frame, row, column)
        whose barcodes a sweep finds.

    Examples
    --------
    >>> from gpu_topsig.geometry.rig import write_rallies
    >>> write_rallies("rallies", people=1, strokes=2)
    >>> strokes = ts.movements("rallies/001/forehand")
    >>> len(strokes), strokes[0].stack().ndim
    (2, 3)
    """
    return pipeline.figure_to_movements(*_carve(recording, device, parameters))


def _carve(
    path: str | os.PathLike[str], device: DeviceChoice, settings: dict[str, object]
) -> tuple[Voxels, Recording, VolumeParameters]:
    VolumeParameters.require_known(settings, other_keywords=["device"])
    parameters = VolumeParameters.of(settings)
    url = as_url(path)
    sources = recordings.find(url)
    if len(sources) > 1:
        raise InputError(f"{url} holds {len(sources):,} recordings, such as {sources[0].id}. Name one, or use run().")
    recording = recordings.read_recording(recordings.list_files(sources[0]), parameters)
    figure = compute_on(device, SELF_CHECKS, partial(pipeline.recording_to_figure, recording, parameters))
    return figure, recording, parameters
