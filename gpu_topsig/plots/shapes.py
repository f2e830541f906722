"""An aligned stack, frame by frame and as the solid that its frames sweep out, and any shape with its transform."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.patches import Annulus, Patch
from numpy.typing import ArrayLike
from scipy import ndimage

from gpu_topsig.backend.devices import CPU, to_host
from gpu_topsig.backend.interchange import as_host_array
from gpu_topsig.backend.primitives import Array
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.gait.signatures import NO_CUBE
from gpu_topsig.plots.style import ABOVE, FAINT, GREY, Picture, add_legend, colour, prepare, unframe
from gpu_topsig.shape.arrays import even_directions, pht
from gpu_topsig.topology.cubical.octants import VoxelKind
from gpu_topsig.topology.cubical.planes import direction
from gpu_topsig.topology.cubical.stacks import pack
from gpu_topsig.topology.cubical.surface import levels, unit_cubes

STRIP_INCHES = 9

# A surface is painted in an oblique view, with time running away to the right.
FACE_PIXELS = 400  # the longer side of the nearest frame
DEPTH_PIXELS = 560  # how far time runs across the picture
RISE = 0.3  # rows that time climbs for each column
LIGHT = np.array([-0.45, -0.7, 0.55])  # towards it, as (later, downward, rightward)

# A transform is drawn as a ring of spokes round its shape. These are in units of the shape's greatest radius.
SPOKES = 180
RING_MIDDLE = 2.2  # where the centroid's height lies on each spoke
SHORTEST_BAR = 0.03  # a rough surface has thousands of shorter ones, which would hide the rest


def stack(aligned: Array, *, frames: int = 8, ax: Axes | None = None) -> Picture:
    """Draw evenly spaced frames of a stack side by side, each over the mean frame in grey.

    Parameters
    ----------
    aligned : array of bool, shape (frame, row, column)
        A stack, as `align` returns it.
    frames : int, default 8
        How many frames to show.
    ax : Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.

    Returns
    -------
    figure : Figure
        The whole figure.
    ax : Axes
        The axes that hold the picture.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> aligned = ts.align(ts.read("topsig-demo/walks/001/nm-01/090"))
    >>> figure, ax = ts.plots.stack(aligned, frames=5, ax=Figure().add_subplot())
    >>> figure.savefig("stack.png")
    """
    voxels = _booleans(aligned)
    if frames < 1:
        raise InputError(f"frames must be at least 1, not {frames}.")
    shown = np.unique(np.linspace(0, len(voxels) - 1, frames).round().astype(int))
    _, down, across = _bounds(voxels)
    tiles = np.pad(voxels[:, down, across], ((0, 0), (1, 1), (2, 2)))
    _, rows, columns = tiles.shape

    strip_height = np.clip(STRIP_INCHES * rows / (columns * len(shown)), 0.5, 3.5)
    figure, ax = prepare(ax, (STRIP_INCHES, strip_height + 0.6))
    ax.imshow(_strip(tiles, shown))
    ax.set_xticks(columns * (np.arange(len(shown)) + 0.5), [str(frame) for frame in shown])
    ax.set(yticks=[], xlabel="frame")
    unframe(ax)
    return figure, ax


def surface(aligned: Array, plane: str = "bottom", *, ax: Axes | None = None) -> Picture:
    """Draw the surface whose barcodes make the signature, with time running away to the right.

    Parameters
    ----------
    aligned : array of bool, shape (frame, row, column)
        A stack, as `align` returns it.
    plane : str, default "bottom"
        The colour shows the distance from this plane: dark where the filtration starts, and light where it ends.
    ax : Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.

    Returns
    -------
    figure : Figure
        The whole figure.
    ax : Axes
        The axes that hold the picture.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> aligned = ts.align(ts.read("topsig-demo/walks/001/nm-01/090"))
    >>> figure, ax = ts.plots.surface(aligned, "left", ax=Figure().add_subplot())
    >>> figure.savefig("surface.png")
    """
    away_from_plane = direction(plane)
    cubes = unit_cubes(_booleans(aligned))
    if not cubes.any():
        raise EmptySequenceError(NO_CUBE)
    image = _paint(cubes[_bounds(cubes)], away_from_plane)
    opaque = image[..., 3] > 0

    figure, ax = prepare(ax, (6.5, 4.2))
    ax.imshow(image[_bounds(opaque)])
    _add_time_arrow(ax)
    ax.set_axis_off()
    return figure, ax


def transform(
    mask: ArrayLike, *, spacing: ArrayLike | None = None, voxels: VoxelKind = "points", ax: Axes | None = None
) -> Picture:
    """Draw a shape, ringed by its persistent homology transform.

    Each spoke holds the bars of the direction in which it points, with height growing outward. A bar that never dies
    is a dot at its birth, and the very shortest bars are left out. A volume is seen along its first axis, with the
    directions that lie across that axis.

    Parameters
    ----------
    mask, spacing, voxels
        One shape, as `pht` takes it.
    ax : Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.

    Returns
    -------
    figure : Figure
        The whole figure.
    ax : Axes
        The axes that hold the picture.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> cup = np.array([[1, 0, 1], [1, 0, 1], [1, 1, 1]])
    >>> figure, ax = ts.plots.transform(cup, ax=Figure().add_subplot())
    >>> figure.savefig("transform.png")
    """
    mask = as_host_array(mask)
    spokes = even_directions(SPOKES, axes=2)
    directions = np.pad(spokes, [(0, 0), (int(mask.ndim == 3), 0)])
    barcodes = pht(mask, directions, voxels=voxels, spacing=spacing, device="cpu")
    thickness = np.count_nonzero(mask.reshape(-1, *mask.shape[-2:]), axis=0)
    steps = np.ones(2) if spacing is None else np.asarray(spacing, float)[-2:]
    centroid = ndimage.center_of_mass(thickness) * steps
    radius = np.linalg.norm(np.argwhere(thickness) * steps - centroid, axis=1).max() + np.linalg.norm(steps) / 2

    figure, ax = prepare(ax, (5.5, 5.8))
    (top, left), (bottom, right) = (np.array([[0, 0], thickness.shape]) - 0.5) * steps / radius - centroid / radius
    shown = np.ma.masked_equal(thickness / thickness.max(), 0)
    ax.imshow(shown, cmap="Greys", vmin=-0.3, vmax=1.3, extent=(left, right, bottom, top))
    ax.add_patch(Annulus((0, 0), RING_MIDDLE + 1, width=2, color=FAINT, alpha=0.5, linewidth=0))
    for dimension in range(mask.ndim):
        lines, dots = [], []
        for spoke, barcode in zip(spokes, barcodes, strict=True):
            bars = RING_MIDDLE + (barcode[dimension] - centroid @ spoke) / radius
            lengths = bars[:, 1] - bars[:, 0]
            lines += list(bars[(lengths > SHORTEST_BAR) & (lengths < np.inf), :, None] * spoke[::-1])
            dots.append(bars[lengths == np.inf, :1] * spoke[::-1])
        ax.add_collection(LineCollection(lines, colors=colour(dimension), linewidths=1.5, alpha=0.5))
        ax.plot(*np.concatenate(dots).T, ".", color=colour(dimension), markersize=2)
    handles = [Patch(color=colour(dimension)) for dimension in range(mask.ndim)]
    add_legend(ax, handles, ["H0", "H1", "H2"][: mask.ndim], **ABOVE | {"ncols": 3})
    ax.set(xlim=(-RING_MIDDLE - 1, RING_MIDDLE + 1), ylim=(RING_MIDDLE + 1, -RING_MIDDLE - 1))
    ax.set_axis_off()
    return figure, ax


def _booleans(aligned: Array) -> np.ndarray:
    packed = pack([to_host(aligned)], CPU)  # refuses what the engines would
    voxels = packed.unpack(0)
    if not voxels.any():
        raise EmptySequenceError("The stack is blank.")
    return voxels


def _bounds(mask: np.ndarray) -> tuple[slice, ...]:
    """The smallest box that holds all that is true."""
    return ndimage.find_objects(mask.view(np.uint8))[0]


def _strip(tiles: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """An RGBA image of the `shown` tiles side by side, each over the mean of all the tiles."""
    figures = np.hstack(list(tiles[shown]))
    means = np.tile(tiles.mean(axis=0), len(shown))
    image = np.empty((*figures.shape, 4))
    image[..., :3] = np.where(figures[..., None], to_rgb(colour(0)), to_rgb(GREY))
    image[..., 3] = np.where(figures, 1, 0.35 * means)
    return image


def _add_time_arrow(ax: Axes) -> None:
    _, right = ax.get_xlim()
    bottom, _ = ax.get_ylim()
    length = 0.3 * DEPTH_PIXELS
    x = right - 1.5 * length
    y = bottom - 0.1 * length
    head = (x + length, y - RISE * length)
    arrow = {"arrowstyle": "->", "color": GREY, "linewidth": 0.9}
    ax.annotate("time", head, xytext=(x, y), arrowprops=arrow, color=GREY, fontsize="small", ha="right", va="center")


def _paint(cubes: np.ndarray, direction: tuple[int, ...]) -> np.ndarray:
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
