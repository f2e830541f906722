"""C3D files, which the `c3d` library reads."""

from __future__ import annotations

import io
import warnings
from typing import TYPE_CHECKING

import numpy as np

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.readers.markers import marker_motion
from gpu_topsig.errors import EmptySequenceError, InputError

if TYPE_CHECKING:
    from c3d import Reader

BLOCK_BYTES = 512
WORDS_PER_POINT = 4  # x, y, z and the residual
_LABEL_GROUPS = ("LABELS", "LABELS2")
_MODEL_OUTPUT_GROUPS = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS", "REACTIONS")  # points, but not positions


def parse_c3d(content: bytes) -> Motion:
    """The markers in a C3D file, without any angles and forces that a model has added."""
    from c3d import Reader

    with warnings.catch_warnings(action="ignore"):  # of analogue channels, and of an early end that is checked below
        try:
            reader = Reader(io.BytesIO(content))
            points = np.array([frame for _, frame, _ in reader.read_frames()], np.float64)
            names = _names_in(reader, _LABEL_GROUPS)
            model_outputs = set(_names_in(reader, _MODEL_OUTPUT_GROUPS))
        except Exception as error:  # the library has no error of its own
            raise InputError(f"It is not a whole C3D file ({error}).") from error
    if len(points) < reader.frame_count and not _ends_with_a_frame(reader, len(content)):
        raise InputError(f"It is cut short: it declares {reader.frame_count:,} frames and has {len(points):,}.")
    if points.size == 0:
        raise EmptySequenceError("It has no markers.")

    residuals = points[..., 3:4]
    positions = np.where(residuals < 0, np.nan, points[..., :3])  # a negative residual marks a gap
    count = positions.shape[1]
    names += [str(index) for index in range(len(names), count)]
    kept = [index for index in range(count) if names[index] not in model_outputs]
    kept_names = [names[index] for index in kept]
    return marker_motion(positions[:, kept], kept_names, rate=float(reader.point_rate), unit=_unit(reader))


def _names_in(reader: Reader, groups: tuple[str, ...]) -> list[str]:
    names = []
    for group in groups:
        parameter = reader.get(f"POINT:{group}")
        if parameter:
            names += [name.strip(" \0") for name in parameter.string_array]
    return names


def _unit(reader: Reader) -> str:
    parameter = reader.get("POINT:UNITS")
    words = parameter.string_value.replace("\0", " ").split() if parameter else []
    return words[0] if words else ""


def _ends_with_a_frame(reader: Reader, size: int) -> bool:
    """Whether its data is a whole number of frames, as in a file that was trimmed on purpose and kept its header."""
    word_bytes = 4 if reader.point_scale < 0 else 2  # a negative scale means floats
    frame_words = WORDS_PER_POINT * int(reader.point_used) + int(reader.header.analog_count)
    data_bytes = size - BLOCK_BYTES * (int(reader.header.data_block) - 1)
    return data_bytes % (frame_words * word_bytes) == 0
