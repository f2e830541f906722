"""About how long silhouettes take on one core, from what can be seen without decoding them."""

import math
from collections.abc import Sequence

from gpu_topsig.errors import InputError
from gpu_topsig.gait.parameters import GaitParameters, MaskParameters
from gpu_topsig.readers import png
from gpu_topsig.readers.files import Files, suffix_of
from gpu_topsig.readers.packed import PackedFiles
from gpu_topsig.readers.pickles import read_pickle
from gpu_topsig.readers.places import Entry

FRAME_SECONDS = 50e-6  # to open and crop a frame of any size
PIXEL_SECONDS = 3e-9  # to decode it
STACKED_PIXEL_SECONDS = 2e-9  # for the barcodes of a frame, taken to be as wide as it is high
MOST_BYTES = 32 << 20  # of an input that is worth looking into
SMALL_FRAME_BYTES = 64 * 44  # the size of ready-cropped silhouettes


def seconds_from_files(files: Files, parameter_sets: Sequence[MaskParameters]) -> float:
    """Infinite for video, archives and any images but PNG, whose decoders may crash or take any amount of memory."""
    if isinstance(files, PackedFiles) or files.size > MOST_BYTES:
        return math.inf
    sizes = [_frames_and_pixels(files, entry) for entry in files.entries if entry.size > 0]
    frames = sum(frames for frames, _ in sizes)
    pixels = sum(pixels for _, pixels in sizes)
    return frames * FRAME_SECONDS + pixels * PIXEL_SECONDS + seconds_from_frames(frames, parameter_sets)


def seconds_from_frames(frames: float, parameter_sets: Sequence[MaskParameters]) -> float:
    """To compute so many cropped frames with each set of parameters. Masks alone need no computing."""
    heights = [parameters.height for parameters in parameter_sets if isinstance(parameters, GaitParameters)]
    return frames * sum(height**2 for height in heights) * STACKED_PIXEL_SECONDS


def _frames_and_pixels(files: Files, entry: Entry) -> tuple[float, float]:
    """What one file holds. The pixels are infinite for a file that only a worker should open."""
    suffix = suffix_of(entry.name)
    if suffix == ".npy":
        return entry.size / SMALL_FRAME_BYTES, entry.size
    if suffix == ".png" and (header := png.read_header(files.read(entry.name))):
        return 1, header.rows * header.columns
    if suffix != ".pkl":
        return 0, math.inf
    try:  # its size says little, since it may list one frame many times
        frames = read_pickle(entry.name, files.read(entry.name))
    except InputError:
        return 0, 0
    return len(frames), sum(frame.size for frame in frames)
