"""A folder with a subfolder for each camera, which holds its calibration and its masks or its video.

Masks are kept as runs of foreground. Binary PBM files are read straight from their bits.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from posixpath import basename

import cv2
import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Word, popcount, tail
from gpu_topsig.columns import Ragged
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.geometry.cameras import Camera
from gpu_topsig.masks.foreground import map_foreground
from gpu_topsig.readers.files import Files, natural_key
from gpu_topsig.readers.images import decode_image, is_image, is_numbered, order_frames
from gpu_topsig.readers.limits import check_frames, require_at_most
from gpu_topsig.readers.video.decoding import VIDEO_SUFFIXES, Video
from gpu_topsig.readers.video.frames import Frame
from gpu_topsig.readers.video.people import find_person
from gpu_topsig.volume.footage import ROW, RUN_FIELDS, START, STOP, Footage, foreground_area
from gpu_topsig.volume.parameters import MAX_CAMERAS, VolumeParameters
from gpu_topsig.volume.readers.calibrations import (
    MAX_CALIBRATION_BYTES,
    Calibration,
    is_calibration,
    read_calibrations,
)

MAX_RUNS = 50_000  # in one mask; a figure has a few hundred
_PBM_HEADER = re.compile(rb"P4\n(?:#[^\r\n]*\n|\n){0,20}(?P<columns>[1-9]\d{0,3})[ \n](?P<rows>[1-9]\d{0,3})\n")
# Swapping neighbouring bits, then pairs, then fours reverses each byte. A swap is a shift and the bits that it moves.
_SWAPS = (
    (np.uint64(1), np.uint64(0x5555555555555555)),
    (np.uint64(2), np.uint64(0x3333333333333333)),
    (np.uint64(4), np.uint64(0x0F0F0F0F0F0F0F0F)),
)

MAX_FRAME_NUMBER = 2**31 - 1
MAX_FOREGROUND = 0.6  # of a camera's pixels; more means that the masks are inverted


@dataclass(frozen=True)
class Mask:
    """One frame's foreground."""

    shape: tuple[int, int]  # rows and columns
    runs: np.ndarray  # (run, field), in reading order


@dataclass(frozen=True)
class _Take:
    """All that one camera filmed."""

    camera: Camera
    runs: Ragged
    numbers: np.ndarray


def read_footage(files: Files, parameters: VolumeParameters) -> Footage:
    """The frames that every camera has, joined by number. A video's frames count from 0."""
    paths = _paths_by_camera(files)
    if len(paths) < 2:
        only = ", ".join(paths) or "an empty folder"
        raise InputError(f"Carving needs at least two cameras, but there is only {only}.")
    require_at_most("The recording", len(paths), MAX_CAMERAS, "cameras")
    calibrations = read_calibrations(files, paths)
    takes = [_read_take(files, calibration, paths[calibration.name], parameters) for calibration in calibrations]
    numbers = _numbers_in_common(takes)
    runs = [take.runs[np.searchsorted(take.numbers, numbers)] for take in takes]
    return Footage([take.camera for take in takes], runs, numbers)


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


# Which file is which


def _paths_by_camera(files: Files) -> dict[str, list[str]]:
    """A camera is a folder, or a video at the root: `cam1.mp4`, with its `cam1.background.mp4`."""
    paths: dict[str, list[str]] = {}
    for entry in files.entries:
        folder, _, name = entry.name.rpartition("/")
        camera = folder or (name.partition(".")[0] if is_video(name) else "")
        is_other_data = entry.size > MAX_CALIBRATION_BYTES and is_calibration(name)
        if camera and not is_other_data:
            paths.setdefault(camera, []).append(entry.name)
    return {camera: paths[camera] for camera in sorted(paths, key=natural_key)}


def videos_by_camera(files: Files) -> dict[str, str]:
    """The path of each camera's video, if it has one."""
    paths = _paths_by_camera(files).items()
    return {camera: path for camera, own in paths for path in own if is_video(path) and not _is_background(path)}


