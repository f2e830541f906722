"""A folder with a subfolder for each camera, which holds its calibration and its masks or its video."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from gpu_topsig.columns import Ragged
from gpu_topsig.errors import InputError
from gpu_topsig.geometry.cameras import MAX_CAMERAS, START, STOP, Camera, Footage
from gpu_topsig.geometry.foreground import map_foreground
from gpu_topsig.readers.files import Files, natural_key
from gpu_topsig.readers.images import decode_image, is_image, is_numbered, order_frames
from gpu_topsig.readers.limits import check_frames, require_at_most
from gpu_topsig.readers.video import VIDEO_SUFFIXES, MovingFigure, Video
from gpu_topsig.volume.readers.bitmaps import pbm_bits, runs_of_bits
from gpu_topsig.volume.readers.calibrations import CALIBRATION_SUFFIXES, MAX_CALIBRATION_BYTES, read_camera

MAX_RUNS = 50_000  # in one mask; a figure has a few hundred
MAX_FRAME_NUMBER = 2**31 - 1

_Traced = tuple[tuple[int, int], np.ndarray]  # a mask's shape and its runs


def is_picture(name: str) -> bool:
    """A numbered image, or a video."""
    return (is_image(name) and is_numbered(name)) or name.lower().endswith(VIDEO_SUFFIXES)


def is_calibration(name: str) -> bool:
    return name.lower().endswith(CALIBRATION_SUFFIXES) and not name.lower().startswith(("readme", "licen"))


def is_camera_file(name: str) -> bool:
    return is_picture(name) or is_calibration(name) or (is_image(name) and _is_background(name))


def _is_background(name: str) -> bool:
    return os.path.splitext(name.lower())[0].endswith("background")


@dataclass
class _View:
    camera: Camera
    runs: Ragged
    numbers: np.ndarray


def read_footage(files: Files, invert: bool = False) -> Footage:
    """The frames that every camera has, joined by number. A video's frames count from 0."""
    folders: dict[str, list[str]] = {}
    for entry in files.entries:
        folder, _, name = entry.name.rpartition("/")
        if folder and (entry.size <= MAX_CALIBRATION_BYTES or not is_calibration(name)):
            folders.setdefault(folder, []).append(name)
    if len(folders) < 2:
        raise InputError(
            f"Carving needs at least two cameras, but there is only {', '.join(folders) or 'an empty folder'}."
        )
    require_at_most("The recording", len(folders), MAX_CAMERAS, "cameras")
    views = [_read_view(files, folder, folders[folder], invert) for folder in sorted(folders, key=natural_key)]
    numbers = reduce(np.intersect1d, (view.numbers for view in views))
    if len(numbers) == 0:
        spans = "; ".join(
            f"{v.camera.name} has {len(v.numbers):,}, from {v.numbers[0]} to {v.numbers[-1]}" for v in views
        )
        raise InputError(
            f"The cameras have no frame number in common: {spans}. Give one moment the same number in all."
        )
    runs = [view.runs[np.searchsorted(view.numbers, numbers)] for view in views]
    return Footage([view.camera for view in views], runs, numbers)


def frame_numbers(what: str, names: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The files that are frames, in order, and their numbers."""
    names, numbers = order_frames(names)
    if not numbers or numbers[-1] > MAX_FRAME_NUMBER:
        raise InputError(f"The frames of {what}, such as {names[-1]}, need one series of numbers below 2**31.")
    return names, np.array(numbers)


def _read_view(files: Files, folder: str, names: list[str], invert: bool) -> _View:
    pictures = [name for name in names if is_picture(name) and not _is_background(name)]
    images, videos = ([name for name in pictures if is_image(name) == wanted] for wanted in (True, False))
    if len(images) > bool(videos):
        images, numbers = frame_numbers(folder, images)
        stills = _Masks(files, [f"{folder}/{name}" for name in images])
        traced = _trace_pbms(folder, stills, invert) or _trace(folder, stills, invert)
    elif len(videos) == 1:
        backgrounds = [f"{folder}/{name}" for name in names if _is_background(name) and not is_calibration(name)]
        frames = MovingFigure(Video(files, f"{folder}/{videos[0]}"), _background(files, backgrounds))
        numbers, invert, traced = None, False, _trace(folder, frames, False)
    else:
        raise InputError(f"{folder} needs numbered masks or one video, but has {', '.join(videos) or 'neither'}.")
    shapes, runs = zip(*traced, strict=True)
    if len(set(shapes)) > 1:
        sizes = " and ".join(f"{columns} x {rows}" for rows, columns in sorted(set(shapes))[:2])
        raise InputError(f"{folder} has masks of {sizes} pixels. Carving needs whole pictures, not crops.")
    masks = Ragged.from_rows(runs)
    if (masks.values[:, STOP] - masks.values[:, START]).sum() > 0.6 * len(masks) * np.prod(shapes[0]):
        raise InputError(f"The masks of {folder} are mostly foreground. Set invert={str(not invert).lower()}.")
    calibrations = {f"{folder}/{name}": files.read(f"{folder}/{name}") for name in names if is_calibration(name)}
    camera = read_camera(folder, calibrations, shapes[0])
    return _View(camera, masks, np.arange(len(masks)) if numbers is None else numbers)


@dataclass
class _Masks:
    files: Files
    names: list[str]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (decode_image(name, self.files.read(name), len(self.names)) for name in self.names)


def _background(files: Files, names: list[str]) -> Iterable[np.ndarray] | None:
    if len(names) > 1:
        raise InputError(f"There are several backgrounds: {', '.join(names)}. Keep one.")
    if not names or not is_image(names[0]):
        return Video(files, names[0]) if names else None
    decode_image(names[0], content := files.read(names[0]))  # which checks it
    return [np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR))]


def _trace(folder: str, frames: Iterable[np.ndarray], invert: bool) -> list[_Traced]:
    return map_foreground(lambda mask: _runs(folder, np.packbits(mask, axis=1), mask.shape[1], True), frames, invert)


def _trace_pbms(folder: str, masks: _Masks, invert: bool) -> list[_Traced] | None:
    """Straight from the files' bits, which need no threshold. None if any is not an ordinary PBM file."""
    traced = []
    for name in masks.names:
        if not (found := pbm_bits(masks.files.read(name))):
            return None
        bits, columns = found
        check_frames(name, len(masks.names), len(bits), columns)
        traced.append(_runs(folder, bits, columns, invert))
    return traced


def _runs(folder: str, bits: np.ndarray, columns: int, foreground: bool) -> _Traced:
    runs = runs_of_bits(bits, columns, foreground)
    require_at_most(f"A mask of {folder}", len(runs), MAX_RUNS, "separate runs of foreground")
    return (len(bits), columns), runs
