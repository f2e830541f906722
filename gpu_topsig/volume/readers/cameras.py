"""A folder with a subfolder for each camera, which holds its calibration and its masks or its video."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from gpu_topsig.columns import Ragged
from gpu_topsig.errors import InputError
from gpu_topsig.geometry.cameras import Camera
from gpu_topsig.readers.files import Files, natural_key
from gpu_topsig.readers.images import decode_image, is_image, is_numbered, order_frames
from gpu_topsig.readers.limits import require_at_most
from gpu_topsig.readers.video import VIDEO_SUFFIXES, MovingFigure, Video
from gpu_topsig.volume.footage import Footage, foreground_area
from gpu_topsig.volume.parameters import MAX_CAMERAS
from gpu_topsig.volume.readers.calibrations import CALIBRATION_SUFFIXES, MAX_CALIBRATION_BYTES, read_camera
from gpu_topsig.volume.readers.masks import Mask, masks_of_frames, masks_of_images

MAX_FRAME_NUMBER = 2**31 - 1
MOST_FOREGROUND = 0.6  # of a camera's pixels; more means that the masks are inverted


@dataclass(frozen=True)
class _Take:
    """All that one camera filmed."""

    camera: Camera
    runs: Ragged
    numbers: np.ndarray


def is_picture(name: str) -> bool:
    """Whether a file is a numbered image or a video."""
    return (is_image(name) and is_numbered(name)) or name.lower().endswith(VIDEO_SUFFIXES)


def is_calibration(name: str) -> bool:
    """Whether a file may hold part of a calibration."""
    return name.lower().endswith(CALIBRATION_SUFFIXES) and not name.lower().startswith(("readme", "licen"))


def is_camera_file(name: str) -> bool:
    """Whether a file in a camera's folder is part of the recording."""
    return is_picture(name) or is_calibration(name) or (is_image(name) and _is_background(name))


def _is_background(name: str) -> bool:
    stem, _ = os.path.splitext(name.lower())
    return stem.endswith("background")


def read_footage(files: Files, invert: bool = False) -> Footage:
    """The frames that every camera has, joined by number. A video's frames count from 0."""
    folders = _names_by_folder(files)
    if len(folders) < 2:
        only = ", ".join(folders) or "an empty folder"
        raise InputError(f"Carving needs at least two cameras, but there is only {only}.")
    require_at_most("The recording", len(folders), MAX_CAMERAS, "cameras")
    takes = [_read_take(files, folder, folders[folder], invert) for folder in sorted(folders, key=natural_key)]
    numbers = _numbers_in_common(takes)
    runs = [take.runs[np.searchsorted(take.numbers, numbers)] for take in takes]
    return Footage([take.camera for take in takes], runs, numbers)


def numbered_frames(what: str, names: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The files that are frames, in order, and their numbers. `what` names their folder in a message."""
    ordered, numbers = order_frames(names)
    if not numbers or numbers[-1] > MAX_FRAME_NUMBER:
        raise InputError(f"The frames of {what}, such as {ordered[-1]}, need one series of numbers below 2**31.")
    return ordered, np.array(numbers)


def _names_by_folder(files: Files) -> dict[str, list[str]]:
    folders: dict[str, list[str]] = {}
    for entry in files.entries:
        folder, _, name = entry.name.rpartition("/")
        is_other_data = entry.size > MAX_CALIBRATION_BYTES and is_calibration(name)
        if folder and not is_other_data:
            folders.setdefault(folder, []).append(name)
    return folders


def _numbers_in_common(takes: Sequence[_Take]) -> np.ndarray:
    numbers = reduce(np.intersect1d, (take.numbers for take in takes))
    if len(numbers) == 0:
        spans = "; ".join(
            f"{take.camera.name} has {len(take.numbers):,}, from {take.numbers[0]} to {take.numbers[-1]}"
            for take in takes
        )
        raise InputError(
            f"The cameras have no frame number in common: {spans}. Give one moment the same number in all."
        )
    return numbers


def _read_take(files: Files, folder: str, names: list[str], invert: bool) -> _Take:
    pictures = [name for name in names if is_picture(name) and not _is_background(name)]
    images = [name for name in pictures if is_image(name)]
    videos = [name for name in pictures if not is_image(name)]
    least_images = 2 if videos else 1  # a lone image beside a video is a still from it
    if len(images) >= least_images:
        images, numbers = numbered_frames(folder, images)
        masks = masks_of_images(folder, files, [f"{folder}/{name}" for name in images], invert=invert)
    elif len(videos) == 1:
        invert = False  # a video's foreground is whatever differs from its background
        frames = MovingFigure(Video(files, f"{folder}/{videos[0]}"), _read_background(files, folder, names))
        masks = masks_of_frames(folder, frames, invert=invert)
        numbers = np.arange(len(masks))
    else:
        raise InputError(f"{folder} needs numbered masks or one video, but has {', '.join(videos) or 'neither'}.")

    rows, columns = _shape_of_all(folder, masks)
    runs = Ragged.from_rows([mask.runs for mask in masks])
    if foreground_area(runs) > MOST_FOREGROUND * len(masks) * (rows * columns):
        raise InputError(f"The masks of {folder} are mostly foreground. Set invert={str(not invert).lower()}.")
    calibrations = [f"{folder}/{name}" for name in names if is_calibration(name)]
    camera = read_camera(folder, {name: files.read(name) for name in calibrations}, (rows, columns))
    return _Take(camera, runs, numbers)


def _shape_of_all(folder: str, masks: Sequence[Mask]) -> tuple[int, int]:
    shapes = sorted({mask.shape for mask in masks})
    if len(shapes) > 1:
        sizes = " and ".join(f"{columns} x {rows}" for rows, columns in shapes[:2])
        raise InputError(f"{folder} has masks of {sizes} pixels. Carving needs whole pictures, not crops.")
    return shapes[0]


def _read_background(files: Files, folder: str, names: list[str]) -> Iterable[np.ndarray] | None:
    """The frames of the empty scene, in colour, if the camera's folder has them."""
    backgrounds = [f"{folder}/{name}" for name in names if _is_background(name) and not is_calibration(name)]
    if not backgrounds:
        return None
    if len(backgrounds) > 1:
        raise InputError(f"There are several backgrounds: {', '.join(backgrounds)}. Keep one.")
    (name,) = backgrounds
    if not is_image(name):
        return Video(files, name)
    content = files.read(name)
    decode_image(name, content)  # only to refuse a damaged or oversized image, as this drops the colour
    return [np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR))]
