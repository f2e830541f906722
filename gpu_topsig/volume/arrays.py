"""One recording in three dimensions, without a store."""

import os
from typing import Any

from gpu_topsig.backend.devices import choose_device
from gpu_topsig.errors import InputError
from gpu_topsig.readers.places import as_url
from gpu_topsig.volume.method import Recording, VolumeParameters, read_recording
from gpu_topsig.volume.readers import recordings
from gpu_topsig.volume.voxels import Voxels


def carve(recording: str | os.PathLike[str], *, device: str = "auto", **parameters: Any) -> Voxels:
    """The subject's voxels in each frame that has any. Keywords are the volume method's parameters."""
    chosen = VolumeParameters.of(parameters)
    return _read(recording, chosen).figure(chosen, choose_device(device))


def movements(recording: str | os.PathLike[str], *, device: str = "auto", **parameters: Any) -> list[Voxels]:
    """A recording carved and cut as a sweep does it. Each item's `stack()` is what the barcodes are of."""
    chosen = VolumeParameters.of(parameters)
    read = _read(recording, chosen)
    return read.movements(read.figure(chosen, choose_device(device)), chosen)


def _read(location: str | os.PathLike[str], parameters: VolumeParameters) -> Recording:
    first, *others = recordings.find(url := as_url(location))
    if others:
        raise InputError(f"{url} holds {1 + len(others):,} recordings, such as {first.id}. Name one, or use run().")
    return read_recording(recordings.list_files(first), parameters)
