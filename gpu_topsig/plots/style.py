"""What every picture shares. Nothing here changes Matplotlib's global settings."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Picture: TypeAlias = tuple[Figure, Axes]

# Paul Tol's vibrant and muted colours, which colour-blind readers can tell apart.
COLOURS = ("#0077BB", "#CC3311", "#009988", "#EE7733", "#AA4499", "#33BBEE", "#999933", "#332288")
GREY, FAINT = "#70777F", "#E4E7EA"

# For any text that holds a user's words, so that `$5 or $6` is not typeset as a formula.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
# For a legend that has no room inside its axes.
ABOVE: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0, "ncols": 2}


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def prepare(ax: Axes | None, size: tuple[float, float]) -> Picture:
    """These axes, or new ones of this size in inches, with a light frame."""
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
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)


def add_grid(ax: Axes) -> None:
    ax.grid(color=FAINT, linewidth=0.8)
    ax.set_axisbelow(True)


def add_title(ax: Axes, title: str) -> None:
    ax.set_title(title, fontsize="medium", **VERBATIM)


def add_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str], **options: Any) -> None:
    # The labels go in afterwards, since Matplotlib leaves out those that start with an underscore.
    legend = ax.legend(handles, [" "] * len(handles), frameon=False, fontsize="small", **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **VERBATIM)
