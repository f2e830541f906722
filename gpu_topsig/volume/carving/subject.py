"""The subject of a recording: what is left of the hull once ghosts are set aside, checked against the masks."""

import numpy as np

from gpu_topsig.backend.devices import CPU, Device
from gpu_topsig.backend.kernels import kernel
from gpu_topsig.backend.primitives import Array, Int
from gpu_topsig.columns import join_column
from gpu_topsig.errors import InputError
from gpu_topsig.geometry.cameras import START, STOP, Footage
from gpu_topsig.volume.carving.hull import carve_hulls
from gpu_topsig.volume.carving.pieces import best_pieces
from gpu_topsig.volume.carving.world import AUTO, upright_footage
from gpu_topsig.volume.voxels import Voxels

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
    points, frames, area = np.multiply(subject.cells.values.T, subject.size, order="C"), subject.frames, 0.0
    for camera in footage.cameras:
        projected = camera.projection[:, :3] @ points + camera.projection[:, 3:]
        area += _covered(projected, frames, *camera.shape, subject.size * np.linalg.norm(camera.picture_axes[0]))
    return area / max(1, sum((runs.values[:, STOP] - runs.values[:, START]).sum() for runs in footage.runs))


@kernel
def _covered(projected: Array, frames: Array, rows: Int, columns: Int, width: float) -> float:
    """The area of the squares, as wide as a voxel seems, that hold a point. `width` is a voxel's at depth 1."""
    across, down, depth = projected[0], projected[1], projected[2]
    seen = np.flatnonzero((across >= 0) & (across < columns * depth) & (down >= 0) & (down < rows * depth))
    if len(seen) == 0:
        return 0.0
    side, count = max(1.0, width / depth[seen].mean()), 0
    covered = np.zeros((frames[-1] + 1, int(rows / side) + 2, int(columns / side) + 2), np.bool_)
    for point in seen:
        square = frames[point], int(down[point] / (side * depth[point])), int(across[point] / (side * depth[point]))
        count += not covered[square]
        covered[square] = True
    return side**2 * count
