"""A look at what a sweep would measure, before running one.

Each method has a `_show_` function. It fills in a `Panel` step by step, so a refusal keeps what came before. A
recording of several passes gives a panel for each in place of its own.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import cv2
import numpy as np

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.readers import clips
from gpu_topsig.attractor.series import motion_to_series, on_principal_axes, up_direction
from gpu_topsig.backend.devices import CPU
from gpu_topsig.columns import Columns, dense, take
from gpu_topsig.errors import InputError, require_choice
from gpu_topsig.gait import reader
from gpu_topsig.gait.cropping import MASK_FACTS, Masks
from gpu_topsig.gait.method import Gait
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.gait.recordings import passes_of
from gpu_topsig.masks.tracking import Refused
from gpu_topsig.methods.registry import method_named
from gpu_topsig.methods.sequences import MostlyOne
from gpu_topsig.plots.preview import Curve, Panel, Row, Skeleton, contact_sheet
from gpu_topsig.readers.files import Files
from gpu_topsig.readers.formats import is_background
from gpu_topsig.readers.video.decoding import VIDEO_SUFFIXES, Video
from gpu_topsig.readers.video.frames import small_window, spread_out
from gpu_topsig.store.layout import OK, SKIPPED
from gpu_topsig.sweep.inputs import DataSet, FileInputs, find_inputs, status_and_reason
from gpu_topsig.volume import pipeline
from gpu_topsig.volume.footage import Footage
from gpu_topsig.volume.parameters import VolumeParameters
from gpu_topsig.volume.readers.cameras import videos_by_camera
from gpu_topsig.volume.readers.recordings import read_recording

if TYPE_CHECKING:
    from matplotlib.figure import Figure


MAX_FRAMES = 24
MAX_SEQUENCES = 24
MAX_CAMERAS_SHOWN = 4
SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
TINT = (0, 255, 120)  # of a mask on a picture

# It takes the parameters, and how many frames to show.
Show: TypeAlias = Callable[[Panel, Files, Any, int], list[Panel] | None]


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
        How many sequences to show, up to 24. They are spread evenly over the data set. Of a recording with
        several passes, so many of those are shown. They are not cut into clips.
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
    shows: dict[str, Show] = {"gait": _show_silhouettes, "attractor": _show_skeleton, "volume": _show_carving}
    require_choice("method", method, shows)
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
    of_inputs = (_panels(data, position, shows[method], parameters, frames) for position in positions)
    panels = spread_out([panel for passes in of_inputs for panel in spread_out(passes, sequences)], MAX_SEQUENCES)
    sheet = contact_sheet(panels, frames)
    if file is not None:
        sheet.savefig(Path(file).expanduser())
    return sheet, panels


def _panels(data: DataSet, position: int, show: Show, parameters: Any, frames: int) -> list[Panel]:
    panel = Panel(data.ids[position])
    try:
        if isinstance(data.inputs, FileInputs):
            files = data.inputs.method.reader.list_files(data.inputs.sources[position])
            return show(panel, files, parameters, frames) or [panel]
        loaded = data.inputs.select(np.array([position])).load(parameters)  # from a store of masks
        if loaded.status[0] == OK:
            return _show_stored_passes(panel.name, loaded.columns, parameters, frames)
        panel.status, panel.remark = loaded.status[0], loaded.reason[0]
    except InputError as error:
        panel.status, panel.remark = status_and_reason(error)
    return [panel]


def _show_silhouettes(panel: Panel, files: Files, parameters: GaitParameters, count: int) -> list[Panel]:
    """Each pass's frames as its files have them, and then its masks and aligned figures."""
    videos = [entry.name for entry in files.entries if entry.name.lower().endswith(VIDEO_SUFFIXES)]
    video = Video(files, min(videos, key=is_background), parameters.excerpt) if videos else None
    frames = None
    try:
        frames = reader.open_frames(files, parameters.reading)
        passes = passes_of(frames, parameters)
    except InputError:
        shown = video or (frames.pictures if frames else None)
        if shown is not None:
            panel.rows.append(_frames_of_refused(shown, parameters, count))
        raise
    chosen = [spread_out(one.frames if isinstance(one, Refused) else one.kept.tolist(), count) for one in passes]
    all_numbers = list(chain.from_iterable(chosen))
    pictures = _grey_pictures(frames.pictures, all_numbers)
    if video:
        pictures = list(map(_tinted, _video_pictures(video, all_numbers), pictures))
    in_turn = iter(pictures)
    panels = [Panel(f"{panel.name}#{number + 1}") for number in range(len(passes))] if len(passes) > 1 else [panel]
    for own, one, numbers in zip(panels, passes, chosen, strict=True):
        own.rows.append(Row("frame", list(islice(in_turn, len(numbers))), _captions(numbers, parameters)))
        if isinstance(one, Refused):
            own.status, own.remark = SKIPPED, one.reason
        else:
            _show_masks(own, one.columns(), parameters, count)
    return panels


def _show_stored_passes(id: str, columns: Columns, parameters: GaitParameters, count: int) -> list[Panel]:
    """One row of a store of masks."""
    passes = MostlyOne.of(columns)
    masks = passes.expand(columns)
    panels = [Panel(name, SKIPPED, reason) for name, reason in zip(passes.ids([id]), passes.reasons, strict=True)]
    for row in np.flatnonzero(passes.usable).tolist():
        panels[row].status = OK
        _show_masks(panels[row], take(masks, [row]), parameters, count)
    return panels


