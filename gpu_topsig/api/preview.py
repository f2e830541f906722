"""A look at what a sweep would measure, before running one."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gpu_topsig.api.previews import carvings, silhouettes, skeletons
from gpu_topsig.errors import InputError, require_choice
from gpu_topsig.methods.registry import method_named
from gpu_topsig.plots.preview import Panel, contact_sheet
from gpu_topsig.readers.files import Files
from gpu_topsig.readers.video.survey import spread_out
from gpu_topsig.store.layout import OK
from gpu_topsig.sweep.inputs import DataSet, FileInputs, find_inputs, status_and_reason

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_FRAMES = 24
MAX_SEQUENCES = 24
SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")

_SHOW: dict[str, Callable[[Panel, Files, Any, int], None]] = {
    "gait": silhouettes.show_files,
    "attractor": skeletons.show_files,
    "volume": carvings.show_files,
}


def preview(
    input: str | os.PathLike[str],
    file: str | os.PathLike[str] | None = None,
    *,
    method: Literal["gait", "attractor", "volume"] = "gait",
    frames: int = 8,
    sequences: int = 4,
    **parameters: object,
) -> Figure:
    """Draw a contact sheet of what a sweep would measure.

    The gait method shows frames, masks and aligned figures. The attractor method shows a skeleton and some of its
    series, and the volume method shows the cameras' masks and the carved figure. An input that a sweep would refuse
    is shown with the reason.

    Parameters
    ----------
    input : str or path
        One sequence or a data set, as `run` takes it.
    file : str or path, optional
        Where to save the sheet, as PNG, JPEG, PDF or SVG.
    method : {'gait', 'attractor', 'volume'}, default 'gait'
        The method whose input it is.
    frames : int, default 8
        How many frames of each sequence to show, up to 24.
    sequences : int, default 4
        How many sequences to show, up to 24. They are spread evenly over the data set.
    **parameters
        The method's parameters, as `run` takes them, with one value each.

    Returns
    -------
    matplotlib.figure.Figure
        The sheet. A notebook shows it.

    Examples
    --------
    >>> sheet = preview("topsig-demo/walks/001/nm-01/090", "walk.png", frames=4)
    >>> print(sheet.subfigs[0].get_suptitle())
    090: ok. frames ..., dropped 0, people 1, quality ...
    """
    sheet, _ = draw_preview(input, file, method, frames, sequences, parameters)
    return sheet


def draw_preview(
    input: str | os.PathLike[str],
    file: str | os.PathLike[str] | None,
    method: str,
    frames: int,
    sequences: int,
    settings: Mapping[str, object],
) -> tuple[Figure, list[Panel]]:
    """As `preview`, but with each sequence's status and facts as well."""
    require_choice("method", method, _SHOW)
    if not (1 <= frames <= MAX_FRAMES and 1 <= sequences <= MAX_SEQUENCES):
        raise InputError(f"A preview shows 1 to {MAX_FRAMES} frames of 1 to {MAX_SEQUENCES} sequences.")
    if file is not None and Path(file).suffix.lower() not in SUFFIXES:
        raise InputError(f"The preview's file must end in one of {', '.join(SUFFIXES)}, but is {file}.")
    chosen = method_named(method)
    parameters, *others = chosen.parameters.grid(settings)
    if others:
        raise InputError("A preview takes one value for each parameter.")
    data = find_inputs(input, chosen, {name: getattr(parameters, name) for name in settings})
    positions = spread_out(range(len(data.ids)), sequences)
    panels = [_panel(data, position, _SHOW[method], parameters, frames) for position in positions]
    sheet = contact_sheet(panels, frames)
    if file is not None:
        sheet.savefig(Path(file).expanduser())
    return sheet, panels


def _panel(
    data: DataSet, position: int, show: Callable[[Panel, Files, Any, int], None], parameters: Any, frames: int
) -> Panel:
    panel = Panel(data.ids[position])
    try:
        if isinstance(data.inputs, FileInputs):
            show(panel, data.inputs.method.reader.list_files(data.inputs.sources[position]), parameters, frames)
            return panel
        loaded = data.inputs.select(np.array([position])).load(parameters)  # from a store of masks
        panel.status, panel.remark = loaded.status[0], loaded.reason[0]
        if panel.status == OK:
            silhouettes.show_masks(panel, loaded.columns, parameters, frames)
    except InputError as error:
        panel.status, panel.remark = status_and_reason(error)
    return panel
