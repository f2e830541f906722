"""C3D files. The `c3d` library reads the header and the parameters, and NumPy the markers.

The library's own reading of frames refuses many sound files over their analogue channels, which are not needed here.
"""

import io
import warnings
from dataclasses import dataclass

import numpy as np
from c3d import Reader

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.readers.markers import marker_motion
from gpu_topsig.errors import EmptySequenceError, InputError

BLOCK_BYTES = 512
WORDS_PER_POINT = 4  # x, y, z and the residual
MAX_WORD = 0xFFFF
_LABEL_GROUPS = ("LABELS", *(f"LABELS{number}" for number in range(2, 10)))  # each holds 255
_MODEL_OUTPUT_GROUPS = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS", "REACTIONS")  # points, but not positions


class _TolerantReader(Reader):
    def _check_metadata(self) -> None:
        """The library demands that rates and counts agree exactly, which at 59.94 Hz they cannot."""


@dataclass(frozen=True)
class _Layout:
    """What a file says of its frames."""

    start: int  # in bytes
    frames: int
    points: int
    frame_words: int  # the points' words, and then the analogue samples
    scale: float  # of whole numbers; if it is negative, the words are floats
    processor: str
    rate: float
    unit: str
    names: list[str]
    model_outputs: set[str]


def parse_c3d(content: bytes) -> Motion:
    """The markers in a C3D file, without any angles and forces that a model has added."""
    with warnings.catch_warnings(action="ignore"):
        try:
            layout = _layout(_TolerantReader(io.BytesIO(content)))
        except Exception as error:  # the library has no error of its own
            raise InputError(f"It is not a whole C3D file ({error}).") from error
    kept = [index for index, name in enumerate(layout.names) if name not in layout.model_outputs]
    if not kept or layout.frames < 1:
        raise EmptySequenceError("It has no markers.")
    positions = _positions(content, layout)[:, kept]
    return marker_motion(positions, [layout.names[index] for index in kept], rate=layout.rate, unit=layout.unit)


def _layout(reader: Reader) -> _Layout:
    header = reader.header
    points = int(header.point_count)
    names = _names_in(reader, _LABEL_GROUPS)[:points]
    stated_rate = reader.get("POINT:RATE")
    rate = (stated_rate and stated_rate.float_value) or header.frame_rate
    return _Layout(
        start=BLOCK_BYTES * (int(header.data_block) - 1),
        frames=_frame_count(reader),
        points=points,
        frame_words=WORDS_PER_POINT * points + int(header.analog_count),
        scale=float(header.scale_factor),
        processor=reader.proc_type,
        rate=float(str(np.float32(rate))),  # 59.94, and not 59.939999
        unit=_unit(reader),
        names=names + [str(index) for index in range(len(names), points)],
        model_outputs=set(_names_in(reader, _MODEL_OUTPUT_GROUPS)),
    )


def _frame_count(reader: Reader) -> int:
    """The count that c3d.org prescribes. The header's range may be that of the raw data, before any cropping."""
    stated = _count(reader, "POINT:FRAMES")
    first, last = (_long_number(reader, f"TRIAL:ACTUAL_{end}_FIELD") for end in ("START", "END"))
    long_count = _count(reader, "POINT:LONG_FRAMES") or last - max(first, 1) + 1
    has_overflowed = stated in (0, MAX_WORD, long_count & MAX_WORD)  # some writers let its 16 bits wrap round
    if has_overflowed and long_count > 0:
        return long_count
    return stated or int(reader.header.last_frame) - int(reader.header.first_frame) + 1


def _count(reader: Reader, name: str) -> int:
    """A parameter that is either a float or an unsigned word. It is 0 if there is none."""
    parameter = reader.get(name)
    if not parameter or not parameter.bytes:
        return 0
    return int(parameter.float_value if parameter.bytes_per_element == 4 else parameter.uint16_value)


def _long_number(reader: Reader, name: str) -> int:
    """A parameter of two words, the low one first, in whatever shape it has. It is 0 if there is none."""
    parameter = reader.get(name)
    if not parameter or parameter.bytes_per_element != 2 or len(parameter.bytes) != 4:
        return 0
    low, high = np.frombuffer(parameter.bytes, ">u2" if reader.proc_type == "MIPS" else "<u2").tolist()
    return low + (high << 16)


def _names_in(reader: Reader, groups: tuple[str, ...]) -> list[str]:
    names = []
    for group in groups:
        parameter = reader.get(f"POINT:{group}")
        if parameter and parameter.dimensions and parameter.dimensions[0]:
            length = int(parameter.dimensions[0])
            pieces = [parameter.bytes[start : start + length] for start in range(0, len(parameter.bytes), length)]
            names += [piece.decode(errors="replace").strip(" \0") for piece in pieces]
    return names


def _unit(reader: Reader) -> str:
    parameter = reader.get("POINT:UNITS")
    words = parameter.bytes.decode(errors="replace").replace("\0", " ").split() if parameter else []
    return words[0] if words else ""


def _positions(content: bytes, layout: _Layout) -> np.ndarray:
    """The points (frame, point, 3). A file that ends on a whole frame was trimmed on purpose, and kept its header."""
    is_float = layout.scale < 0
    word = np.dtype((">" if layout.processor == "MIPS" else "<") + ("f4" if is_float else "i2"))
    frames, left_over = divmod(len(content) - layout.start, layout.frame_words * word.itemsize)
    if layout.start < BLOCK_BYTES or frames < 1 or (frames < layout.frames and left_over):
        raise InputError(f"It is cut short: it declares {layout.frames:,} frames and has {max(frames, 0):,}.")
    frames = min(frames, layout.frames)
    words = np.frombuffer(content, word, frames * layout.frame_words, layout.start).reshape(frames, -1)
    words = words[:, : WORDS_PER_POINT * layout.points]
    if is_float and layout.processor == "DEC":
        words = _from_dec(words)
    points = words.reshape(frames, -1, WORDS_PER_POINT).astype(np.float32)
    positions = points[..., :3] if is_float else points[..., :3] * np.float32(layout.scale)
    return np.where(points[..., 3:] < 0, np.nan, positions).astype(np.float64)  # a negative residual marks a gap


def _from_dec(floats: np.ndarray) -> np.ndarray:
    """DEC's floats have their halves exchanged, and an exponent that is two higher."""
    bits = floats.view("<u4")
    return ((bits << 16) | (bits >> 16)).view(np.float32) / 4
