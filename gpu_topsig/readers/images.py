"""A folder of numbered images: which of them are its frames, their order, and their pixels."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TypeAlias

import cv2
import numpy as np

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers import png
from gpu_topsig.readers.files import NUMBER, Files, natural_key
from gpu_topsig.readers.limits import check_frames

IMAGE_SUFFIXES = (".png", ".bmp", ".pbm", ".pgm", ".ppm", ".tif", ".tiff", ".jpg", ".jpeg")
_ENERGY_IMAGE = re.compile(r"gei\.\w+$|^gei(?![a-z])[^.]{0,4}\.")
_JPEG_START_OF_SCAN = b"\xff\xda"
_JPEG_END = b"\xff\xd9"

# Images whose names differ only in their digits: for each, the numbers in its name, and the name.
_Series: TypeAlias = list[tuple[list[int], str]]


def is_image(name: str) -> bool:
    """Whether a file may be a frame. A gait energy image, which data sets keep among the frames, is not one."""
    lower = name.lower()
    if "gei" in lower and _ENERGY_IMAGE.search(lower):
        return False
    return lower.endswith(IMAGE_SUFFIXES)


def is_numbered(name: str) -> bool:
    return NUMBER.search(name) is not None


def order_frames(names: Sequence[str]) -> tuple[list[str], list[int]]:
    """The frames in order, and their numbers if they have any.

    Frames have names that differ only in their digits. A few other images among them are left out.
    """
    all_series = _series_by_length(names)
    numbered = sum(map(len, all_series))
    mostly_unnumbered = numbered == 0 or 2 * numbered < len(names) - 1
    no_two_alike = numbered > 1 and len(all_series) == numbered
    if mostly_unnumbered or no_two_alike:
        return sorted(names, key=natural_key), []
    longest = all_series[0]
    others = numbered - len(longest)
    if others > 1 and 4 * others > numbered:
        raise _mixed(_first_name(longest), _first_name(all_series[1]))
    return _order_series(longest)


def _series_by_length(names: Sequence[str]) -> list[_Series]:
    """The numbered images in their series, with the longest first."""
    by_text: dict[tuple[str, ...], _Series] = defaultdict(list)
    for name in names:
        stem, _, _ = name.rpartition(".")
        parts = NUMBER.split(stem.lower())
        if len(parts) > 1:
            numbers = list(map(int, parts[1::2]))
            by_text[tuple(parts[::2])].append((numbers, name))
    all_series = [sorted(series) for series in by_text.values()]
    return sorted(all_series, key=lambda series: (-len(series), _first_name(series)))


def _first_name(series: _Series) -> str:
    _, name = series[0]
    return name


def _order_series(series: _Series) -> tuple[list[str], list[int]]:
    """A name may hold several numbers. The frame's number is the last that differs for every image."""
    numbers_by_name, names = zip(*series, strict=True)
    fields = list(zip(*numbers_by_name, strict=True))
    for numbers in reversed(fields):
        if len(set(numbers)) == len(numbers):
            in_order = sorted(zip(numbers, names, strict=True))
            return [name for _, name in in_order], sorted(numbers)
    raise _mixed(*_names_with_one_number(fields, names))


def _names_with_one_number(fields: list[tuple[int, ...]], names: Sequence[str]) -> tuple[str, str]:
    """Two images that agree in the last field that varies, as examples for a message."""
    varying = [numbers for numbers in fields if len(set(numbers)) > 1]
    numbers = varying[-1] if varying else fields[-1]
    neighbours = pairwise(sorted(zip(numbers, names, strict=True)))
    return next((name, next_name) for (number, name), (next_number, next_name) in neighbours if number == next_number)


def _mixed(first: str, second: str) -> InputError:
    return InputError(f"The folder mixes series of frames, such as {first} and {second}. Give each its own folder.")


class Images:
    """A folder's frames in order, decoded one at a time whenever they are gone through."""

    def __init__(self, files: Files) -> None:
        names = [entry.name for entry in files.entries]
        if not names:
            raise EmptySequenceError("The folder has no frames.")
        self.files = files
        self.names, self.numbers = order_frames(names)

    @property
    def gaps(self) -> int:
        """How many numbers are missing between the first frame's and the last's."""
        if not self.numbers:
            return 0
        return self.numbers[-1] - self.numbers[0] + 1 - len(self.numbers)

    def __iter__(self) -> Iterator[np.ndarray]:
        for name in self.names:
            yield decode_image(name, self.files.read(name), len(self.names))


def decode_image(name: str, content: bytes, frames: int = 1) -> np.ndarray:
    """Grey levels (row, column). The header is read first, to check that so many `frames` of its size may be."""
    header = png.read_header(content)
    if header is None:
        columns, rows = _size_of_other_image(name, content)
        check_frames(name, frames, rows, columns)
        return _decode_with_opencv(name, content)
    check_frames(name, frames, header.rows, header.columns)
    frame = png.decode_grey(content, header)
    if frame is None and png.has_transparency(content, header):
        frame = _opacity_of_cut_out(content)
    if frame is None:
        frame = _decode_with_opencv(name, content)
    return frame


def _decode_with_opencv(name: str, content: bytes) -> np.ndarray:
    frame = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH)
    if frame is None:
        raise _broken(name, content)
    return frame


def _opacity_of_cut_out(content: bytes) -> np.ndarray | None:
    """A PNG's alpha channel, which is its figure whatever colours lie beneath. None if it is all opaque."""
    layers = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if layers is None or layers.ndim == 2:  # OpenCV passes over a transparent level of grey
        return None
    alpha = layers[:, :, -1]
    opaque = 256**alpha.itemsize - 1
    return np.ascontiguousarray(alpha) if alpha.min() < opaque else None


def _size_of_other_image(name: str, content: bytes) -> tuple[int, int]:
    """(columns, rows) of an image that is no PNG. It is refused if OpenCV would quietly give only a part of it."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content), formats=("JPEG", "BMP", "PPM", "TIFF")) as image:
            has_pages = image.format == "TIFF" and getattr(image, "is_animated", False)
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} is far past the limit on a frame's size.") from error
    except (OSError, ValueError, SyntaxError, TypeError) as error:
        raise _broken(name, content) from error
    if has_pages:
        raise InputError(f"{name} has several pages. Save each frame as its own image, or the stack as .npy.")
    if image.format == "JPEG" and content.rfind(_JPEG_END) < content.rfind(_JPEG_START_OF_SCAN):
        raise _broken(name, content)
    return image.size


def _broken(name: str, content: bytes) -> InputError:
    return InputError(f"{name} ({len(content):,} bytes) is not a whole image.")
