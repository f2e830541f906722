"""A folder of numbered images: which of them are its frames, their order, and their pixels."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers import png
from gpu_topsig.readers.files import Files, natural_key
from gpu_topsig.readers.limits import check_frames

IMAGE_SUFFIXES = (".png", ".bmp", ".pbm", ".pgm", ".ppm", ".tif", ".tiff", ".jpg", ".jpeg")
_NUMBER = re.compile(r"(\d{1,30})")
_ENERGY_IMAGE = re.compile(r"gei\.\w+$|^gei(?![a-z])[^.]{0,4}\.")


def is_image(name: str) -> bool:
    """Not so a gait energy image, which data sets keep among the frames."""
    lower = name.lower()
    return lower.endswith(IMAGE_SUFFIXES) and not ("gei" in lower and _ENERGY_IMAGE.search(lower))


def is_numbered(name: str) -> bool:
    return _NUMBER.search(name) is not None


def order_frames(names: Sequence[str]) -> tuple[list[str], list[int]]:
    """The frames in order, and their numbers if they have any.

    Frames have names that differ only in their digits. A few other images among them are left out.
    """
    series: dict[tuple[str, ...], list[tuple[list[int], str]]] = defaultdict(list)
    for name in names:
        parts = _NUMBER.split(name.rpartition(".")[0].lower())
        if len(parts) > 1:
            series[tuple(parts[::2])].append((list(map(int, parts[1::2])), name))
    ranked = sorted(map(sorted, series.values()), key=lambda frames: (-len(frames), frames[0][1]))
    numbered = sum(map(len, ranked))
    if 2 * numbered < len(names) - 1 or not ranked or len(ranked[0]) == 1 < numbered:
        return sorted(names, key=natural_key), []
    if 4 * len(ranked[0]) < 3 * numbered and numbered - len(ranked[0]) > 1:
        raise _mixed(ranked[0][0][1], ranked[1][0][1])
    fields, chosen = zip(*ranked[0], strict=True)
    for numbers in reversed(list(zip(*fields, strict=True))):
        if len(set(numbers)) == len(numbers):
            return [name for _, name in sorted(zip(numbers, chosen, strict=True))], sorted(numbers)
    varying = [numbers for numbers in zip(*fields, strict=True) if len(set(numbers)) > 1] or [(0,) * len(chosen)]
    repeats = pairwise(sorted(zip(varying[-1], chosen, strict=True)))
    raise _mixed(*next((first, second) for (one, first), (other, second) in repeats if one == other))


def _mixed(first: str, second: str) -> InputError:
    return InputError(f"The folder mixes series of frames, such as {first} and {second}. Give each its own folder.")


class Images:
    """A folder's frames in order, decoded one at a time whenever they are gone through."""

    def __init__(self, files: Files) -> None:
        if not files.entries:
            raise EmptySequenceError("The folder has no frames.")
        self.files = files
        self.names, self.numbers = order_frames([entry.name for entry in files.entries])

    @property
    def gaps(self) -> int:
        """How many numbers are missing between the first frame's and the last's."""
        return self.numbers[-1] - self.numbers[0] + 1 - len(self.numbers) if self.numbers else 0

    def __iter__(self) -> Iterator[np.ndarray]:
        return (decode_image(name, self.files.read(name), len(self.names)) for name in self.names)


def decode_image(name: str, content: bytes, frames: int = 1) -> np.ndarray:
    """Grey levels (row, column). The header comes first, to check that so many frames of its size may be read."""
    header = png.read_header(content)
    columns, rows = header[:2] if header else _size(name, content)
    check_frames(name, frames, rows, columns)
    if header and (grey := png.decode_grey(content, header)) is not None:
        return grey
    buffer = np.frombuffer(content, np.uint8)
    if header and header.has_alpha and (layers := cv2.imdecode(buffer, cv2.IMREAD_UNCHANGED)) is not None:
        alpha = layers[:, :, -1]
        if alpha.min() < 256**alpha.itemsize - 1:  # a cut-out, whatever colours lie beneath
            return np.ascontiguousarray(alpha)
    frame = cv2.imdecode(buffer, cv2.IMREAD_ANYDEPTH)
    if frame is None:
        raise _broken(name, content)
    return frame


def _size(name: str, content: bytes) -> tuple[int, int]:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content), formats=("JPEG", "BMP", "PPM", "TIFF")) as image:
            size, kind, paged = (
                image.size,
                image.format,
                image.format == "TIFF" and getattr(image, "is_animated", False),
            )
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} is far past the limit on a frame's size.") from error
    except (OSError, ValueError, SyntaxError, TypeError) as error:
        raise _broken(name, content) from error
    if paged:
        raise InputError(f"{name} has several pages. Save each frame as its own image, or the stack as .npy.")
    if kind == "JPEG" and content.rfind(b"\xff\xd9") < content.rfind(b"\xff\xda"):  # the decoder would fill it in
        raise _broken(name, content)
    return size


def _broken(name: str, content: bytes) -> InputError:
    return InputError(f"{name} ({len(content):,} bytes) is not a whole image.")
