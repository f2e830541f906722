"""The subject of a recording: what is left of the hull once ghosts are set aside, checked against the masks."""

from itertools import product

import numpy as np

from gpu_topsig.backend.devices import CPU, Device
from gpu_topsig.columns import Ragged, offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.geometry.cameras import START, STOP, Footage
from gpu_topsig.geometry.carving import Hull, carve_hull
from gpu_topsig.geometry.footprints import CHILD_OFFSETS, CHILDREN, SIDE
from gpu_topsig.geometry.voxels import Voxels
from gpu_topsig.geometry.world import AUTO, upright_footage

LEAST_EXPLAINED = 0.25  # of the foreground; a sound calibration explains nearly all of it
WEIGHT_OF_A_CAMERA = 32.0  # a voxel counts this many times as much for each camera that sees it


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
        return _best_pieces(carve_hull(part, place, voxel, least, device), part.numbers, voxel)

    subject, sample = carve(footage), footage.sample(6)
    share = _explained(subject[np.searchsorted(footage.numbers, sample.numbers)], sample)
    if share >= LEAST_EXPLAINED:
        return subject
    others = [sample.without(camera) for camera in range(len(sample.cameras))] if len(sample.cameras) > 2 else []
    shares = [_explained(carve(part, None), part) for part in others]
    cause = "Check that the calibrations share one world and take it to the camera, and that the frames are in step."
    if shares and max(shares) >= 2 * LEAST_EXPLAINED:
        name = sample.cameras[np.argmax(shares)].name
        cause = f"The cameras agree without {name}: its calibration is wrong, or its masks are blank or out of step."
    left = f"a shape that explains {share:.0%} of the silhouettes" if share else "nothing"
    raise InputError(f"Carving leaves {left}. {cause}")


def _best_pieces(hull: Hull, numbers: np.ndarray, voxel: float) -> Voxels:
    """In each frame, the piece that is largest and best seen. Where few cameras look, their cones leave others."""
    piece = _pieces(hull)
    cube, child = np.divmod(np.flatnonzero(hull.support != 0), CHILDREN)
    weights = (WEIGHT_OF_A_CAMERA ** np.arange(hull.support.max(initial=0) + 1))[hull.support[cube, child]]
    scores = np.bincount(piece[cube], weights)[piece]
    best = np.zeros(len(numbers))
    np.maximum.at(best, hull.frames, scores)
    kept = (scores == best[hull.frames])[cube]
    cube, child = cube[kept], child[kept]
    cells = hull.corners.astype(np.int32).take(cube, axis=0) + CHILD_OFFSETS.astype(np.int32).take(child, axis=0)
    return Voxels(Ragged(cells, offsets_of(np.bincount(hull.frames[cube], minlength=len(numbers)))), numbers, voxel)


def _pieces(hull: Hull) -> np.ndarray:
    """A number for each cube, shared by those that touch. So a gap of up to three voxels never parts a limb."""
    from scipy.sparse import coo_array, csgraph

    if len(hull.frames) == 0:
        return hull.frames
    places = (hull.corners - hull.corners.min(axis=0)) // SIDE + 1
    strides = np.cumprod([1, *(places.max(axis=0) + 2)])
    keys = places @ strides[:3] + hull.frames * strides[3]
    order = keys.argsort()
    keys, steps = keys[order], np.array(list(product((-1, 0, 1), repeat=3))) @ strides[:3]
    neighbours = keys + steps[steps > 0, None]
    found = np.searchsorted(keys, neighbours).clip(max=len(keys) - 1)
    side, cube = np.nonzero(keys[found] == neighbours)
    graph = coo_array((np.ones(len(cube)), (order[cube], order[found[side, cube]])), shape=(len(keys),) * 2)
    return csgraph.connected_components(graph, directed=False)[1]


def _explained(subject: Voxels, footage: Footage) -> float:
    """Roughly, the subject's area in all the pictures over the foreground's."""
    if len(subject.cells.values) == 0:
        return 0
    points, area = subject.cells.values * subject.size, 0.0
    for camera in footage.cameras:
        across, down, depth = camera.projection[:, :3] @ points.T + camera.projection[:, 3:]
        column, row = across / depth, down / depth
        seen = (depth > 0) & (column >= 0) & (column < camera.shape[1]) & (row >= 0) & (row < camera.shape[0])
        if seen.any():
            pixels = max(1, subject.size * np.linalg.norm(camera.picture_axes[0]) / depth[seen].mean())
            squares = subject.frames[seen] << 32 | (column[seen] / pixels).astype(int) << 16
            area += pixels**2 * len(np.unique(squares | (row[seen] / pixels).astype(int)))
    return area / max(1, sum((runs.values[:, STOP] - runs.values[:, START]).sum() for runs in footage.runs))
