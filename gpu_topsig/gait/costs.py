"""About how long silhouettes take on one core, from what can be seen without decoding them."""

import math
from collections.abc import Sequence
from contextlib import suppress

from gpu_topsig.errors import InputError
from gpu_topsig.gait.parameters import GaitParameters, MaskParameters
from gpu_topsig.readers import png
from gpu_topsig.readers.arrays import frames_shape, npy_header, read_pickle
from gpu_topsig.readers.files import Files, suffix_of
from gpu_topsig.readers.packed import PackedFiles
from gpu_topsig.readers.paths import Entry

FILE_SECONDS = 30e-6  # to open a file of any size
FRAME_SECONDS = 3e-6  # to crop a frame of any size
PIXEL_SECONDS = 3e-9  # to decode it
STACKED_PIXEL_SECONDS = 1e-9  # for the barcodes of a frame, taken to be as wide as it is high
MOST_BYTES = 32 << 20  # of an input that is worth looking into


def seconds_from_files(files: Files, parameter_sets: Sequence[MaskParameters]) -> float:
    """Infinite for video, archives and any images but PNG, whose decoders may crash or take any amount of memory."""
    if isinstance(files, PackedFiles) or files.size > MOST_BYTES:
        return math.inf
    sizes = [_frames_and_pixels(files, entry) for entry in files.entries if entry.size > 0]
    frames = sum(frames for frames, _ in sizes)
    pixels = sum(pixels for _, pixels in sizes)
    reading = len(sizes) * FILE_SECONDS + frames * FRAME_SECONDS + pixels * PIXEL_SECONDS
    return reading + seconds_from_frames(frames, parameter_sets)


def seconds_from_frames(frames: float, parameter_sets: Sequence[MaskParameters]) -> float:
    """To compute so many cropped frames with each set of parameters. Masks alone need no computing."""
    heights = [parameters.height for parameters in parameter_sets if isinstance(parameters, GaitParameters)]
    return frames * sum(height**2 for height in heights) * STACKED_PIXEL_SECONDS


def _frames_and_pixels(files: Files, entry: Entry) -> tuple[float, float]:
    """What one file holds. The pixels are infinite for a file that only a worker should open."""
    suffix = suffix_of(entry.name)
    if suffix == ".npy":
        return _frames_in_array(files, entry.name), entry.size
    if suffix == ".png" and (header := png.read_header(files.read(entry.name))):
        return 1, header.rows * header.columns
    if suffix != ".pkl":
        return 0, math.inf
    try:  # its size says little, since it may list one frame many times
        frames = read_pickle(entry.name, files.read(entry.name))
    except InputError:
        return 0, 0
    return len(frames), sum(frame.size for frame in frames)


def _frames_in_array(files: Files, name: str) -> int:
    """None, if reading it will fail."""
    with files.open(name) as file, suppress(ValueError, EOFError):
        shape, _ = npy_header(file)
        return shape[0] if frames_shape(shape) else 0
    return 0
