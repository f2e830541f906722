"""A map of sequences: a point for each, coloured by a label or a fact."""

from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgba_array
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

from gpu_topsig.columns import apart_from
from gpu_topsig.errors import InputError, suggestion
from gpu_topsig.plots.style import (
    COLOURS,
    FAINT,
    GREY,
    MARKERS,
    POINTS_PER_INCH,
    VERBATIM,
    Picture,
    add_legend,
    prepare,
)
from gpu_topsig.readers.files import natural_key
from gpu_topsig.recognition.filters import usual_target
from gpu_topsig.recognition.output import shortened

PALETTE = (*COLOURS, "#EE3377", "#117733", "#DDAA33", "#663311")  # as many values as a legend lists
MISSING = "#BBBBBB"  # for a sequence that lacks the label
NAME_SIZE = 6  # points
NAME_SHADE = 0.7  # small text needs a darker ink than its points
MAX_NAME_LENGTH = 24
MAX_NAMES = 300
CLUSTER_RADIUS = 20  # points
CLUSTER_SHARE = 0.3  # of a value's sequences


class Mappable(Protocol):
    """A store or a collection."""

    def map(self, *arguments: Any, **keywords: Any) -> pd.DataFrame: ...


def map(
    points: pd.DataFrame | Mappable,
    by: str | None = None,
    *,
    shape: str | None = None,
    ax: Axes | None = None,
    **keywords: Any,
) -> Picture:
    """Draw a point for each sequence, with similar sequences near one another.

    Up to 12 values of a label get a legend. With more, colours repeat, and each value's name is written beside its
    cluster, if it has one and there is room. Numbers get a colour bar.

    Parameters
    ----------
    points : DataFrame, SignatureStore or Collection
        What a store's `map` returned, or any table with the columns "x" and "y". Given a store, it makes the map first.
    by : str, optional
        The label or fact to colour by. By default "action" if there are several actions, and otherwise "subject".
    shape : str, optional
        A label with up to six values, which each get a shape of their own.
    ax : Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.
    **keywords
        For the store's `map`, such as `where` and `matcher`.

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
    >>> figure, ax = ts.plots.map(store, "subject", ax=Figure().add_subplot())
    >>> figure.savefig("map.png")
    """
    table = _table_of(points, [by, shape], keywords)
    by = by or usual_target(table) or None
    markers = _markers(table, shape)
    figure, ax = prepare(ax, (7.5, 6) if len(table) > 200 else (5.5, 4))
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color=FAINT)
    ax.set_aspect("equal", adjustable="datalim")
    if by is not None and pd.api.types.is_numeric_dtype(table[by]) and table[by].dtype != bool:
        _scatter(ax, table, _shades(ax, table[by]), markers)
        _add_key(ax, {shape: _shape_keys(table, shape, markers, {})})
    else:
        _draw_by_label(ax, table, by, shape, markers)
    return figure, ax


def _draw_by_label(ax: Axes, table: pd.DataFrame, by: str | None, shape: str | None, markers: np.ndarray) -> None:
    values = _texts(table, by)
    colours = _colours(table, values)
    _scatter(ax, table, to_rgba_array(values.map(colours).tolist()), markers)
    is_listed = len(colours) <= len(PALETTE)
    if by == shape:
        _add_key(ax, {by: _shape_keys(table, shape, markers, colours)})
    else:
        keys = {value: _key("o", ink) for value, ink in colours.items()} if is_listed else {}
        _add_key(ax, {by: keys, shape: _shape_keys(table, shape, markers, {})})
    if not is_listed:
        _write_names(ax, table, values, colours)


def _table_of(points: pd.DataFrame | Mappable, columns: list[str | None], keywords: dict[str, Any]) -> pd.DataFrame:
    if isinstance(points, pd.DataFrame):
        if keywords:
            raise InputError(f"These points are laid out already. Give {', '.join(keywords)} to the store's `map`.")
        table = points
    else:
        table = points.map(**keywords)
    known = [str(name) for name in table]
    for name in ["x", "y", *columns]:
        if name is not None and name not in table:
            raise InputError(f"The map has no column {name!r}.{suggestion(name, known)} It has {', '.join(known)}.")
    if table.empty:
        raise InputError("The map has no points to draw.")
    return table


def _texts(table: pd.DataFrame, label: str | None) -> pd.Series:
    """A label's values as text, which is empty where there is none."""
    if label is None:
        return pd.Series("all", table.index)
    return table[label].astype(object).map(lambda value: "" if pd.isna(value) else str(value))


def _in_order(values: pd.Series) -> list[str]:
    return sorted(set(values), key=lambda value: (value == "", natural_key(value)))


def _markers(table: pd.DataFrame, shape: str | None) -> np.ndarray:
    """Each point's shape. The commonest value has the first, which is the plainest. The rest go by name."""
    values = _texts(table, shape)
    by_name = _in_order(values)
    commonest = max(by_name, key=values.value_counts().__getitem__)
    distinct = [commonest, *(value for value in by_name if value != commonest)]
    if len(distinct) > len(MARKERS):
        raise InputError(f"Shapes tell up to {len(MARKERS)} values apart, and {shape} has {len(distinct):,}.")
    return values.map(dict(zip(distinct, MARKERS, strict=False))).to_numpy(object)


def _colours(table: pd.DataFrame, values: pd.Series) -> dict[str, str]:
    """A colour for each value. Where they must repeat, each takes the one that is furthest from it so far."""
    named = [value for value in _in_order(values) if value]
    inks = np.arange(len(named)) % len(PALETTE)
    if len(PALETTE) < len(named) <= MAX_NAMES:
        centres = table[["x", "y"]].groupby(values.to_numpy()).median().loc[named].to_numpy()
        for index in range(len(PALETTE), len(named)):
            gaps = np.linalg.norm(centres[:index] - centres[index], axis=1)
            inks[index] = np.argmax([gaps[inks[:index] == ink].min() for ink in range(len(PALETTE))])
    colours = {value: PALETTE[ink] for value, ink in zip(named, inks, strict=True)}
    return colours | ({"": MISSING} if (values == "").any() else {})


