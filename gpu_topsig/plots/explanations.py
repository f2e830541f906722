"""A probe beside its matches, and what makes up their distances."""

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.ndimage import gaussian_filter

from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Differences
from gpu_topsig.plots.counts import INK, Box, draw_cells, draw_figure
from gpu_topsig.plots.style import COLOURS, FAINT, GREY, VERBATIM, Picture, add_legend, prepare, unframe
from gpu_topsig.recognition.explain.matches import Match
from gpu_topsig.recognition.output import shortened

FORMATS = ("png", "pdf", "svg", "jpg", "jpeg")
DOTS_PER_INCH = 150
TRUETYPE = 42  # Matplotlib's default for a PDF is Type 3 fonts, which many publishers refuse
RIGHT, WRONG, NEUTRAL, SECOND = COLOURS[0], COLOURS[1], COLOURS[7], GREY
HEAT = LinearSegmentedColormap.from_list(
    "heat", ["#FFE27A00", "#FFD75E50", "#FDA92FC0", "#EE6A1C", "#C9241F", "#7A0A2A"]
)
HEAT_BLUR = 0.6  # in cells, so that the eye sees regions and not the grid

# The page is laid out in inches, from its top left corner.
WIDTH = 10.0
TITLE_HEIGHT = 0.36
HEADING_HEIGHT = 0.46
MAX_CELL = 0.075
FOOT_HEIGHT = 0.5
STRIP_HEIGHT = 0.95
PART_HEIGHT = 0.26
BARS_WIDTH = 1.9
GAP = 0.12

MIN_FRAMES = 6
MAX_PARTS = 24  # of more, those with the greatest shares are drawn
LETTERS_PER_INCH = 15
NOTHING = 1e-3  # of a figure's fullest cell. Rows and columns at the edge that have no more are cut off.
NO_COLOUR = 0.02  # the same, of the greatest share


@dataclass(frozen=True, kw_only=True)
class Explained(Protocol):
    """What is drawn of an `Explanation`. That class uses this module to show itself, and so is not imported here."""

    probe: str
    target: str
    truth: str
    parts: tuple[str, ...]
    matches: tuple[Match, ...]
    frames: Mapping[str, np.ndarray]

    def table(self) -> pd.DataFrame: ...
    def title(self) -> str: ...
    def remarks(self) -> list[str]: ...


def explanation(explained: Explained, *, ax: Axes | None = None) -> Picture:
    """Draw a probe beside its matches, with where on the body they differ and each part's share of the distance.

    The figures are drawn from the located signatures, and the colours show each cell's share of the distance. For
    a matcher that has no place on the body, it draws the shares of its parts, or else the distances alone.

    Parameters
    ----------
    explained : Explanation
        What a store's `explain` or an evaluation's returns.
    ax : Axes, optional
        The axes to draw on, which should be about 10 inches wide. By default, pyplot makes a new figure.

    Returns
    -------
    figure : Figure
        The whole figure.
    ax : Axes
        The axes that hold the picture.

    Examples
    --------
    >>> explained = ts.open_store("topsig-demo/walks.zarr").explain("001/nm-01/090")
    >>> figure, ax = ts.plots.explanation(explained, ax=Figure((10, 4)).add_subplot())
    >>> figure.savefig("match.png")
    """
    width, height = page_size(explained)
    figure, ax = prepare(ax, (width, height))
    unframe(ax)
    _write(ax, 0, 0.06, _fitted(explained.title(), width * 0.8), va="top", fontsize="medium", fontweight="bold")
    if _differences(explained):
        _draw_bodies(ax, explained)
    else:
        _draw_parts(ax, explained)
    top = height - STRIP_HEIGHT * len(explained.frames)
    for number, (id, frames) in enumerate(explained.frames.items()):
        _draw_frames(ax, id, frames, Box(0, top + number * STRIP_HEIGHT, width, STRIP_HEIGHT))
    ax.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[], aspect="equal")
    return figure, ax


def page_size(explained: Explained) -> tuple[float, float]:
    """The width and the height that the picture is laid out for, in inches."""
    if _differences(explained):
        bottom = _panels(_differences(explained))[0].bottom + FOOT_HEIGHT
    else:
        bottom = TITLE_HEIGHT + HEADING_HEIGHT + PART_HEIGHT * (min(len(explained.parts) or 1, MAX_PARTS) + 1)
    return WIDTH, bottom + STRIP_HEIGHT * len(explained.frames)


def render(explained: Explained, format: str) -> bytes:
    """The picture as a file's contents. It needs no pyplot, so a notebook shows it once."""
    figure = Figure(page_size(explained), layout="constrained")
    explanation(explained, ax=figure.add_subplot())
    content = io.BytesIO()
    with rc_context({"pdf.fonttype": TRUETYPE}):
        figure.savefig(content, format=format, dpi=DOTS_PER_INCH, facecolor="white")
    return content.getvalue()


def format_of(path: str | os.PathLike[str]) -> str:
    """The format that a picture's name asks for."""
    format = PurePath(path).suffix.lower().removeprefix(".")
    if format not in FORMATS:
        raise InputError(f"The picture's name must end in one of .{', .'.join(FORMATS)}, but is {path}.")
    return format


