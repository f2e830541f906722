"""Frames, masks and aligned figures."""

from collections.abc import Iterable, Sequence
from itertools import islice

import cv2
import numpy as np

from gpu_topsig.backend.devices import CPU
from gpu_topsig.columns import Columns, dense, ragged
from gpu_topsig.errors import InputError
from gpu_topsig.gait import reader
from gpu_topsig.gait.alignment import masks_to_stacks
from gpu_topsig.gait.cropping import MASK_FACTS, Masks, crop, cropped_to_columns
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.plots.preview import Panel, Row
from gpu_topsig.readers.files import Files
from gpu_topsig.readers.formats import is_background
from gpu_topsig.readers.video.decoding import VIDEO_SUFFIXES, Video
from gpu_topsig.readers.video.survey import small_window, spread_out

TINT = (0, 255, 120)


def show_files(panel: Panel, files: Files, parameters: GaitParameters, count: int) -> None:
    """A sequence as its files have it, and as it will be measured."""
    videos = [entry.name for entry in files.entries if entry.name.lower().endswith(VIDEO_SUFFIXES)]
    video = Video(files, min(videos, key=is_background), parameters.excerpt) if videos else None
    frames = None
    try:
        frames = reader.open_frames(files, parameters.reading)
        cropped = crop(frames.pictures, parameters.invert, parameters.least_quality)
    except InputError:
        shown = video or (frames.pictures if frames else None)
        if shown is not None:
            panel.rows.append(_frames_of_refused(shown, parameters, count))
        raise
    numbers = spread_out(cropped.kept.tolist(), count)
    pictures = _grey_pictures(frames.pictures, numbers)
    if video:
        pictures = list(map(tinted, video_pictures(video, numbers), pictures))
    panel.rows.append(Row("frame", pictures, _captions(numbers, parameters)))
    show_masks(panel, cropped_to_columns(cropped, frames.gaps), parameters, count)


def show_masks(panel: Panel, columns: Columns, parameters: GaitParameters, count: int) -> None:
    """One row of a store of masks."""
    figures = Masks(ragged(columns["boxes"]), ragged(columns["bits"])).figures(0)
    chosen = spread_out(range(len(figures)), count)
    panel.rows.append(Row("mask", [figures[index] for index in chosen]))
    if parameters.mirror_label:  # only a sweep has labels
        parameters = GaitParameters.of(parameters.settings() | {"mirror": "never"})
    stack = masks_to_stacks(columns, parameters, CPU).stacks.unpack(0)
    panel.rows.append(Row("aligned", [stack[index] for index in chosen]))
    facts = dict(zip(MASK_FACTS, dense(columns["facts"])[0].tolist(), strict=False))
    panel.remark = ", ".join(
        f"{name} {facts[name]}" for name in ("frames", "dropped", "people", "quality") if name in facts
    )


def _frames_of_refused(frames: Video | Iterable[np.ndarray], parameters: GaitParameters, count: int) -> Row:
    numbers = spread_out([number for number, _ in enumerate(frames)], count)
    pictures = video_pictures(frames, numbers) if isinstance(frames, Video) else _grey_pictures(frames, numbers)
    return Row("frame", pictures, _captions(numbers, parameters))


def video_pictures(video: Video, numbers: Sequence[int]) -> list[np.ndarray]:
    """Small RGB pictures of the frames with these numbers."""
    frames = enumerate(islice(video, max(numbers, default=0) + 1))
    return [frame.through(small_window(frame.shape)) for number, frame in frames if number in numbers]


def tinted(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """An RGB picture, coloured where a mask of any size, from 0 to 1, is set."""
    share = 0.5 * cv2.resize(mask, picture.shape[1::-1], interpolation=cv2.INTER_AREA)[:, :, None]
    return (picture * (1 - share) + share * TINT).astype(np.uint8)


def _grey_pictures(pictures: Iterable[np.ndarray], numbers: Sequence[int]) -> list[np.ndarray]:
    """From 0 to 1."""
    chosen = [picture.astype(np.float32) for number, picture in enumerate(pictures) if number in numbers]
    return [picture / max(picture.max(), 1e-9) for picture in chosen]


def _captions(numbers: Sequence[int], parameters: GaitParameters) -> list[str]:
    return [str(parameters.start + number) for number in numbers]
