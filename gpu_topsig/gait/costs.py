"""About how long silhouettes take on one core, from what can be seen without decoding them."""

import math
from collections.abc import Sequence

from gpu_topsig.gait.parameters import GaitParameters, MaskParameters
from gpu_topsig.readers import png
from gpu_topsig.readers.files import Files, suffix_of
from gpu_topsig.readers.packed import PackedFiles

FRAME_SECONDS = 50e-6  # to open and crop a frame of any size
PIXEL_SECONDS = 3e-9  # to decode it
STACKED_PIXEL_SECONDS = 2e-9  # for the barcodes of a frame, taken to be as wide as it is high
MOST_BYTES = 32 << 20  # of an input that is worth looking into
UNCOMPRESSED = (".npy", ".pkl")  # whose size tells how much they hold
SMALL_FRAME_BYTES = 64 * 44  # the size of ready-cropped silhouettes


def seconds_from_files(files: Files, parameter_sets: Sequence[MaskParameters]) -> float:
    """Infinite for video, archives and any images but PNG, whose decoders may crash or take any amount of memory."""
    if isinstance(files, PackedFiles) or files.size > MOST_BYTES:
        return math.inf
    frames = 0.0
    pixels = 0
    for name, size, _ in files.entries:
        if suffix_of(name) in UNCOMPRESSED:
            frames += size / SMALL_FRAME_BYTES
            pixels += size
        elif suffix_of(name) == ".png" and (header := png.read_header(files.read(name))):
            frames += 1
            pixels += header.rows * header.columns
        elif size > 0:
            return math.inf
    return frames * FRAME_SECONDS + pixels * PIXEL_SECONDS + seconds_from_frames(frames, parameter_sets)


def seconds_from_frames(frames: float, parameter_sets: Sequence[MaskParameters]) -> float:
    """To compute so many cropped frames with each set of parameters. Masks alone need no computing."""
    heights = [parameters.height for parameters in parameter_sets if isinstance(parameters, GaitParameters)]
    return frames * sum(height**2 for height in heights) * STACKED_PIXEL_SECONDS