def _differences(explained: Explained) -> list[Differences]:
    return [match.differences for match in explained.matches if match.differences is not None]


def _draw_bodies(ax: Axes, explained: Explained) -> None:
    """From the left: the probe, each match, the differences from each match, and the parts' shares."""
    differences = _differences(explained)
    window = _window(differences)
    boxes = _panels(differences)
    _draw_heading(ax, boxes[0], "black", "Probe", _class_text(explained, explained.truth), explained.probe)
    draw_figure(ax, differences[0].probe[window], boxes[0])
    heats = [gaussian_filter(one.shares, HEAT_BLUR)[window] for one in differences]
    scale = Normalize(0, max(heat.max() for heat in heats) or 1)
    for number, (match, found) in enumerate(zip(explained.matches, differences, strict=True), 1):
        ink, name = _ink(explained, match), _class_text(explained, match.name)
        _draw_heading(ax, boxes[number], ink, match.role.capitalize(), name, _sequences_text(match))
        draw_figure(ax, found.entry[window], boxes[number])
        box = boxes[number + len(differences)]
        _draw_heading(ax, box, ink, f"Probe vs {match.role}", f"distance {_number(match.distance)}", "")
        draw_figure(ax, found.probe[window], box, strength=0.42)
        draw_cells(ax, heats[number - 1], box, cmap=HEAT, norm=scale)
    _draw_key(ax, boxes[-len(differences)], boxes[-1])
    _draw_bands(ax, explained, differences[0].part_rows, window[0], boxes[-1])


