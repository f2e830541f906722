"""What every picture shares. Nothing here changes Matplotlib's global settings."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Picture: TypeAlias = tuple[Figure, Axes]

# Paul Tol's vibrant and muted colours, which colour-blind readers can tell apart.
COLOURS = ("#0077BB", "#CC3311", "#009988", "#EE7733", "#AA4499", "#33BBEE", "#999933", "#332288")
MARKERS = ("o", "^", "s", "D", "v", "P")  # these tell series apart when a page is printed in grey
GREY = "#70777F"
FAINT = "#E4E7EA"
POINTS_PER_INCH = 72

# For any text that holds a user's words, so that `$5 or $6` is not typeset as a formula.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
# For a legend that has no room inside its axes.
ABOVE: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0, "ncols": 2}


def colour(index: int) -> str:
    """Pick the colour of a curve or of a dimension.

    Parameters
    ----------
    index : int
        Its number, from 0. The colours repeat after eight.

    Returns
    -------
    str
        One of `COLOURS`.

    Examples
    --------
    >>> colour(0)
    '#0077BB'
    """
    return COLOURS[index % len(COLOURS)]


def prepare(ax: Axes | None, size: tuple[float, float]) -> Picture:
    """Give axes a light frame, and make them first if there are none.

    Parameters
    ----------
    ax : Axes or None
        The axes to use, or None for those of a new pyplot figure.
    size : (float, float)
        The width and height of a new figure, in inches.

    Returns
    -------
    figure : Figure
        The whole figure.
    ax : Axes
        The axes that hold the picture.

    Examples
    --------
    >>> figure, ax = prepare(Figure().add_subplot(), (4, 3))
    >>> ax.spines["top"].get_visible()
    False
    """
    if ax is None:
        import matplotlib.pyplot as plt  # it picks a backend, which a report has no need of

        _, ax = plt.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelsize="small")
    figure = ax.figure.figure  # the whole figure, even from a subfigure
    assert isinstance(figure, Figure)
    return figure, ax


def unframe(ax: Axes) -> None:
    """Hide the frame and the tick marks, and keep the ticks' labels.

    Parameters
    ----------
    ax : Axes
        The axes to change.

    Examples
    --------
    >>> unframe(Figure().add_subplot())
    """
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)


def add_grid(ax: Axes) -> None:
    """Draw a faint grid behind the data.

    Parameters
    ----------
    ax : Axes
        The axes to draw on.

    Examples
    --------
    >>> add_grid(Figure().add_subplot())
    """
    ax.grid(color=FAINT, linewidth=0.8)
    ax.set_axisbelow(True)


def add_title(ax: Axes, title: str) -> None:
    """Add a title that is drawn as it is written, never as a formula.

    Parameters
    ----------
    ax : Axes
        The axes to draw on.
    title : str
        The text.

    Examples
    --------
    >>> add_title(Figure().add_subplot(), "$5 or $6")
    """
    ax.set_title(title, fontsize="medium", **VERBATIM)


def add_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str], **options: Any) -> None:
    """Add a legend whose labels are drawn as they are written.

    Parameters
    ----------
    ax : Axes
        The axes to draw on.
    handles : sequence of Artist
        The lines or patches to explain.
    labels : sequence of str
        The text for each.
    **options
        Keywords for Matplotlib's `Axes.legend`, such as those in `ABOVE`.

    Examples
    --------
    >>> ax = Figure().add_subplot()
    >>> add_legend(ax, ax.plot([0, 1]), ["rising"], **ABOVE)
    """
    # The labels go in afterwards, since Matplotlib leaves out those that start with an underscore.
    blanks = [" "] * len(handles)
    legend = ax.legend(handles, blanks, frameon=False, fontsize="small", **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **VERBATIM)
