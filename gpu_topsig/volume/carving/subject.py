"""Carves the subject of a recording, and names the cause if the cameras disagree."""

from dataclasses import replace

import numpy as np

from gpu_topsig.backend.devices import CPU, Device
from gpu_topsig.columns import join_ragged
from gpu_topsig.errors import InputError
from gpu_topsig.volume.carving.connected_components import best_components
from gpu_topsig.volume.carving.coverage import share_covered
from gpu_topsig.volume.carving.visual_hull import carve_hulls
from gpu_topsig.volume.footage import Footage
from gpu_topsig.volume.parameters import VolumeParameters
from gpu_topsig.volume.units_and_axes import upright_footage
from gpu_topsig.volume.voxels import Voxels

LEAST_COVERED = 0.25  # of the foreground; with a sound calibration the subject covers nearly all of it
CHECKED_FRAMES = 4


def carve_subject(footage: Footage, parameters: VolumeParameters, device: Device = CPU) -> Voxels:
    """The subject in each frame. Raises `InputError` if it accounts for too little of the silhouettes."""
    if parameters.seen_by and parameters.seen_by > len(footage.cameras):
        raise InputError(f"seen_by is {parameters.seen_by}, but the recording has {len(footage.cameras)} cameras.")
    footage, place = upright_footage(footage, parameters.units, parameters.up)
    subject = _carve_around(place, footage, parameters, device)

    sample = footage.sample(CHECKED_FRAMES)
    share = share_covered(subject[np.searchsorted(footage.numbers, sample.numbers)], sample)
    if share >= LEAST_COVERED:
        return subject
    result = f"a shape that explains {share:.0%} of the silhouettes" if share else "nothing"
    raise InputError(f"Carving leaves {result}. {_likely_cause(place, sample, parameters, device)}")


def _carve_around(place: np.ndarray, footage: Footage, parameters: VolumeParameters, device: Device) -> Voxels:
    hulls = carve_hulls(footage, place, voxel=parameters.voxel, seen_by=parameters.seen_by, device=device)
    cells = join_ragged([best_components(hull) for hull in hulls])
    return Voxels(cells, footage.numbers, parameters.voxel)


def _likely_cause(place: np.ndarray, sample: Footage, parameters: VolumeParameters, device: Device) -> str:
    """Carve again without each camera in turn, to see whether one alone is at fault."""
    if len(sample.cameras) > 2:
        parameters = replace(parameters, seen_by=None)
        shares = []
        for camera in range(len(sample.cameras)):
            others = sample.without(camera)
            shares.append(share_covered(_carve_around(place, others, parameters, device), others))
        if max(shares) >= 2 * LEAST_COVERED:
            name = sample.cameras[shares.index(max(shares))].name
            return f"The cameras agree without {name}: its calibration is wrong, or its masks are blank or out of step."
    return "Check that the calibrations share one world and take it to the camera, and that the frames are in step."
