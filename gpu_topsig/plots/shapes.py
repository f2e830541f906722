"""An aligned stack, frame by frame and as the solid that its frames sweep out."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from scipy import ndimage

from gpu_topsig.backend.devices import CPU, to_host
from gpu_topsig.backend.primitives import Array
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.gait.pipeline import NO_CUBE
from gpu_topsig.plots.style import COLOURS, GREY, Picture, prepare, unframe
from gpu_topsig.topology.cubical.planes import direction
from gpu_topsig.topology.cubical.stacks import pack
from gpu_topsig.topology.cubical.surface import levels, unit_cubes

FACE_PIXELS = 400  # the longer side of the nearest frame
DEPTH_PIXELS = 560  # how far time runs across the picture
RISE = 0.3  # rows that time climbs for each column
LIGHT = np.array([-0.45, -0.7, 0.55])  # towards it, as (later, downward, rightward)


def stack(aligned: Array, *, frames: int = 8, ax: Axes | None = None) -> Picture:
    """So many evenly spaced frames of a stack (frame, row, column), side by side, over its mean frame."""
    voxels = _booleans(aligned)
    if frames < 1:
        raise InputError(f"frames must be at least 1, not {frames}.")
    shown = np.unique(np.linspace(0, len(voxels) - 1, frames).round().astype(int))
    _, down, across = _bounds(voxels)
    voxels = np.pad(voxels[:, down, across], ((0, 0), (1, 1), (2, 2)))
    _, rows, columns = voxels.shape
    figure, ax = prepare(ax, (9, np.clip(9 * rows / (columns * len(shown)), 0.5, 3.5) + 0.6))

    strip = np.hstack(list(voxels[shown]))
    image = np.empty((*strip.shape, 4))
    image[..., :3] = np.where(strip[..., None], to_rgb(COLOURS[0]), to_rgb(GREY))
    image[..., 3] = np.where(strip, 1, 0.35 * np.tile(voxels.mean(axis=0), len(shown)))
    ax.imshow(image)
    ax.set_xticks(columns * (np.arange(len(shown)) + 0.5), list(map(str, shown)))
    ax.set(yticks=[], xlabel="frame")
    unframe(ax)
    return figure, ax


def surface(aligned: Array, plane: str = "bottom", *, ax: Axes | None = None) -> Picture:
    """The surface whose barcodes make the signature, with time running away to the right.

    Its colour is the distance from `plane`, dark where the filtration starts and light where it ends.
    """
    towards, cubes = direction(plane), unit_cubes(_booleans(aligned))
    if not cubes.any():
        raise EmptySequenceError(NO_CUBE)
    cubes = cubes[_bounds(cubes)]
    seen = _nearest_cubes(cubes)
    hits = np.column_stack(np.unravel_index(seen[seen >= 0], cubes.shape))
    distances = levels(hits, towards)
    shades = 0.12 + 0.83 * (distances - distances.min()) / max(1, np.ptp(distances))

    image = np.zeros((*seen.shape, 4))
    image[seen >= 0] = colormaps["viridis"](shades)
    paint = image[seen >= 0, :3]
    is_cut = hits[:, :1] == 0  # the first frame, paler so that the figure can be made out
    image[seen >= 0, :3] = np.where(is_cut, 0.4 + 0.6 * paint, paint * _brightness(cubes, hits)[:, None])
    figure, ax = prepare(ax, (6.5, 4.2))
    ax.imshow(image.clip(0, 1)[_bounds(seen >= 0)])
    _add_time_arrow(ax)
    ax.set_axis_off()
    return figure, ax


def _booleans(aligned: Array) -> np.ndarray:
    voxels = pack([np.asarray(to_host(aligned))], CPU).unpack(0)  # refuses what the engines would
    if not voxels.any():
        raise EmptySequenceError("The stack is blank.")
    return voxels


def _bounds(mask: np.ndarray) -> tuple[slice, ...]:
    return ndimage.find_objects(mask.view(np.uint8))[0]


def _nearest_cubes(cubes: np.ndarray) -> np.ndarray:
    """An oblique view, painted from back to front: the flat index of the cube at each pixel, or -1."""
    frames, rows, columns = cubes.shape
    zoom = FACE_PIXELS / max(rows, columns)
    down, across = ((np.arange(np.ceil(side * zoom)) / zoom).astype(int).clip(max=side - 1) for side in (rows, columns))
    pixels = down[:, None] * columns + across
    climb = round(RISE * DEPTH_PIXELS)
    seen = np.full((len(down) + climb, len(across) + DEPTH_PIXELS), -1)
    for depth in reversed(range(DEPTH_PIXELS)):
        frame, top = depth * frames // DEPTH_PIXELS, climb - round(RISE * depth)
        window = seen[top : top + len(down), depth : depth + len(across)]
        np.add(pixels, frame * rows * columns, out=window, where=cubes[frame].take(pixels))
    return seen


def _brightness(cubes: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Diffuse light on a smoothed copy, since the cubes' own faces would show only their steps."""
    frames, rows, columns = cubes.shape
    stretch = np.array([DEPTH_PIXELS / frames * max(rows, columns) / FACE_PIXELS, 1, 1])
    smooth = ndimage.gaussian_filter(np.pad(cubes, 1), (0.8, 1.3, 1.3), output=np.float32, mode="constant")
    steps = np.eye(3, dtype=int)
    slopes = [smooth[tuple((hits + 1 - step).T)] - smooth[tuple((hits + 1 + step).T)] for step in steps]
    normals = np.column_stack(slopes) / stretch
    facing = normals @ LIGHT / np.linalg.norm(normals, axis=1).clip(min=1e-9)
    return 0.68 + 0.42 * facing


def _add_time_arrow(ax: Axes) -> None:
    right, bottom = ax.get_xlim()[1], ax.get_ylim()[0]
    length = 0.3 * DEPTH_PIXELS
    tail = right - 1.5 * length, bottom - 0.1 * length
    head = tail[0] + length, tail[1] - RISE * length
    arrow = {"arrowstyle": "->", "color": GREY, "linewidth": 0.9}
    ax.annotate("time", head, tail, arrowprops=arrow, color=GREY, fontsize="small", ha="right", va="center")
