"""Paints cubes (frame, row, column) in an oblique view, with time running away to the right."""

import numpy as np
from matplotlib import colormaps
from scipy import ndimage

from gpu_topsig.topology.cubical.surface import levels

FACE_PIXELS = 400  # the longer side of the nearest frame
DEPTH_PIXELS = 560  # how far time runs across the picture
RISE = 0.3  # rows that time climbs for each column
LIGHT = np.array([-0.45, -0.7, 0.55])  # towards it, as (later, downward, rightward)


def paint(cubes: np.ndarray, direction: tuple[int, ...]) -> np.ndarray:
    """An RGBA image of the cubes, coloured by their level along `direction`, on a transparent ground."""
    nearest = _nearest_cubes(cubes)
    covered = nearest >= 0
    positions = np.column_stack(np.unravel_index(nearest[covered], cubes.shape))  # of each covered pixel's cube

    distances = levels(positions, direction)
    shades = 0.12 + 0.83 * (distances - distances.min()) / max(1, np.ptp(distances))
    colours = colormaps["viridis"](shades)[:, :3]
    lit = colours * _brightness(cubes, positions)[:, None]
    pale = 0.4 + 0.6 * colours  # for the first frame, so that the figure can be made out
    in_first_frame = positions[:, :1] == 0

    image = np.zeros((*nearest.shape, 4))
    image[covered, :3] = np.where(in_first_frame, pale, lit).clip(0, 1)
    image[covered, 3] = 1
    return image


def _nearest_cubes(cubes: np.ndarray) -> np.ndarray:
    """The flat index of the cube that shows at each pixel, or -1. Frames are painted from back to front."""
    frames, rows, columns = cubes.shape
    zoom = FACE_PIXELS / max(rows, columns)
    face = _magnified(rows, zoom)[:, None] * columns + _magnified(columns, zoom)  # flat indices into one frame
    height, width = face.shape
    climb = round(RISE * DEPTH_PIXELS)
    nearest = np.full((height + climb, width + DEPTH_PIXELS), -1)
    for depth in reversed(range(DEPTH_PIXELS)):
        frame = depth * frames // DEPTH_PIXELS
        top = climb - round(RISE * depth)
        window = nearest[top : top + height, depth : depth + width]
        np.add(face, frame * rows * columns, out=window, where=cubes[frame].take(face))
    return nearest


def _magnified(length: int, zoom: float) -> np.ndarray:
    """The index of the cube under each pixel, along a side of this length."""
    pixels = np.arange(np.ceil(length * zoom))
    return (pixels / zoom).astype(int).clip(max=length - 1)


def _brightness(cubes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Diffuse light on a smoothed copy, since the cubes' own faces would show only their steps."""
    frames, rows, columns = cubes.shape
    smooth = ndimage.gaussian_filter(np.pad(cubes, 1), (0.8, 1.3, 1.3), output=np.float32, mode="constant")
    padded_positions = positions + 1
    slopes = []
    for step in np.eye(3, dtype=int):
        before = smooth[tuple((padded_positions - step).T)]
        after = smooth[tuple((padded_positions + step).T)]
        slopes.append(before - after)

    time_stretch = DEPTH_PIXELS / frames * max(rows, columns) / FACE_PIXELS
    normals = np.column_stack(slopes) / [time_stretch, 1, 1]
    facing = normals @ LIGHT / np.linalg.norm(normals, axis=1).clip(min=1e-9)
    return 0.68 + 0.42 * facing