def _show_masks(panel: Panel, columns: Columns, parameters: GaitParameters, count: int) -> None:
    """One pass's masks."""
    figures = Masks.of(columns).figures(0)
    chosen = spread_out(range(len(figures)), count)
    panel.rows.append(Row("mask", [figures[index] for index in chosen]))
    if parameters.mirror_label:  # only a sweep has labels
        parameters = GaitParameters.of(parameters.settings() | {"mirror": "never"})
    stack = Gait().frames(columns, parameters)
    panel.rows.append(Row("aligned", [stack[index] for index in chosen]))
    facts = dict(zip(MASK_FACTS, dense(columns["facts"])[0].tolist(), strict=False))
    panel.remark = ", ".join(
        f"{name} {facts[name]}" for name in ("frames", "dropped", "people", "quality") if name in facts
    )


def _frames_of_refused(frames: Video | Iterable[np.ndarray], parameters: GaitParameters, count: int) -> Row:
    numbers = spread_out([number for number, _ in enumerate(frames)], count)
    pictures = _video_pictures(frames, numbers) if isinstance(frames, Video) else _grey_pictures(frames, numbers)
    return Row("frame", pictures, _captions(numbers, parameters))


def _video_pictures(video: Video, numbers: Sequence[int]) -> list[np.ndarray]:
    """Small RGB pictures of the frames with these numbers."""
    frames = enumerate(islice(video, max(numbers, default=0) + 1))
    return [frame.through(small_window(frame.shape)) for number, frame in frames if number in numbers]


def _tinted(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """An RGB picture, coloured where a mask of any size, from 0 to 1, is set."""
    share = 0.5 * cv2.resize(mask, picture.shape[1::-1], interpolation=cv2.INTER_AREA)[:, :, None]
    return (picture * (1 - share) + share * TINT).astype(np.uint8)


def _grey_pictures(pictures: Iterable[np.ndarray], numbers: Sequence[int]) -> list[np.ndarray]:
    """From 0 to 1."""
    chosen = [picture.astype(np.float32) for number, picture in enumerate(pictures) if number in numbers]
    return [picture / max(picture.max(), 1e-9) for picture in chosen]


def _captions(numbers: Sequence[int], parameters: GaitParameters) -> list[str]:
    return [str(parameters.start + number) for number in numbers]


def _show_skeleton(panel: Panel, files: Files, parameters: AttractorParameters, count: int) -> None:
    """A clip's skeleton, and some of the series that are made from it."""
    motion = clips.decode(files, parameters)
    if motion.has_joints and motion.seen.any():
        numbers = spread_out(np.flatnonzero(motion.seen.any(axis=1)).tolist(), count)
        poses = _upright_poses(motion, numbers)
        reach = 1.1 * np.nanmax(np.abs(poses)) or 1
        tiles = [Skeleton(pose, motion.parents, reach) for pose in poses]
        panel.rows.append(Row("skeleton", tiles, list(map(str, numbers))))
    series = motion_to_series(motion, parameters)
    chosen = spread_out(range(len(series.names)), count)
    panel.rows.append(Row("series", [Curve(series.values[i]) for i in chosen], [series.names[i] for i in chosen]))
    panel.remark = f"frames {len(motion.positions)}, joints {len(motion.joints)}, series {len(series.names)}"


def _upright_poses(motion: Motion, numbers: list[int]) -> np.ndarray:
    """(frame, joint, 2): across and up, each frame centred, and seen from where the poses are widest."""
    poses = motion.positions[numbers]
    poses = poses - np.nanmean(poses, axis=1, keepdims=True)
    if poses.shape[2] == 2:
        return poses * (1, -1)  # a picture's rows run downwards
    known = np.nan_to_num(poses)
    up = up_direction(known, motion.up)
    up = up * np.sign(up[np.abs(up).argmax()])
    return np.where(motion.seen[numbers, :, None], on_principal_axes(known, up)[:, :, :2], np.nan)


def _show_carving(panel: Panel, files: Files, parameters: VolumeParameters, count: int) -> None:
    """Each camera's masks, and the figure that is carved from them."""
    recording = read_recording(files, parameters)
    chosen = np.array(spread_out(range(len(recording.content)), count), int)
    if isinstance(recording.content, Footage):
        panel.rows += _camera_rows(recording.content[chosen], files)
    figure = pipeline.recording_to_figure(recording, parameters, CPU)
    movements = pipeline.figure_to_movements(figure, recording, parameters)
    nearest = np.searchsorted(figure.numbers, recording.content.numbers[chosen]).clip(max=len(figure) - 1)
    shown = figure[np.unique(nearest)]
    for view in (parameters.views[0], parameters.views[0] + 90):
        panel.rows.append(Row(f"carved, from {view:g}°", list(shown.stack(view)), list(map(str, shown.numbers))))
    stacks = [movement.stack(parameters.views[0]) for movement in movements]
    scores = pipeline.qualities(stacks, parameters.least_quality)
    panel.remark = f"frames {len(figure)}, movements {len(movements)}, quality {min(scores)}"


def _camera_rows(footage: Footage, files: Files) -> list[Row]:
    videos = videos_by_camera(files)
    numbers = footage.numbers.tolist()
    rows = []
    for index in spread_out(range(len(footage.cameras)), MAX_CAMERAS_SHOWN):
        camera = footage.cameras[index]
        tiles = [_drawn(runs, camera.shape) for runs in footage.runs[index]]
        pictures = _video_pictures(Video(files, videos[camera.name]), numbers) if camera.name in videos else []
        if len(pictures) == len(tiles):
            tiles = list(map(_tinted, pictures, tiles))
        rows.append(Row(camera.name, tiles, list(map(str, numbers))))
    return rows


def _drawn(runs: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(shape, np.float32)
    for row, start, stop in runs:
        mask[row, start:stop] = 1
    return mask
