"""Batches of binary stacks with time packed into 64-bit words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from numpy import int32, uint8, uint64

from gpu_topsig.backend.devices import CPU, Device, is_on_gpu, to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, Int, Pointer, block, blocks, bytes_at, lane, lanes, tail
from gpu_topsig.columns import offsets_of
from gpu_topsig.errors import InputError

MAX_SIDE = 16_000  # so that a position fits 15 bits and a level 16
MAX_FRAMES = 30_000  # so that 32-bit indices reach every label
MAX_VOXELS = 1 << 32


def words_for(frames: np.ndarray) -> np.ndarray:
    return (frames + 63) // 64


def working_bytes(shapes: np.ndarray) -> np.ndarray:
    """About how much memory the fast engine takes for stacks of these shapes."""
    return 100 * words_for(shapes[:, 0]) * (shapes[:, 1] + 1) * (shapes[:, 2] + 1) + 4096


def check_shapes(shapes: np.ndarray) -> None:
    too_large = (
        (shapes[:, 1:].max(axis=1) > MAX_SIDE) | (shapes[:, 0] > MAX_FRAMES) | (64 * _sizes(shapes) > MAX_VOXELS)
    )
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
        check_shapes(shapes)
        return cls(device.xp.zeros(int(_sizes(shapes).sum()), uint64), shapes, device)

    @cached_property
    def offsets(self) -> np.ndarray:
        return offsets_of(_sizes(self.shapes))

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, span: slice) -> Stacks:
        start, stop, _ = span.indices(len(self))
        return Stacks(self.words[self.offsets[start] : self.offsets[stop]], self.shapes[span], self.device)

    def to(self, device: Device) -> Stacks:
        return Stacks(device.upload(self.words), self.shapes, device)

    def unpack(self, index: int) -> Array:
        """One stack as booleans (frame, row, column), on the same device."""
        xp = self.device.xp
        frames, rows, columns = self.shapes[index].tolist()
        octets = self[index : index + 1].words.view(uint8)
        bits = xp.unpackbits(octets, bitorder="little").reshape((frames + 63) // 64, rows, columns, 64)
        return bits.transpose(0, 3, 1, 2).reshape(len(bits) * 64, rows, columns)[:frames].astype(bool)


def _sizes(shapes: np.ndarray) -> np.ndarray:
    return words_for(shapes[:, 0]) * shapes[:, 1] * shapes[:, 2]


def shapes_of(stacks: Sequence[Array]) -> np.ndarray:
    shapes = [stack.shape for stack in stacks]
    if set(map(len, shapes)) - {3}:
        index, shape = next((index, shape) for index, shape in enumerate(shapes) if len(shape) != 3)
        raise InputError(f"Stack {index} has shape {shape}; a stack is (frame, row, column).")
    return np.fromiter(chain.from_iterable(shapes), np.int64).reshape(-1, 3)


def pack(stacks: Sequence[Array], device: Device) -> Stacks:
    """Pack NumPy or CuPy stacks. Those in host memory are packed there, so an eighth as much travels.

    A GPU packs a stack in a microsecond, so the Python spent on each is kept to a few attribute reads.
    """
    kinds = {type(stack): stack for stack in stacks}
    packer = device if all(map(is_on_gpu, kinds.values())) else CPU
    packed = Stacks.blank(shapes_of(stacks), packer)
    ready = kinds.keys() == {packer.xp.ndarray}
    arrays = [
        s if ready and s.dtype.char == "?" and s.flags.c_contiguous else _as_bits(packer.upload(s)) for s in stacks
    ]
    frames, rows, columns = packed.shapes.T
    table = np.column_stack([packer.addresses(arrays), packed.offsets[:-1], frames, rows * columns])
    packer.launch(pack_frames, len(arrays), 1024, packer.upload(table), packed.words)
    return packed.to(device)


def _as_bits(stack: Array) -> Array:
    if stack.dtype == bool:
        return stack
    if stack.dtype.kind not in "iuf" or ((stack != 0) & (stack != stack.max(initial=1))).any():
        values = np.unique(to_host(stack))[:4].tolist()
        raise InputError(f"A stack must be binary, but this one holds {values}. Threshold it, or use align().")
    return stack != 0


@step
def _bit(pixels: Pointer, index: Int, position: Int) -> Int:
    return uint8(pixels[index] != 0) << position


@kernel
def pack_frames(jobs: Int, table: Array, words: Array) -> None:
    for job in range(block(), jobs, blocks()):
        address, start = table[4 * job], table[4 * job + 1]
        frames, area = int32(table[4 * job + 2]), int32(table[4 * job + 3])
        for frame in range(0, frames, 8):
            pixels = tail(bytes_at(address), np.int64(frame) * area)
            packed = tail(words, start + np.int64(frame >> 6) * area)
            if frame + 8 <= frames:  # eight frames at once, in a loop that the CPU vectorises
                for pixel in range(lane(), area, lanes()):
                    octet = int32(0)
                    for later in range(8):
                        octet |= _bit(pixels, later * area + pixel, later)
                    packed[pixel] |= uint64(octet) << uint64(frame & 63)
            else:
                for later in range(frames - frame):
                    for pixel in range(lane(), area, lanes()):
                        packed[pixel] |= uint64(_bit(pixels, later * area + pixel, later)) << uint64(frame & 63)
