"""A contact sheet: for each sequence, rows of small pictures of the same few moments."""

import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure, SubFigure

from gpu_topsig.plots.style import COLOURS, FAINT, GREY, VERBATIM

TILE_INCHES = 1.6
HEADING_INCHES = 0.55
LETTERS_PER_TILE = 19


class Skeleton(NamedTuple):
    """Joints (joint, 2) as across and up, each one's parent or -1, and how far from the origin the tile reaches."""

    points: np.ndarray
    parents: Sequence[int]
    reach: float


class Curve(NamedTuple):
    """A series."""

    values: np.ndarray


Tile = np.ndarray | Skeleton | Curve  # an array is a mask, or RGB bytes


class Row(NamedTuple):
    """Some tiles side by side, with a caption over each, or none."""

    label: str
    tiles: Sequence[Tile]
    captions: Sequence[str] = ()


@dataclass
class Panel:
    """What is shown of one sequence."""

    name: str
    status: str = "ok"
    remark: str = ""  # its facts, or the reason why it is not ok
    rows: list[Row] = field(default_factory=list)


def contact_sheet(panels: Sequence[Panel], columns: int) -> Figure:
    """The panels, one above another. The figure is not one of pyplot's, so a notebook shows it once."""
    heights = [HEADING_INCHES + TILE_INCHES * len(panel.rows) for panel in panels]
    figure = _Sheet(figsize=(TILE_INCHES * max(columns, 4), sum(heights)), layout="constrained")
    parts = figure.subfigures(len(panels), 1, height_ratios=heights, squeeze=False)
    for panel, part in zip(panels, parts.flat, strict=True):
        _draw_panel(panel, part, columns)
    return figure


class _Sheet(Figure):
    def _repr_png_(self) -> bytes:
        """So that a notebook shows it, even if pyplot was never imported."""
        content = io.BytesIO()
        self.savefig(content, format="png")
        return content.getvalue()


def _draw_panel(panel: Panel, part: SubFigure, columns: int) -> None:
    heading = textwrap.fill(f"{panel.name}: {panel.status}. {panel.remark}", LETTERS_PER_TILE * max(columns, 4))
    colour = "black" if panel.status == "ok" else COLOURS[1]
    part.suptitle(heading, x=0.005, ha="left", fontsize="medium", color=colour, **VERBATIM)
    if not panel.rows:
        return
    for row, axes in zip(panel.rows, part.subplots(len(panel.rows), columns, squeeze=False), strict=True):
        axes[0].set_ylabel(row.label, color=GREY)
        for ax in axes[len(row.tiles) :]:
            ax.set_visible(False)
        for ax, tile in zip(axes, row.tiles, strict=False):
            _draw_tile(ax, tile)
        for ax, caption in zip(axes, row.captions, strict=False):
            ax.set_title(caption, fontsize="small", color=GREY, pad=2, **VERBATIM)


def _draw_tile(ax: Axes, tile: Tile) -> None:
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_color(FAINT)
    if isinstance(tile, Skeleton):
        bones = [tile.points[[joint, parent]] for joint, parent in enumerate(tile.parents) if parent >= 0]
        ax.add_collection(LineCollection(bones, colors=GREY))
        ax.plot(*tile.points.T, ".", color=COLOURS[0], markersize=4)
        ax.set(xlim=(-tile.reach, tile.reach), ylim=(-tile.reach, tile.reach), aspect="equal")
    elif isinstance(tile, Curve):
        ax.plot(tile.values, color=COLOURS[0], linewidth=1)
    elif tile.ndim == 2:
        ax.imshow(tile, cmap="gray_r", vmin=0, vmax=1)
    else:
        ax.imshow(tile)