def numbered_frames(what: str, names: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The files that are frames, in order, and their numbers. `what` names their folder in a message."""
    ordered, numbers = order_frames(names)
    if not numbers or numbers[-1] > MAX_FRAME_NUMBER:
        raise InputError(f"The frames of {what}, such as {ordered[-1]}, need one series of numbers below 2**31.")
    return ordered, np.array(numbers)


def is_camera_file(name: str) -> bool:
    """Whether a file in a camera's folder is part of the recording."""
    return is_picture(name) or is_calibration(name) or (is_image(name) and _is_background(name))


def is_picture(name: str) -> bool:
    """Whether a file is a numbered image or a video."""
    return (is_image(name) and is_numbered(name)) or is_video(name)


def is_video(name: str) -> bool:
    """Whether a file is a video."""
    return name.lower().endswith(VIDEO_SUFFIXES)


def _is_background(name: str) -> bool:
    stem, _ = os.path.splitext(name.lower())
    return stem.endswith("background")


# One camera's masks


def _read_take(files: Files, calibration: Calibration, paths: list[str], parameters: VolumeParameters) -> _Take:
    folder = calibration.name
    pictures = [path for path in paths if is_picture(basename(path)) and not _is_background(path)]
    videos = [path for path in pictures if is_video(path)]
    images = [basename(path) for path in pictures if not is_video(path)]
    min_images = 2 if videos else 1  # a lone image beside a video is a still from it
    if len(images) >= min_images:
        images, numbers = numbered_frames(folder, images)
        chosen = [f"{folder}/{name}" for name in images[parameters.excerpt.frames]]
        masks = _masks_of_images(folder, files, chosen, invert=parameters.invert)
        numbers = numbers[parameters.excerpt.frames]
    elif len(videos) == 1:
        masks = _masks_of_video(files, videos[0], _read_background(files, paths), parameters)
        numbers = parameters.start + np.arange(len(masks))
    else:
        names = ", ".join(map(basename, videos))
        raise InputError(f"{folder} needs numbered masks or one video, but has {names or 'neither'}.")

    rows, columns = _shape_of_all(folder, masks)
    runs = Ragged.from_rows([mask.runs for mask in masks])
    if foreground_area(runs) > MAX_FOREGROUND * len(masks) * (rows * columns):
        raise InputError(
            f"The masks of {folder} are mostly foreground. Set invert={str(not parameters.invert).lower()}."
        )
    return _Take(calibration.camera((rows, columns)), runs, numbers)


def _shape_of_all(folder: str, masks: Sequence[Mask]) -> tuple[int, int]:
    shapes = sorted({mask.shape for mask in masks})
    if not shapes:
        raise EmptySequenceError(f"{folder} has no frames from start to stop.")
    if len(shapes) > 1:
        sizes = " and ".join(f"{columns} x {rows}" for rows, columns in shapes[:2])
        raise InputError(f"{folder} has masks of {sizes} pixels. Carving needs whole pictures, not crops.")
    return shapes[0]


def _masks_of_video(
    files: Files, path: str, background: Iterable[Frame] | None, parameters: VolumeParameters
) -> list[Mask]:
    """All that moves is kept, since cameras might each choose a different person. Carving then finds the subject."""
    try:
        video = Video(files, path, parameters.excerpt)
        person = find_person(video, background, parameters.segmenter, parameters.least_quality, alone=False)
    except EmptySequenceError as error:
        raise EmptySequenceError(f"{path}: {error}") from error
    return _masks_of_frames(path, person, invert=False)


def _read_background(files: Files, paths: list[str]) -> Iterable[Frame] | None:
    """The frames of the empty scene, in colour, if the camera's folder has them."""
    backgrounds = [path for path in paths if _is_background(path) and not is_calibration(path)]
    if not backgrounds:
        return None
    if len(backgrounds) > 1:
        raise InputError(f"There are several backgrounds: {', '.join(backgrounds)}. Keep one.")
    (name,) = backgrounds
    if not is_image(name):
        return Video(files, name)
    content = files.read(name)
    decode_image(name, content)  # only to refuse a damaged or oversized image, as this drops the colour
    blue_first = np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR))
    return [Frame.of_rgb(cv2.cvtColor(blue_first, cv2.COLOR_BGR2RGB))]


