"""The subject of a recording: what is left of the hull once ghosts are set aside, checked against the masks."""

import numpy as np

from gpu_topsig.backend.devices import CPU, Device
from gpu_topsig.columns import join_column
from gpu_topsig.errors import InputError
from gpu_topsig.geometry.cameras import START, STOP, Footage
from gpu_topsig.geometry.carving import carve_hulls
from gpu_topsig.geometry.pieces import best_pieces
from gpu_topsig.geometry.voxels import Voxels
from gpu_topsig.geometry.world import AUTO, upright_footage

LEAST_EXPLAINED = 0.25  # of the foreground; a sound calibration explains nearly all of it


def carve_subject(
    footage: Footage,
    voxel: float = 0.04,
    units: str = AUTO,
    up: str = AUTO,
    seen_by: int | None = None,
    device: Device = CPU,
) -> Voxels:
    """The subject in each frame. Raises `InputError`, naming the cause, if the cameras disagree."""
    if seen_by and seen_by > len(footage.cameras):
        raise InputError(f"seen_by is {seen_by}, but the recording has {len(footage.cameras)} cameras.")
    footage, place = upright_footage(footage, units, up)

    def carve(part: Footage, least: int | None = seen_by) -> Voxels:
        pieces = [best_pieces(hull) for hull in carve_hulls(part, place, voxel, least, device)]
        return Voxels(join_column(pieces), part.numbers, voxel)

    subject, sample = carve(footage), footage.sample(4)
    share = _explained(subject[np.searchsorted(footage.numbers, sample.numbers)], sample)
    if share >= LEAST_EXPLAINED:
        return subject
    others = [sample.without(camera) for camera in range(len(sample.cameras))] if len(sample.cameras) > 2 else []
    shares = [_explained(carve(part, None), part) for part in others]
    cause = "Check that the calibrations share one world and take it to the camera, and that the frames are in step."
    if shares and max(shares) >= 2 * LEAST_EXPLAINED:
        name = sample.cameras[shares.index(max(shares))].name
        cause = f"The cameras agree without {name}: its calibration is wrong, or its masks are blank or out of step."
    left = f"a shape that explains {share:.0%} of the silhouettes" if share else "nothing"
    raise InputError(f"Carving leaves {left}. {cause}")


def _explained(subject: Voxels, footage: Footage) -> float:
    """Roughly, the subject's area in all the pictures over the foreground's."""
    points, area = np.multiply(subject.cells.values.T, subject.size, order="C"), 0.0
    for camera in footage.cameras:
        across, down, depth = camera.projection[:, :3] @ points + camera.projection[:, 3:]
        rows, columns = camera.shape
        seen = (across >= 0) & (across < columns * depth) & (down >= 0) & (down < rows * depth)
        if seen.any():
            depth = depth[seen]
            side = max(1, subject.size * np.linalg.norm(camera.picture_axes[0]) / depth.mean())
            covered = np.zeros((len(subject), int(rows / side) + 1, int(columns / side) + 1), bool)
            covered[subject.frames[seen], *((axis[seen] / (side * depth)).astype(int) for axis in (down, across))] = 1
            area += side**2 * np.count_nonzero(covered)
    return area / max(1, sum((runs.values[:, STOP] - runs.values[:, START]).sum() for runs in footage.runs))
