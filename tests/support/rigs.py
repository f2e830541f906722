"""Exact pictures of simple shapes, and carving by OpenCV's own projection."""

import cv2
import numpy as np

from gpu_topsig.backend.devices import CPU
from gpu_topsig.columns import Ragged
from gpu_topsig.geometry.rig import camera_ring, photograph, play
from gpu_topsig.geometry.walkers import Walker
from gpu_topsig.volume.footage import Footage
from gpu_topsig.volume.lenses import CHILD_OFFSETS
from gpu_topsig.volume.parameters import VolumeParameters
from gpu_topsig.volume.subject import carve_subject
from gpu_topsig.volume.units_and_axes import rays_through

VOXEL = 0.04
BARREL = np.array([-0.3, 0.08, 0.002, -0.003, 0.01, 0.02, 0, 0, 0.001, 0, -0.001, 0])  # coefficients of distortion


def ring(count=5, shape=(121, 161), focal=170):
    """Odd sizes keep the rig's axis off the edge between two pixels, where rounding could go either way."""
    return camera_ring(count, shape=shape, focal=focal)


def rally(strokes=("forehand",), seed=0):
    rng = np.random.default_rng(seed)
    return play(Walker.random(rng), strokes, rng)


def filmed(cameras, bodies):
    return [np.array([photograph(camera, body) for body in bodies]) for camera in cameras]


def runs_of(mask):
    """(row, start, stop) for each run of a boolean picture, in reading order."""
    rows, edges = np.nonzero(np.diff(mask, prepend=False, append=False))
    return np.column_stack([rows[::2], edges[::2], edges[1::2]]).astype(np.int16)


def footage_of(cameras, masks):
    """Footage from booleans (camera, frame, row, column)."""
    runs = [Ragged.from_rows([runs_of(mask) for mask in frames]) for frames in masks]
    return Footage(cameras, runs, np.arange(len(runs[0])))


def carved(footage, device=CPU, **settings):
    return carve_subject(footage, VolumeParameters(**settings), device)


def _rays(camera):
    pixels = np.indices(camera.shape)[::-1].reshape(2, -1).T.astype(float)
    if camera.distortion.any():
        criteria = cv2.TERM_CRITERIA_COUNT, 30, 0
        pixels = cv2.undistortImagePoints(pixels[:, None], camera.intrinsics, camera.distortion, None, criteria)
    return rays_through(camera, pixels.reshape(-1, 2))


def sphere_seen_by(camera, centre, radius):
    offset = np.asarray(centre) - camera.centre
    return (_rays(camera) @ offset >= np.sqrt(offset @ offset - radius**2)).reshape(camera.shape)


def box_seen_by(camera, low, high):
    with np.errstate(divide="ignore"):
        crossings = (np.array([low, high]) - camera.centre)[:, None] / _rays(camera)
    return (crossings.min(axis=0).max(axis=1) <= crossings.max(axis=0).min(axis=1)).reshape(camera.shape)


def grid(low, high):
    return np.argwhere(np.ones(np.subtract(high, low) + 1)) + low


BODY = grid((-20, -28, -4), (26, 28, 54))  # the voxels that a player can reach


def carve_with_opencv(cameras, masks, cells, seen_by):
    votes = np.zeros(len(cells))
    for camera, mask in zip(cameras, masks, strict=True):
        points = VOXEL * cells @ camera.pose[:, :3].T + camera.pose[:, 3]
        pixels = cv2.projectPoints(points, np.zeros(3), np.zeros(3), camera.intrinsics, camera.distortion)[0]
        column, row = np.floor(pixels.reshape(-1, 2).clip(-9, 1e6) + 0.5).astype(int).T
        seen = (points[:, 2] > 0) & (column >= 0) & (column < mask.shape[1]) & (row >= 0) & (row < mask.shape[0])
        kept = ~seen
        kept[seen] = mask[row[seen], column[seen]]
        cells, votes = cells[kept], (votes + seen)[kept]
    return cells[votes >= seen_by]


def as_set(cells):
    return set(map(tuple, cells.tolist()))


def frames_of(voxels):
    """Each frame's voxels in one order, to compare."""
    return [cells[np.lexsort(cells.T)].astype(int).tobytes() for cells in voxels.cells]


def hull_of(hull, frame):
    cube, child = np.nonzero(hull.words >> np.uint64(frame) & np.uint64(1))
    return hull.corners[cube] + CHILD_OFFSETS[child]


def assert_same(found, expected):
    assert frames_of(found) == frames_of(expected)


def grids_of(figure):
    cells = figure.cells.values - figure.cells.values.min(axis=0)
    grids = np.zeros((len(figure), *cells.max(axis=0) + 1), bool)
    grids[figure.frames, *cells.T] = True
    return grids