def _masks_of_images(camera: str, files: Files, names: list[str], *, invert: bool) -> list[Mask]:
    """Read the masks in these files. `camera` is a name for messages."""
    masks = []
    for name in names:
        bitmap = pbm_bits(files.read(name))
        if bitmap is None:  # other formats need a threshold, which all the frames must share
            return _masks_of_frames(camera, _DecodedImages(files, names), invert=invert)
        bits, columns = bitmap
        check_frames(name, len(names), len(bits), columns)
        masks.append(_mask_of_bits(camera, bits, columns, foreground_bit=invert))
    return masks


@dataclass(frozen=True)
class _DecodedImages:
    """Decodes images one at a time. Unlike a generator, it can be gone through twice without holding them."""

    files: Files
    names: list[str]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (decode_image(name, self.files.read(name), len(self.names)) for name in self.names)


def _masks_of_frames(camera: str, frames: Iterable[np.ndarray], *, invert: bool) -> list[Mask]:
    """Threshold pictures (row, column) into masks. `camera` is a name for messages."""

    def mask_of(foreground: np.ndarray) -> Mask:
        return _mask_of_bits(camera, np.packbits(foreground, axis=1), foreground.shape[1], foreground_bit=True)

    return map_foreground(mask_of, frames, invert)


def pbm_bits(content: bytes) -> tuple[np.ndarray, int] | None:
    """The rows of bytes, in which a set bit is black, and the width. None unless it is a whole, ordinary PBM file."""
    header = _PBM_HEADER.match(content)
    if header is None:
        return None
    rows = int(header["rows"])
    columns = int(header["columns"])
    bytes_per_row = (columns + 7) // 8
    bits = np.frombuffer(content, np.uint8, offset=header.end())
    if len(bits) != rows * bytes_per_row:
        return None
    return bits.reshape(rows, bytes_per_row), columns


def _mask_of_bits(camera: str, bits: np.ndarray, columns: int, *, foreground_bit: bool) -> Mask:
    runs = runs_of_bits(bits, columns, foreground_bit)
    require_at_most(f"A mask of {camera}", len(runs), MAX_RUNS, "separate runs of foreground")
    return Mask((len(bits), columns), runs)


@kernel
def runs_of_bits(bits: Array, columns: Int, foreground_bit: bool) -> Array:
    """The runs (run, field) of a picture with a bit for each pixel. A byte's highest bit is its first pixel."""
    rows, bytes_per_row = bits.shape
    most_runs_in_row = (columns + 1) // 2
    runs = np.empty((rows * most_runs_in_row, RUN_FIELDS), np.int16)
    found = 0
    # One row is copied here to be read as words, with room for the edge that ends a run at the last column.
    row_bytes = np.zeros(8 * (columns // 64 + 1), np.uint8)
    row_words = row_bytes.view(np.uint64)
    flip = np.uint8(0 if foreground_bit else 255)
    spare_bits = 8 * bytes_per_row - columns
    for row in range(rows):
        source = tail(bits, row * bytes_per_row)
        for byte in range(np.uint64(bytes_per_row)):  # an unsigned index needs no check, so the copy is vectorised
            row_bytes[byte] = source[byte] ^ flip
        row_bytes[bytes_per_row - 1] &= 255 << spare_bits
        inside = ZERO
        for place in range(len(row_words)):
            if row_words[place] | inside == ZERO:
                continue
            word = _reverse_each_byte(row_words[place])
            edges = word ^ (word << ONE | inside)
            while edges != ZERO:
                column = 64 * place + popcount(~edges & (edges - ONE))
                ends_run = int(inside == ONE)
                runs[found, ROW] = row
                runs[found, STOP if ends_run else START] = column
                found += ends_run
                inside ^= ONE
                edges &= edges - ONE
    return runs[:found].copy()


@step
def _reverse_each_byte(word: Word) -> Word:
    """Afterwards bit n is pixel n."""
    for shift, moved in _SWAPS:
        word = (word >> shift) & moved | (word & moved) << shift
    return word
