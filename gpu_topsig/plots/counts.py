"""A signature of counts, vector by vector."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from gpu_topsig.errors import InputError
from gpu_topsig.plots.style import ABOVE, GREY, VERBATIM, Picture, add_legend, colour, prepare, unframe
from gpu_topsig.topology.cubical.planes import PLANES

PITCH = 1.18  # from the start of H0 to the start of H1, where a vector is 1 wide
ALIVE_ALPHA = 0.3


def signature(counts: ArrayLike, *, planes: Sequence[str] | None = None, ax: Axes | None = None) -> Picture:
    """One signature (plane, dimension, entry): for each window, the bars alive and those born.

    Angles ignore scale, so each vector is drawn to its own greatest count, which stands beside it.
    `planes` names the rows; a row of a store's dataset brings its own names.
    """
    vectors = np.asarray(counts, float)
    if vectors.ndim != 3 or vectors.shape[1] > 2 or vectors.shape[2] % 2 or vectors.size == 0:
        raise InputError(f"One signature has shape (plane, dimension, 2 * windows), not {vectors.shape}.")
    if planes is None:
        planes = np.asarray(getattr(counts, "plane", PLANES)).tolist()
    if len(planes) != len(vectors):
        raise InputError(f"This signature has {len(vectors)} planes, but there are names for {len(planes)}.")

    dimensions = np.arange(vectors.shape[1])
    figure, ax = prepare(ax, (7, 1.1 + 0.42 * len(vectors)))
    for row, dimension in np.ndindex(vectors.shape[:2]):
        _draw_vector(ax, vectors[row, dimension], PITCH * dimension, -row, colour(dimension))
    ax.set(xlim=(-0.02, len(dimensions) * PITCH - 0.05), ylim=(0.9 - len(vectors), 1))
    ax.set_xticks(PITCH * dimensions + 0.5, [f"H{dimension} by window" for dimension in dimensions])
    ax.set_yticks(0.25 - np.arange(len(vectors)), planes, **VERBATIM)
    handles = [Patch(color=GREY, alpha=ALIVE_ALPHA, linewidth=0), Patch(color=GREY, linewidth=0)]
    add_legend(ax, handles, ["alive", "born"], **ABOVE)
    unframe(ax)
    return figure, ax


def _draw_vector(ax: Axes, vector: np.ndarray, left: float, floor: float, ink: str) -> None:
    peak = vector.max()
    alive, born = (floor + 0.82 * vector / (peak or 1)).reshape(-1, 2).T
    edges = np.linspace(left, left + 1, len(alive) + 1)
    ax.stairs(alive, edges, baseline=floor, fill=True, color=ink, alpha=ALIVE_ALPHA, linewidth=0)
    # Births are narrow columns: steps that drop to the floor between windows.
    sides = (edges[:-1, None] + np.array([0.28, 0.72]) / len(born)).ravel()
    columns = np.column_stack([born, np.full_like(born, floor)]).ravel()[:-1]
    ax.stairs(columns, sides, baseline=floor, fill=True, color=ink, linewidth=0)
    ax.plot(edges[[0, -1]], [floor, floor], color=ink, linewidth=0.5)
    ax.text(left + 1.02, floor, f"{peak:,.0f}" if peak >= 10 else f"{peak:.2g}", color=GREY, fontsize="x-small")
