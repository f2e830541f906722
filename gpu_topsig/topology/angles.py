"""Angles between many signatures at once, at about the cost of their matrix products.

Products of whole counts are exact in float32 up to 2**24. So counts are multiplied as they are and scaled
afterwards in float64, where unit vectors in float32 would put a signature half a degree from itself.

The *gap* between two vectors is 1 minus their cosine.
"""

from itertools import product
from typing import TypeAlias

import numpy as np
from numpy import float32

from gpu_topsig.backend.devices import CPU, Device, to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array
from gpu_topsig.backend.threads import map_in_threads
from gpu_topsig.columns import Columns, dense
from gpu_topsig.errors import InputError

# Several times what each vector can add to the error of a sum.
ERROR_DEGREES = 1e-3
ERROR_COSINE = 1e-5

EXACT_IN_FLOAT32 = 1 << 24
ROUNDING = 1e-15  # of a cosine in float64

# The sums are filled in tiles. A CPU's are small, so that products are still cached when they are used.
TILE_ROWS = 128
TILE_COLUMNS = 4096
TILE_CELLS = 1 << 16
GPU_TILE_ROWS = 4096
GPU_TILE_PRODUCTS = 1 << 25

Tile: TypeAlias = tuple[slice, slice]  # rows and columns


def _angle_over_root(gap: np.ndarray) -> np.ndarray:
    """The angle in degrees, divided by the root of its gap. This is smooth, so a short polynomial fits it."""
    return np.degrees(np.arccos(1 - gap)) / np.sqrt(gap)


_fitted = np.polynomial.Chebyshev.interpolate(_angle_over_root, deg=5, domain=[0, 1])
COEFFICIENTS = tuple(_fitted.convert(kind=np.polynomial.Polynomial).coef.astype(float32))


def pack(signatures: np.ndarray, device: Device = CPU) -> Columns:
    """Make `counts` (row, vector, entry) and `scales` (row, vector): their inverse lengths, or 0 for zero vectors.

    In memory each vector's rows lie together, as matrix products want them.
    """
    xp = device.xp
    are_whole = signatures.dtype.kind in "iub"
    vectors = xp.asarray(signatures).reshape(len(signatures), -1, signatures.shape[-1])
    counts = xp.ascontiguousarray(vectors.swapaxes(0, 1), float32 if are_whole else float)
    squares = xp.einsum("vre,vre->vr", counts, counts).astype(float)
    if are_whole and squares.max() >= EXACT_IN_FLOAT32:
        return pack(signatures.astype(float), device)
    if not (counts.min() >= 0 and xp.isfinite(squares.max())):
        raise InputError("Signatures are counts, and cannot be negative, infinite or NaN.")
    scales = 1 / xp.sqrt(xp.where(squares > 0, squares, np.inf))
    return {"counts": counts.swapaxes(0, 1), "scales": scales.T}


def summed_angles(first: Columns, second: Columns, device: Device = CPU, *, degrees: bool = True) -> np.ndarray:
    """For each pair of packed signatures, the sum over vectors of the angle, or else of the gap, in float32."""
    left = dense(first["counts"]).swapaxes(0, 1)  # (vector, row, entry)
    right = dense(second["counts"]).transpose(1, 2, 0)  # (vector, entry, column)
    left_scales = dense(first["scales"]).T
    right_scales = dense(second["scales"]).T
    sums = np.empty((left.shape[1], right.shape[2]), float32)

    def fill(tile: Tile) -> None:
        rows, columns = tile
        products = left[:, rows] @ right[:, :, columns]
        scales = left_scales[:, rows], right_scales[:, columns]
        if device.kind == "cpu":
            sums[tile] = _add_up_on_cpu(products, *scales, degrees)
        else:
            sums[tile] = _add_up_on_gpu(products, *scales, degrees, device)

    if device.kind == "cpu":
        height = min(len(sums), TILE_ROWS)
        width = min(TILE_COLUMNS, TILE_CELLS // height)
        map_in_threads(fill, _tiles(sums.shape, height, width))
    else:
        height = min(len(sums), GPU_TILE_ROWS)
        width = max(1, GPU_TILE_PRODUCTS // len(left) // height)
        for tile in _tiles(sums.shape, height, width):
            fill(tile)
    return sums


def _tiles(shape: tuple[int, ...], height: int, width: int) -> list[Tile]:
    corners = product(range(0, shape[0], height), range(0, shape[1], width))
    return [(slice(row, row + height), slice(column, column + width)) for row, column in corners]


def _add_up_on_gpu(
    products: Array, left_scales: Array, right_scales: Array, degrees: bool, device: Device
) -> np.ndarray:
    """Use array operations, since a card has float64 arc cosines to spare."""
    xp = device.xp
    left_scales = left_scales[:, :, None]
    right_scales = right_scales[:, None, :]
    both_zero = (left_scales == 0) & (right_scales == 0)
    cosines = products * left_scales * right_scales + both_zero
    gaps = xp.maximum(1 - cosines - ROUNDING, 0)
    terms = xp.degrees(xp.arccos(1 - gaps)) if degrees else gaps
    return to_host(terms.sum(axis=0).astype(float32))


def _add_up_on_cpu(
    products: np.ndarray, left_scales: np.ndarray, right_scales: np.ndarray, degrees: bool
) -> np.ndarray:
    sums = np.zeros(products.shape[1:], float32)
    products = np.ascontiguousarray(products)
    left_scales = np.ascontiguousarray(left_scales)
    right_scales = np.ascontiguousarray(right_scales)
    _add_terms(products, left_scales, right_scales, degrees, sums)
    return sums


@kernel
def _add_terms(products: Array, left_scales: Array, right_scales: Array, degrees: bool, sums: Array) -> None:
    """Add each vector's angles or gaps to `sums`. The float32 part has its own loop, which is then twice as wide."""
    gaps = np.empty(products.shape[2], float32)
    for vector in range(products.shape[0]):
        for row in range(products.shape[1]):
            scale = left_scales[vector, row]
            if scale == 0:
                for column in range(len(gaps)):
                    gaps[column] = right_scales[vector, column] != 0
            else:
                for column in range(len(gaps)):
                    cosine = products[vector, row, column] * scale * right_scales[vector, column]
                    gaps[column] = 1 - ROUNDING - cosine
            for column in range(len(gaps)):
                gap = max(gaps[column], float32(0))
                sums[row, column] += _angle(gap) if degrees else gap


@step
def _angle(gap: float32) -> float32:
    """The angle in degrees. Taken in pairs, the terms do not wait for each other as they do in Horner's form."""
    c0, c1, c2, c3, c4, c5 = COEFFICIENTS
    square = gap * gap
    low = c0 + c1 * gap
    middle = c2 + c3 * gap
    high = c4 + c5 * gap
    return np.sqrt(gap) * (low + square * (middle + square * high))