def _shades(ax: Axes, numbers: pd.Series) -> np.ndarray:
    """A colour for each number, and a bar that explains them."""
    scale = ScalarMappable(cmap=colormaps["viridis"].with_extremes(bad=MISSING))
    shades = scale.to_rgba(np.ma.masked_invalid(numbers.to_numpy(float, na_value=np.nan)))
    ticks = MaxNLocator(6, integer=pd.api.types.is_integer_dtype(numbers))
    bar = ax.figure.colorbar(scale, cax=ax.inset_axes((1.03, 0, 0.03, 0.5)), ticks=ticks)
    bar.set_label(str(numbers.name), fontsize="small", **VERBATIM)
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(color=GREY, labelsize="small")
    return shades


def _scatter(ax: Axes, table: pd.DataFrame, inks: np.ndarray, markers: np.ndarray) -> None:
    """Points are drawn in a shuffled order, so that no value always covers another."""
    area = float(np.clip(450 / np.sqrt(len(table)), 2, 50))
    order = np.random.default_rng(0).permutation(len(table))
    for marker in dict.fromkeys(markers):
        rows = order[markers[order] == marker]
        x, y = table[["x", "y"]].to_numpy(float)[rows].T
        ax.scatter(x, y, area, inks[rows], marker=marker, edgecolors="white", linewidths=area / 80, alpha=0.9)


def _key(marker: str, ink: str) -> Line2D:
    return Line2D([], [], marker=marker, color=ink, linestyle="none", markersize=6, markeredgewidth=0)


def _shape_keys(
    table: pd.DataFrame, shape: str | None, markers: np.ndarray, colours: dict[str, str]
) -> dict[str, Line2D]:
    values = _texts(table, shape)
    return {value: _key(markers[(values == value).argmax()], colours.get(value, GREY)) for value in _in_order(values)}


def _add_key(ax: Axes, sections: dict[str | None, dict[str, Line2D]]) -> None:
    """One legend beside the points, with a heading for each label."""
    handles: list[Line2D] = []
    texts: list[str] = []
    headings = []
    for label, keys in sections.items():
        if label is not None and keys:
            heading = ["", label] if texts else [label]
            headings.append(len(texts) + len(heading) - 1)
            handles += [_key("none", GREY)] * len(heading) + list(keys.values())
            texts += [*heading, *(shortened(value, MAX_NAME_LENGTH) or apart_from(keys, "none") for value in keys)]
    if not handles:
        return
    add_legend(ax, handles, texts, loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0.2, borderaxespad=0)
    legend = ax.get_legend()
    assert legend is not None
    for line in headings:
        legend.get_texts()[line].set_fontweight("bold")


def _write_names(ax: Axes, table: pd.DataFrame, values: pd.Series, colours: dict[str, str]) -> None:
    """Write each value by its main cluster, if it has one and no other name is in the way."""
    ax.figure.figure.draw_without_rendering()  # settles the layout, so that the room is known
    places = table[["x", "y"]].to_numpy(float)
    on_paper = ax.transData.transform(places) * POINTS_PER_INCH / ax.figure.dpi
    taken: list[Bbox] = []
    for value in values[values != ""].value_counts().index[:MAX_NAMES]:
        members = np.flatnonzero(values == value)
        middle = _middle_of_cluster(on_paper[members])
        if middle is None:
            continue
        anchor = members[middle]
        name = shortened(value, MAX_NAME_LENGTH)
        box = _free_box(name, on_paper[anchor], taken, on_paper)
        if box is not None:
            taken.append(box)
            ink = NAME_SHADE * to_rgba_array(colours[value])[0, :3]
            text = ax.annotate(name, places[anchor], box.p0 - on_paper[anchor], textcoords="offset points")
            text.set(color=ink, fontsize=NAME_SIZE, in_layout=False, **VERBATIM)
            text.set_path_effects([withStroke(linewidth=1.5, foreground="white")])


def _middle_of_cluster(points: np.ndarray) -> int | None:
    """The point at the middle of the fullest cluster. It is None if they are so scattered that a name misleads."""
    from scipy.spatial import KDTree

    tree = KDTree(points)
    counts = tree.query_ball_point(points, CLUSTER_RADIUS, return_length=True)
    if counts.max() < CLUSTER_SHARE * len(points):
        return None
    middle = np.median(points[tree.query_ball_point(points[counts.argmax()], CLUSTER_RADIUS)], axis=0)
    return int(tree.query(middle)[1])


def _free_box(name: str, anchor: np.ndarray, taken: list[Bbox], points: np.ndarray) -> Bbox | None:
    """Of the places about an anchor that no other name has, the one that hides the fewest points."""
    width, _, _ = text_to_path.get_text_width_height_descent(name, FontProperties(size=NAME_SIZE), ismath=False)
    gap = NAME_SIZE * 0.7
    corners = [(-width / 2, gap), (-width / 2, -gap - NAME_SIZE), (gap, -NAME_SIZE / 2), (-gap - width, -NAME_SIZE / 2)]
    boxes = [Bbox.from_bounds(left, bottom, width, NAME_SIZE) for left, bottom in anchor + corners]
    free = [box for box in boxes if not box.count_overlaps(taken)]
    return min(free, key=lambda box: box.padded(1.5).count_contains(points), default=None)
