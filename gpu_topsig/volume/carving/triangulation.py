"""Roughly where the subject is and how large, from the middles and the extents of a few silhouettes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpu_topsig.columns import Ragged, join_ragged, offsets_of
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.geometry.cameras import Camera
from gpu_topsig.volume.footage import Footage

SAMPLE_FRAMES = 8


@dataclass(frozen=True)
class Location:
    """In the recording's own coordinates. All but `place` have a row for each sampled mask that shows the figure."""

    place: np.ndarray  # (3,): the subject's median position
    depths: np.ndarray  # how far in front of the camera the subject is
    lengths: np.ndarray  # the figure's width or its height, whichever is greater
    extents: np.ndarray  # (mask, 2): its width and height in pixels


def locate_subject(footage: Footage) -> Location:
    """Triangulate the subject in a few frames."""
    sample = footage.sample(SAMPLE_FRAMES)
    if len(sample) == 0:
        ever_shows = footage.has_foreground.any(axis=1)
        blank = [footage.cameras[index].name for index in np.flatnonzero(~ever_shows).tolist()]
        raise EmptySequenceError(f"No frame shows a figure to two cameras. Always blank: {', '.join(blank) or 'none'}.")

    cameras = sample.cameras
    shown = sample.has_foreground
    middles, extents = _middles_and_extents(join_ragged(sample.runs))
    middles = middles.reshape(len(cameras), len(sample), 2)
    extents = extents.reshape(len(cameras), len(sample), 2)
    places = _triangulate(cameras, middles, shown)
    depths = np.array([places @ camera.projection[2, :3] + camera.projection[2, 3] for camera in cameras])
    focal_lengths = np.array([np.linalg.norm(camera.picture_axes, axis=1) for camera in cameras])
    lengths = abs(depths) * (extents / focal_lengths[:, None]).max(axis=2)
    return Location(np.median(places, axis=0), depths=depths[shown], lengths=lengths[shown], extents=extents[shown])


def rays_through(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """The unit direction through each (column, row), ignoring the lens's distortion."""
    homogeneous = np.column_stack([pixels, np.ones(len(pixels))])
    directions = np.linalg.solve(camera.projection[:, :3], homogeneous.T).T
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def _middles_and_extents(runs: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """Each mask's middle and extent, as (column, row). They come from quartiles, which take no notice of specks."""
    rows, starts, stops = runs.values.T.astype(np.int64, order="C")
    lengths = stops - starts
    mask_of_run = np.arange(len(runs)).repeat(runs.lengths)
    # With every mask's pixels laid end to end, these are the places of each mask's three quartiles.
    mask_bounds = offsets_of(lengths)[runs.offsets]
    quartile_places = mask_bounds[:-1, None] + np.diff(mask_bounds)[:, None] * np.arange(1, 4) // 4

    def quartiles(values: np.ndarray) -> np.ndarray:
        """(mask, 3), for a value that each run has. A run counts once for each of its pixels."""
        order = np.argsort(mask_of_run << 32 | values, kind="stable")  # by mask, and then by value
        ranks = np.searchsorted(np.cumsum(lengths[order]), quartile_places, "right")
        return values[order[ranks.clip(max=len(order) - 1)]]

    left, middle_column, right = quartiles(starts + stops - 1).T / 2
    top, middle_row, bottom = quartiles(rows).T
    _, run_length, _ = quartiles(lengths).T
    widths = 2 * (right - left) + run_length
    heights = 2 * (bottom - top)
    return np.column_stack([middle_column, middle_row]), np.column_stack([widths, heights])


def _triangulate(cameras: Sequence[Camera], middles: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """For each frame, the point that is nearest, by least squares, to the rays through its figures' middles."""
    centres = np.array([camera.centre for camera in cameras])
    if np.ptp(centres, axis=0).max() <= 1e-9 * abs(centres).max():
        raise InputError("The calibrations put every camera in one place. Each camera needs its own.")
    rays = np.array([rays_through(camera, pixels) for camera, pixels in zip(cameras, middles, strict=True)])
    # (camera, frame, 3, 3): takes a vector to its part at right angles to the ray.
    across_ray = (np.eye(3) - rays[..., None] * rays[..., None, :]) * shown[..., None, None]
    return np.einsum("fij,cfjk,ck->fi", np.linalg.pinv(across_ray.sum(axis=0)), across_ray, centres)
