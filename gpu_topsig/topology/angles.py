"""Angles between many signatures at once, at about the cost of their matrix products.

Products of whole counts are exact in float32 up to 2**24. So counts are multiplied as they are and scaled
afterwards in float64, where unit vectors in float32 would put a signature half a degree from itself.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy import float32

from gpu_topsig.backend.devices import CPU, Device, to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array
from gpu_topsig.columns import Columns
from gpu_topsig.errors import InputError

ERROR_DEGREES, ERROR_COSINE = 1e-3, 1e-5  # several times what each vector can add to the error of a sum
EXACT_IN_FLOAT32 = 1 << 24
ROUNDING = 1e-15  # of a cosine in float64
TILE_ROWS, TILE_COLUMNS, TILE_CELLS = 128, 4096, 1 << 16  # so that products are still cached when they are used
GPU_TILE_PRODUCTS = 1 << 25

# The angle whose cosine is 1 - gap is sqrt(gap) times a smooth function, which a short polynomial fits.
_fitted = np.polynomial.Chebyshev.interpolate(lambda gap: np.degrees(np.arccos(1 - gap)) / np.sqrt(gap), 5, [0, 1])
COEFFICIENTS = tuple(_fitted.convert(kind=np.polynomial.Polynomial).coef.astype(float32))


def pack(signatures: np.ndarray, device: Device = CPU) -> Columns:
    """Counts (row, vector, entry) and their inverse lengths (row, vector), which are 0 for zero vectors.

    In memory each vector's rows lie together, as matrix products want them.
    """
    xp, whole = device.xp, signatures.dtype.kind in "iub"
    vectors = xp.asarray(signatures).reshape(len(signatures), -1, signatures.shape[-1]).swapaxes(0, 1)
    counts = xp.ascontiguousarray(vectors, float32 if whole else float)
    squares = xp.einsum("vre,vre->vr", counts, counts).astype(float)
    if whole and squares.max() >= EXACT_IN_FLOAT32:
        return pack(signatures.astype(float), device)
    if not (counts.min() >= 0 and xp.isfinite(squares.max())):
        raise InputError("Signatures are counts, and cannot be negative, infinite or NaN.")
    scales = 1 / xp.sqrt(xp.where(squares > 0, squares, np.inf))
    return {"counts": counts.swapaxes(0, 1), "scales": scales.T}


def summed_angles(first: Columns, second: Columns, device: Device = CPU, *, degrees: bool = True) -> np.ndarray:
    """For each pair of packed signatures, the sum over vectors of the angle, or else of 1 - cosine, in float32."""
    left, right = first["counts"].swapaxes(0, 1), second["counts"].transpose(1, 2, 0)
    left_scales, right_scales = first["scales"].T, second["scales"].T
    sums = np.empty((left.shape[1], right.shape[2]), float32)
    add_up = _add_up_on_cpu if device.kind == "cpu" else _add_up_on_gpu

    def fill(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        products = left[:, rows] @ right[:, :, columns]
        sums[tile] = add_up(products, left_scales[:, rows], right_scales[:, columns], degrees, device.xp)

    if device.kind == "cpu":
        height = min(len(sums), TILE_ROWS)
        _share_out(fill, _tiles(sums.shape, height, min(TILE_COLUMNS, TILE_CELLS // height)))
    else:
        height = min(len(sums), TILE_COLUMNS)
        for tile in _tiles(sums.shape, height, max(1, GPU_TILE_PRODUCTS // len(left) // height)):
            fill(tile)
    return sums


def _tiles(shape: tuple[int, ...], height: int, width: int) -> list[tuple[slice, slice]]:
    corners = product(range(0, shape[0], height), range(0, shape[1], width))
    return [(slice(row, row + height), slice(column, column + width)) for row, column in corners]


def _share_out(fill: Any, tiles: list[Any]) -> None:
    """Take the threads that BLAS would have used, so that they do the angles as well as the products."""
    threads = min(len(tiles), max((library["num_threads"] for library in _blas().info()), default=1))
    if threads == 1:
        list(map(fill, tiles))
        return
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, tiles))


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _add_up_on_gpu(products: Array, left: Array, right: Array, degrees: bool, xp: Any) -> np.ndarray:
    """A card has float64 arc cosines to spare."""
    left, right = left[:, :, None], right[:, None]
    cosines = products * left * right + ((left == 0) & (right == 0))
    gaps = xp.maximum(1 - cosines - ROUNDING, 0)
    return to_host((xp.degrees(xp.arccos(1 - gaps)) if degrees else gaps).sum(axis=0).astype(float32))


def _add_up_on_cpu(products: np.ndarray, left: np.ndarray, right: np.ndarray, degrees: bool, xp: Any) -> np.ndarray:
    sums = np.zeros(products.shape[1:], float32)
    _add_terms(np.ascontiguousarray(products), np.ascontiguousarray(left), np.ascontiguousarray(right), degrees, sums)
    return sums


@kernel
def _add_terms(products: Array, left: Array, right: Array, degrees: bool, sums: Array) -> None:
    """The float32 part has a loop of its own, which is then twice as wide."""
    gaps = np.empty(products.shape[2], float32)
    for vector in range(products.shape[0]):
        for row in range(products.shape[1]):
            scale = left[vector, row]
            if scale == 0:
                for column in range(len(gaps)):
                    gaps[column] = right[vector, column] != 0
            else:
                for column in range(len(gaps)):
                    gaps[column] = 1 - ROUNDING - products[vector, row, column] * scale * right[vector, column]
            for column in range(len(gaps)):
                gap = max(gaps[column], float32(0))
                sums[row, column] += _angle(gap) if degrees else gap


@step
def _angle(gap: Any) -> Any:
    a, b, c, d, e, f = COEFFICIENTS
    square = gap * gap  # in pairs, the terms do not wait for each other as they do in Horner's form
    return np.sqrt(gap) * ((a + b * gap) + square * ((c + d * gap) + square * (e + f * gap)))
