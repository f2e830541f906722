"""Exact pictures of simple shapes, and carving by OpenCV's own projection."""

import cv2
import numpy as np

from gpu_topsig.geometry.rig import camera_ring, photograph, play
from gpu_topsig.geometry.walkers import Walker

VOXEL = 0.04


def ring(count=5, shape=(121, 161), focal=170):
    """Odd sizes keep the rig's axis off the edge between two pixels, where rounding could go either way."""
    return camera_ring(count, shape=shape, focal=focal)


def rally(strokes=("forehand",), seed=0):
    rng = np.random.default_rng(seed)
    return play(Walker.random(rng), strokes, rng)


def filmed(cameras, bodies):
    return [np.array([photograph(camera, body) for body in bodies]) for camera in cameras]


def _rays(camera):
    pixels = np.indices(camera.shape)[::-1].reshape(2, -1).T.astype(float)
    criteria = cv2.TERM_CRITERIA_COUNT, 30, 0
    flat = cv2.undistortImagePoints(pixels[:, None], camera.intrinsics, camera.distortion, None, criteria)
    return camera.rays(flat.reshape(-1, 2))


def sphere_seen_by(camera, centre, radius):
    offset = np.asarray(centre) - camera.centre
    return (_rays(camera) @ offset >= np.sqrt(offset @ offset - radius**2)).reshape(camera.shape)


def box_seen_by(camera, low, high):
    with np.errstate(divide="ignore"):
        crossings = (np.array([low, high]) - camera.centre)[:, None] / _rays(camera)
    return (crossings.min(axis=0).max(axis=1) <= crossings.max(axis=0).min(axis=1)).reshape(camera.shape)


def grid(low, high):
    return np.argwhere(np.ones(np.subtract(high, low) + 1)) + low


def carve_with_opencv(cameras, masks, cells, seen_by):
    kept, votes = np.ones(len(cells), bool), np.zeros(len(cells))
    for camera, mask in zip(cameras, masks, strict=True):
        points = VOXEL * cells @ camera.pose[:, :3].T + camera.pose[:, 3]
        pixels = cv2.projectPoints(points, np.zeros(3), np.zeros(3), camera.intrinsics, camera.distortion)[0]
        column, row = np.floor(pixels.reshape(-1, 2).clip(-9, 1e6) + 0.5).astype(int).T
        seen = (points[:, 2] > 0) & (column >= 0) & (column < mask.shape[1]) & (row >= 0) & (row < mask.shape[0])
        kept[seen] &= mask[row[seen], column[seen]]
        votes += seen
    return cells[kept & (votes >= seen_by)]


def as_set(cells):
    return set(map(tuple, cells.tolist()))
