"""Each camera's masks, and the figure that is carved from them."""

import numpy as np

from gpu_topsig.api.previews.silhouettes import tinted, video_pictures
from gpu_topsig.backend.devices import CPU
from gpu_topsig.plots.preview import Panel, Row
from gpu_topsig.readers.files import Files
from gpu_topsig.readers.video.decoding import Video
from gpu_topsig.readers.video.survey import spread_out
from gpu_topsig.volume import pipeline
from gpu_topsig.volume.footage import Footage
from gpu_topsig.volume.parameters import VolumeParameters
from gpu_topsig.volume.readers.cameras import videos_by_camera
from gpu_topsig.volume.readers.recordings import read_recording

MAX_CAMERAS_SHOWN = 4


def show_files(panel: Panel, files: Files, parameters: VolumeParameters, count: int) -> None:
    """One recording."""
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
    scores = pipeline.qualities(
        [movement.stack(parameters.views[0]) for movement in movements], parameters.least_quality
    )
    panel.remark = f"frames {len(figure)}, movements {len(movements)}, quality {min(scores)}"


def _camera_rows(footage: Footage, files: Files) -> list[Row]:
    videos = videos_by_camera(files)
    numbers = footage.numbers.tolist()
    rows = []
    for index in spread_out(range(len(footage.cameras)), MAX_CAMERAS_SHOWN):
        camera = footage.cameras[index]
        tiles = [_drawn(runs, camera.shape) for runs in footage.runs[index]]
        pictures = video_pictures(Video(files, videos[camera.name]), numbers) if camera.name in videos else []
        if len(pictures) == len(tiles):
            tiles = list(map(tinted, pictures, tiles))
        rows.append(Row(camera.name, tiles, list(map(str, numbers))))
    return rows


def _drawn(runs: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(shape, np.float32)
    for row, start, stop in runs:
        mask[row, start:stop] = 1
    return mask