def _window(differences: Sequence[Differences]) -> tuple[slice, slice]:
    """The rows and the columns to show: all that figures or colours reach, with a margin, about the middle column."""
    figures = [differences[0].probe, *(one.entry for one in differences)]
    in_figures = [figure > NOTHING * figure.max() for figure in figures]
    coloured = [one.shares > NO_COLOUR * one.shares.max() for one in differences]
    filled = np.any(in_figures + coloured, axis=0)
    height, width = filled.shape
    first_row = int(filled.any(axis=1).argmax())
    parts = differences[0].part_rows.values()
    first_stop = min((rows.stop for rows in parts if rows.stop > first_row), default=height)
    top = max(0, min(first_row - 1, first_stop - min(map(len, parts))))  # the highest part needs room for its bars
    side = max(0, int((filled | filled[:, ::-1]).any(axis=0).argmax()) - 1)
    side = min(side, width // 6)
    return slice(top, height), slice(side, width - side)


def _panels(differences: Sequence[Differences]) -> list[Box]:
    """Boxes side by side, for the probe and two pictures of each match. They leave room for the bars."""
    count = 1 + 2 * len(differences)
    pitch = (WIDTH - BARS_WIDTH) / count
    rows, columns = differences[0].probe[_window(differences)].shape
    cell = min((pitch - GAP / 2) / columns, MAX_CELL)
    top = TITLE_HEIGHT + HEADING_HEIGHT
    lefts = pitch * (np.arange(count) + 0.5) - cell * columns / 2
    return [Box(left, top, cell * columns, cell * rows) for left in lefts.tolist()]


def _draw_heading(ax: Axes, box: Box, ink: str, role: str, name: str, sequences: str) -> None:
    middle = box.left + box.width / 2
    _write(ax, middle, box.top - 0.32, role, ha="center", color=ink, fontweight="bold")
    _write(ax, middle, box.top - 0.14, _fitted(name, box.width * 0.9), ha="center")
    lines = [_fitted(line, box.width * 1.1) for line in sequences.split("\n")]
    _write(ax, middle, box.bottom + 0.08, "\n".join(lines), ha="center", va="top", color=GREY, fontsize="x-small")


def _draw_key(ax: Axes, first: Box, last: Box) -> None:
    """What the colours mean, below the pictures that have them."""
    middle = (first.left + last.left + last.width) / 2
    key = Box(middle - 0.55, last.bottom + 0.11, 1.1, 0.08)
    draw_cells(ax, np.linspace(0, 1, 64)[None], key, cmap=HEAT, norm=Normalize(0, 1))
    quiet = {"color": GREY, "fontsize": "x-small"}
    _write(ax, key.left - 0.05, key.top + 0.04, "none", ha="right", **quiet)
    _write(ax, key.left + key.width + 0.05, key.top + 0.04, "most", **quiet)
    _write(ax, middle, key.bottom + 0.12, "each cell's share of the distance", ha="center", **quiet)


def _draw_bands(ax: Axes, explained: Explained, part_rows: dict[str, range], shown: slice, body: Box) -> None:
    """Each part's shares as bars, level with its rows of the body. Those of the whole body come below."""
    left = WIDTH - BARS_WIDTH + 0.62
    cell = body.height / (shown.stop - shown.start)
    pitch = cell * min(map(len, part_rows.values()))
    unit = (WIDTH - left - 0.35) / (max(max(match.shares) for match in explained.matches) or 1)
    below = body.bottom
    for number, part in enumerate(explained.parts):
        if part in part_rows:
            bottom = body.top + cell * (part_rows[part].stop - shown.start)
        else:
            below = bottom = below + pitch
        if bottom - pitch < body.top - cell / 2:  # it lies above all that is shown
            continue
        shares = [match.shares[number] for match in explained.matches]
        _draw_bars(ax, explained, part, shares, Box(left, bottom - pitch, unit, pitch))
        if part in part_rows:
            ax.plot([0, WIDTH], [bottom, bottom], color=FAINT, linewidth=0.5, zorder=-1)
    _write(ax, WIDTH - BARS_WIDTH / 2, body.top - 0.32, "Shares of the distance", ha="center", fontweight="bold")


def _draw_parts(ax: Axes, explained: Explained) -> None:
    """With no body to draw on: a key with the distances, and bars for the parts' shares or else for the distances."""
    patches = [Patch(color=_ink(explained, match)) for match in explained.matches]
    labels = [
        f"{_fitted(remark, WIDTH * 0.75)} Distance {_number(match.distance)}."
        for remark, match in zip(explained.remarks(), explained.matches, strict=True)
    ]
    corner = {"bbox_to_anchor": (0, TITLE_HEIGHT - 0.06), "bbox_transform": ax.transData, "borderaxespad": 0}
    add_legend(ax, patches, labels, loc="upper left", **corner)
    table = explained.table().iloc[: len(explained.parts) or 1]
    lengths = np.nan_to_num(np.abs(table.to_numpy(float)), posinf=0).max(axis=1)
    unit = (WIDTH - 2.2) / (lengths.max() or 1)
    for place, row in enumerate(np.sort(np.argsort(-lengths, kind="stable")[:MAX_PARTS])):
        box = Box(1.4, TITLE_HEIGHT + HEADING_HEIGHT + place * PART_HEIGHT, unit, PART_HEIGHT)
        _draw_bars(ax, explained, _fitted(table.index[row], 1.4), table.iloc[row].tolist(), box)
    if len(table) > MAX_PARTS:
        note = f"These are the {MAX_PARTS} greatest of {len(table):,} parts."
        _write(ax, box.left, box.bottom + PART_HEIGHT / 2, note, color=GREY, fontsize="x-small")


def _draw_bars(ax: Axes, explained: Explained, part: str, shares: Sequence[float], box: Box) -> None:
    """One part's bar for each match. The box is as wide as a share of 1."""
    _write(ax, box.left - 0.06, box.top + box.height / 2, part.replace("_", " "), ha="right", fontsize="x-small")
    thickness = box.height * 0.84 / len(shares)
    for number, (match, share) in enumerate(zip(explained.matches, shares, strict=True)):
        middle = box.top + box.height * 0.08 + thickness * (number + 0.5)
        length = abs(share) * box.width if np.isfinite(share) else 0
        ax.barh(middle, length, thickness * 0.9, box.left, color=_ink(explained, match), linewidth=0)
        text = f"{share:.2f}" if match.differences else _number(share)
        _write(ax, box.left + length + 0.04, middle + 0.005, text, color=GREY, fontsize="xx-small")


def _draw_frames(ax: Axes, id: str, frames: np.ndarray, box: Box) -> None:
    """A sequence's id, over as many of its frames as fit."""
    _write(ax, box.left, box.top + 0.1, _fitted(id, box.width), color=GREY, fontsize="x-small")
    figures = frames[:, frames.any(axis=(0, 2)).argmax() :]  # without the empty rows above the head
    _, rows, columns = figures.shape
    pixel = min((box.height - 0.24) / rows, box.width / MIN_FRAMES / columns)
    count = min(int(box.width / (pixel * columns)), len(figures))
    strip = np.hstack(figures[np.linspace(0, len(figures) - 1, count).round().astype(int)])
    place = Box(box.left, box.top + 0.2, pixel * strip.shape[1], pixel * rows)
    draw_cells(ax, strip, place, cmap=INK, norm=Normalize(0, 1))  # a white ground would leave edges in a PDF


def _ink(explained: Explained, match: Match) -> str:
    if match.role == "runner-up":
        return SECOND
    if not explained.truth or not match.name:
        return NEUTRAL
    return RIGHT if match.name == explained.truth else WRONG


def _class_text(explained: Explained, name: str) -> str:
    return f"{explained.target} {name}" if name else ""


def _sequences_text(match: Match) -> str:
    nearest, *others = match.sequences
    lines = [f"mean of {nearest}", f"and {len(others):,} more"] if others else [nearest]
    return "\n".join([*lines, "mirrored"] if match.mirrored else lines)


def _number(value: float) -> str:
    return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"


def _fitted(text: str, inches: float) -> str:
    return shortened(text, int(inches * LETTERS_PER_INCH) // 2 * 2 + 1)  # an odd length keeps as much of each end


def _write(ax: Axes, x: float, y: float, text: str, **style: Any) -> None:
    style = {"va": "center", "fontsize": "small"} | style
    ax.text(x, y, text, **style, **VERBATIM)
