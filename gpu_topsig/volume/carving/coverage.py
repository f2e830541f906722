"""How much of the silhouettes a carved figure covers. A wrong calibration leaves most of them uncovered."""

import numpy as np

from gpu_topsig.backend.kernels import kernel
from gpu_topsig.backend.primitives import Array, Int
from gpu_topsig.volume.footage import Footage, foreground_area
from gpu_topsig.volume.voxels import Voxels


def share_covered(subject: Voxels, footage: Footage) -> float:
    """Roughly, the subject's area in all the pictures, as a share of the foreground's."""
    points = np.multiply(subject.cells.values.T, subject.size, order="C")
    area = 0.0
    for camera in footage.cameras:
        projected = camera.projection[:, :3] @ points + camera.projection[:, 3:]
        rows, columns = camera.shape
        area += _area_covered(projected, subject.frames, rows, columns, subject.size * camera.focal_length)
    return area / max(1, sum(foreground_area(runs) for runs in footage.runs))


@kernel
def _area_covered(projected: Array, frames: Array, rows: Int, columns: Int, voxel_width: float) -> float:
    """Divide each picture into squares as wide as a voxel seems, and add up those that hold a point.

    `projected` is (3, point), in homogeneous coordinates. `voxel_width` is in pixels, at a depth of 1.
    """
    across = projected[0]
    down = projected[1]
    depth = projected[2]
    seen = np.flatnonzero((across >= 0) & (across < columns * depth) & (down >= 0) & (down < rows * depth))
    if len(seen) == 0:
        return 0.0
    side = max(1.0, voxel_width / depth[seen].mean())
    covered = np.zeros((frames[-1] + 1, int(rows / side) + 2, int(columns / side) + 2), np.bool_)
    count = 0
    for point in seen:
        row = int(down[point] / (side * depth[point]))
        column = int(across[point] / (side * depth[point]))
        count += not covered[frames[point], row, column]
        covered[frames[point], row, column] = True
    return side**2 * count
