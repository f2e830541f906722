"""Signatures of counts: the papers', vector by vector, and the located one, on the body."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from gpu_topsig.errors import InputError
from gpu_topsig.gait.alignment import GRID_COLUMNS, GRID_ROWS
from gpu_topsig.gait.matchers.bands import BAND_EDGES, STRIP_ROWS
from gpu_topsig.plots.style import ABOVE, FAINT, GREY, VERBATIM, Picture, add_legend, colour, prepare, unframe
from gpu_topsig.topology.cubical.planes import PLANES

# A vector is 1 wide, and its row is 1 high.
COLUMN_SPACING = 1.18  # from the start of H0 to the start of H1
PEAK_HEIGHT = 0.82
ALIVE_ALPHA = 0.3

INK = LinearSegmentedColormap.from_list("ink", ["#1D222800", "#1D2228FF"])
FULL_INK = 98  # the percentile of a figure's occupied cells from which they are black


class Box(NamedTuple):
    """A place on axes whose vertical coordinate grows downward."""

    left: float
    top: float
    width: float
    height: float

    @property
    def bottom(self) -> float:
        """Its lower edge."""
        return self.top + self.height


def signature(counts: ArrayLike, *, planes: Sequence[str] | None = None, ax: Axes | None = None) -> Picture:
    """Draw one signature: for each window, the bars that are alive and those that are born.

    Angles ignore scale, so each vector is drawn to its own greatest count, which is written beside it.

    Parameters
    ----------
    counts : array_like, shape (plane, dimension, 2 * windows)
        A signature of the gait method or the volume method.
    planes : sequence of str, optional
        The rows' names. A row of a store's dataset brings its own, and otherwise they are the eight usual planes.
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
    >>> store = ts.open_store("topsig-demo/walks.zarr")
    >>> counts = store.dataset()["signature"].sel(sequence="001/nm-01/090")
    >>> figure, ax = ts.plots.signature(counts, ax=Figure().add_subplot())
    >>> figure.savefig("signature.png")
    """
    vectors = np.asarray(counts, float)
    if vectors.ndim != 3 or vectors.shape[1] > 2 or vectors.shape[2] % 2 or vectors.size == 0:
        raise InputError(f"One signature has shape (plane, dimension, 2 * windows), not {vectors.shape}.")
    if planes is None:
        planes = np.asarray(getattr(counts, "plane", PLANES)).tolist()
    if len(planes) != len(vectors):
        raise InputError(f"This signature has {len(vectors)} planes, but there are names for {len(planes)}.")

    figure, ax = prepare(ax, (7, 1.1 + 0.42 * len(planes)))
    for row, dimension in np.ndindex(vectors.shape[:2]):
        _draw_vector(ax, vectors[row, dimension], left=COLUMN_SPACING * dimension, floor=-row, ink=colour(dimension))
    _label_vectors(ax, planes, dimension_count=vectors.shape[1])
    return figure, ax


def located(counts: ArrayLike, *, ax: Axes | None = None) -> Picture:
    """Draw one located signature: how many events of any kind each cell of the body's grid has.

    Darkness follows the square root of the count, as in the matchers. Lines part the bands that they compare.

    Parameters
    ----------
    counts : array_like, shape (cell row, cell column, ...)
        A located signature. Any further dimensions are added up, so a selection of its corners or events will do.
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
    >>> counts = ts.open_store("topsig-demo/walks.zarr").dataset()["located"].sel(sequence="001/nm-01/090")
    >>> figure, ax = ts.plots.located(counts, ax=Figure().add_subplot())
    >>> figure.savefig("located.png")
    """
    cells = np.asarray(counts, float)
    if cells.shape[:2] != (GRID_ROWS, GRID_COLUMNS) or not (cells >= 0).all():
        raise InputError(
            f"One located signature is counts of shape ({GRID_ROWS}, {GRID_COLUMNS}, ...). These have {cells.shape}."
        )
    figure, ax = prepare(ax, (3.4, 3.7))
    draw_figure(ax, cells.reshape(GRID_ROWS, GRID_COLUMNS, -1).sum(axis=2), Box(0, 0, GRID_COLUMNS, GRID_ROWS))
    edges = STRIP_ROWS * np.array(BAND_EDGES)
    ax.hlines(edges, 0, GRID_COLUMNS, color=FAINT, linewidth=0.8, zorder=-1)
    ax.set_yticks(edges[1:] - STRIP_ROWS / 2, [f"band {number}" for number in range(1, len(edges))])
    ax.set(xlim=(0, GRID_COLUMNS), ylim=(GRID_ROWS, 0), xticks=[], aspect="equal")
    unframe(ax)
    return figure, ax


def draw_figure(ax: Axes, counts: np.ndarray, box: Box, strength: float = 1) -> None:
    """Counts (row, column) as a figure in ink, of which the darkest has this `strength`."""
    roots = np.sqrt(counts)
    full = np.percentile(roots[roots > 0], FULL_INK) if roots.any() else 1
    draw_cells(ax, roots.clip(0, full), box, cmap=INK, norm=Normalize(0, full / strength))


def draw_cells(ax: Axes, values: np.ndarray, box: Box, *, cmap: Colormap | str, norm: Normalize) -> None:
    """Values (row, column) as a smooth picture that fills the box."""
    extent = (box.left, box.left + box.width, box.bottom, box.top)
    ax.imshow(values, cmap, norm, extent=extent, origin="upper", interpolation="spline16", interpolation_stage="data")


def _draw_vector(ax: Axes, vector: np.ndarray, *, left: float, floor: float, ink: str) -> None:
    peak = vector.max()
    heights = floor + PEAK_HEIGHT * vector / (peak or 1)
    alive = heights[0::2]
    born = heights[1::2]
    edges = np.linspace(left, left + 1, len(alive) + 1)
    ax.stairs(alive, edges, baseline=floor, fill=True, color=ink, alpha=ALIVE_ALPHA, linewidth=0)

    # Births are narrow columns: steps that drop to the floor between windows.
    sides = edges[:-1, None] + np.array([0.28, 0.72]) / len(born)
    steps = np.full(sides.size - 1, floor, float)
    steps[0::2] = born
    ax.stairs(steps, sides.ravel(), baseline=floor, fill=True, color=ink, linewidth=0)

    ax.plot([left, left + 1], [floor, floor], color=ink, linewidth=0.5)
    peak_text = f"{peak:,.0f}" if peak >= 10 else f"{peak:.2g}"
    ax.text(left + 1.02, floor, peak_text, color=GREY, fontsize="x-small")


def _label_vectors(ax: Axes, planes: Sequence[str], dimension_count: int) -> None:
    dimensions = np.arange(dimension_count)
    ax.set(xlim=(-0.02, dimension_count * COLUMN_SPACING - 0.05), ylim=(0.9 - len(planes), 1))
    ax.set_xticks(COLUMN_SPACING * dimensions + 0.5, [f"H{dimension} by window" for dimension in dimensions])
    ax.set_yticks(0.25 - np.arange(len(planes)), planes, **VERBATIM)
    alive = Patch(color=GREY, alpha=ALIVE_ALPHA, linewidth=0)
    born = Patch(color=GREY, linewidth=0)
    add_legend(ax, [alive, born], ["alive", "born"], **ABOVE)
    unframe(ax)
