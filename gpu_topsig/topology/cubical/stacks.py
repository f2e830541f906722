"""Batches of binary stacks with time packed into 64-bit words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from numpy import int32, int64, uint8, uint64

from gpu_topsig.backend.devices import CPU, Device, is_on_gpu, to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, Int, Pointer, block, blocks, bytes_at, lane, lanes, tail
from gpu_topsig.backend.tables import job_table
from gpu_topsig.columns import offsets_of
from gpu_topsig.errors import InputError

MAX_SIDE = 16_000  # so that a position fits 15 bits and a level 16
MAX_FRAMES = 30_000
MAX_VOXELS = 1 << 32

# The job table of `pack_frames`, with a job for each stack.
ADDRESS, STACK_START, FRAMES, AREA, JOB_FIELDS = range(5)


def words_for(frames: np.ndarray) -> np.ndarray:
    """How many words hold a bit for each frame."""
    return (frames + 63) // 64


def working_bytes(shapes: np.ndarray) -> np.ndarray:
    """The most memory that the fast engine takes on a GPU for silhouettes of these shapes. Noise takes more.

    A cell of 63 moments takes 96 bytes, and each of its runs 16. A walk's cells have fewer than six runs on average.
    """
    frames, rows, columns = shapes.T
    cells = (frames // 63 + 1) * (rows + 1) * (columns + 1)
    return (96 + 6 * 16) * cells + (32 << 10)


def check_shapes(shapes: np.ndarray) -> None:
    """Raise `InputError` if any of these shapes (stack, 3) is too large for the kernels."""
    frames, rows, columns = shapes.T
    voxels = 64 * _sizes(shapes)
    too_large = (frames > MAX_FRAMES) | (np.maximum(rows, columns) > MAX_SIDE) | (voxels > MAX_VOXELS)
    if too_large.any():
        raise InputError(
            f"A stack of shape {tuple(shapes[too_large][0].tolist())} is past the limits: "
            f"{MAX_FRAMES:,} frames, {MAX_SIDE:,} rows or columns, and {MAX_VOXELS:,} voxels."
        )


@dataclass(frozen=True)
class Stacks:
    """Stacks of any shapes, end to end. Each is (word, row, column); bit t of word k is frame 64k + t."""

    words: Array
    shapes: np.ndarray  # (stack, 3): frames, rows, columns
    device: Device

    @classmethod
    def blank(cls, shapes: np.ndarray, device: Device) -> Stacks:
        """Make stacks of these shapes that are all background."""
        check_shapes(shapes)
        return cls(device.xp.zeros(int(_sizes(shapes).sum()), uint64), shapes, device)

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each stack starts in `words`, and then where the last one stops."""
        return offsets_of(_sizes(self.shapes))

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, span: slice) -> Stacks:
        start, stop, _ = span.indices(len(self))
        return Stacks(self.words[self.offsets[start] : self.offsets[stop]], self.shapes[span], self.device)

    def to(self, device: Device) -> Stacks:
        """The same stacks on another device."""
        return Stacks(device.upload(self.words), self.shapes, device)

    def unpack(self, index: int) -> Array:
        """One stack as booleans (frame, row, column), on the same device."""
        frames, rows, columns = self.shapes[index].tolist()
        words = (frames + 63) // 64
        octets = self[index : index + 1].words.view(uint8)
        bits = self.device.xp.unpackbits(octets, bitorder="little").reshape(words, rows, columns, 64)
        padded = bits.transpose(0, 3, 1, 2).reshape(words * 64, rows, columns)
        return padded[:frames].astype(bool)


def _sizes(shapes: np.ndarray) -> np.ndarray:
    """How many words each stack takes."""
    frames, rows, columns = shapes.T
    return words_for(frames) * rows * columns


def shapes_of(stacks: Sequence[Array]) -> np.ndarray:
    """The shapes (stack, 3) of these arrays. Raises `InputError` unless each has three axes."""
    shapes = [stack.shape for stack in stacks]
    misfits = [index for index, shape in enumerate(shapes) if len(shape) != 3]
    if misfits:
        raise InputError(f"Stack {misfits[0]} has shape {shapes[misfits[0]]}; a stack is (frame, row, column).")
    return np.fromiter(chain.from_iterable(shapes), np.int64).reshape(-1, 3)


def pack(stacks: Sequence[Array], device: Device) -> Stacks:
    """Pack NumPy or CuPy stacks. Those in host memory are packed there, so an eighth as much travels.

    A GPU packs a stack in a microsecond, so the Python spent on each is kept to a few attribute reads.
    """
    one_of_each_type = {type(stack): stack for stack in stacks}
    packer = device if all(map(is_on_gpu, one_of_each_type.values())) else CPU
    packed = Stacks.blank(shapes_of(stacks), packer)
    all_on_packer = one_of_each_type.keys() == {packer.xp.ndarray}
    arrays = []
    for stack in stacks:
        is_ready = all_on_packer and stack.dtype.char == "?" and stack.flags.c_contiguous
        arrays.append(stack if is_ready else as_booleans(packer.upload(stack), "A stack"))

    frames, rows, columns = packed.shapes.T
    table = job_table(
        {ADDRESS: packer.addresses(arrays), STACK_START: packed.offsets[:-1], FRAMES: frames, AREA: rows * columns}
    )
    packer.launch(pack_frames, len(arrays), 1024, packer.upload(table), packed.words)
    return packed.to(device)


def as_booleans(stack: Array, name: str) -> Array:
    """Take numbers as booleans if they are all zero or one other value. An error calls them `name`."""
    if stack.dtype == bool:
        return stack
    if stack.dtype.kind in "iuf":
        foreground = stack != 0
        if not stack.size or not (foreground & (stack != stack.max().clip(1, None))).any():
            return foreground
    values = np.unique(to_host(stack))[:4].tolist()
    raise InputError(f"{name} must be binary, but holds {values}. Threshold it first.")


@kernel
def pack_frames(jobs: Int, table: Array, words: Array) -> None:
    """Set the bits of `words` from the booleans at each job's address, eight frames at a time."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        booleans = bytes_at(entry[ADDRESS])
        start = entry[STACK_START]
        frames = int32(entry[FRAMES])
        area = int32(entry[AREA])
        for frame in range(0, frames, 8):
            pixels = tail(booleans, int64(frame) * area)
            packed = tail(words, start + int64(frame >> 6) * area)
            shift = uint64(frame & 63)
            if frame + 8 <= frames:  # the CPU vectorises this loop
                for pixel in range(lane(), area, lanes()):
                    octet = int32(0)
                    for later in range(8):
                        octet |= _bit(pixels, later * area + pixel, later)
                    packed[pixel] |= uint64(octet) << shift
            else:
                for later in range(frames - frame):
                    for pixel in range(lane(), area, lanes()):
                        packed[pixel] |= uint64(_bit(pixels, later * area + pixel, later)) << shift


@step
def _bit(pixels: Pointer, index: Int, position: Int) -> Int:
    """One pixel as the bit at `position`."""
    return uint8(pixels[index] != 0) << position
