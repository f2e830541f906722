"""How large input may be. Each limit is checked before the memory that it guards is allocated."""

from gpu_topsig.errors import InputError
from gpu_topsig.topology.cubical.stacks import MAX_FRAMES

MAX_SIDE = 8192
MAX_PIXELS = 1 << 36  # in a whole sequence: MAX_FRAMES frames of 1920 x 1080
MAX_IMAGE_BYTES = 256 << 20
MAX_HELD_BYTES = 4 << 30  # what is held at once: an array, or a file or sequence out of an archive
MAX_MATLAB_BYTES = 2 << 30  # in one variable, which is also MATLAB's own limit
MAX_ARCHIVE_BYTES = 1 << 40
MAX_ARCHIVE_FILES = 50_000_000
MAX_NESTING = 3  # archives within archives, the outermost included


def require_at_most(name: str, count: int, limit: int, unit: str) -> None:
    """Raise `InputError` if the thing called `name` has more of `unit` than the limit."""
    if count > limit:
        raise InputError(f"{name} has {count:,} {unit}; the limit is {limit:,}.")


def check_frames(name: str, frames: int, rows: int, columns: int) -> None:
    """Raise `InputError` unless a sequence may have this many frames of this size."""
    if rows > MAX_SIDE or columns > MAX_SIDE:
        raise InputError(f"{name} is {columns:,} x {rows:,} pixels; the limit is {MAX_SIDE:,} a side.")
    require_at_most(name, frames, MAX_FRAMES, "frames")
    require_at_most(f"The sequence of {name}", frames * rows * columns, MAX_PIXELS, "pixels")
