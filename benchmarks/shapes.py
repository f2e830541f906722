"""The transform of any shape on one core, beside CubicalRipser, and its Euler curves beside the package ect."""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from itertools import product

import nibabel
import numpy as np
import tifffile
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter

import gpu_topsig as ts
from benchmarks.measure import Finding, best_seconds, timed
from benchmarks.workload import Workload

DIRECTIONS = 128
TIMED_FOR_THE_PEER = (20, 64, 107)  # of those directions. It takes about as long for each, and too long for all
LARGE_SIDE = 512
# The height of the background. CubicalRipser skips an infinite one, and is then several times faster.
BACKGROUNDS = {"CubicalRipser, infinite ground": np.inf, "CubicalRipser, finite ground": 1e6}

pht = partial(ts.pht, device="cpu")


def shapes(work: Workload) -> Iterator[Finding]:
    """Time masks that are in memory, and weigh a large one."""
    if not (find_spec("cripser") and find_spec("ect")):
        print("A peer is left out. To compare with both, use `uv run --group benchmarks`.")
    for name, mask in _masks(work).items():
        directions = ts.even_directions(DIRECTIONS, mask.ndim)
        sample = directions[list(TIMED_FOR_THE_PEER)]
        grounds = BACKGROUNDS if find_spec("cripser") else {}
        peers = {peer: np.mean([_peer_seconds(mask, one, grounds[peer]) for one in sample]) for peer in grounds}
        one = np.mean([best_seconds(partial(pht, mask, [direction]), 5) for direction in sample])
        for count, seconds in {DIRECTIONS: best_seconds(partial(pht, mask, directions), 5), 1: one}.items():
            for beside in [(peer, 1e3 * count * each) for peer, each in peers.items()] or [()]:
                yield Finding(f"{name} {mask.shape}, directions: {count}", 1e3 * seconds, "ms", *beside)
        levels = np.linspace(-1, 1, 256) * np.linalg.norm(mask.shape)
        seconds = best_seconds(partial(ts.ect, mask, directions, levels, device="cpu"), 5)
        beside = ("ect", 1e3 * _peer_curve_seconds(mask, directions, levels)) if find_spec("ect") else ()
        yield Finding(f"{name}, {DIRECTIONS} Euler curves", 1e3 * seconds, "ms", *beside)
    yield _large_shape()
    yield _noise()


def _masks(work: Workload) -> dict[str, np.ndarray]:
    masks = {"a walk": work.stacks[0]}
    if work.data:
        scans = work.data / "shapes" / "scans"
        masks["white matter"] = nibabel.load(scans / "white-matter.nii.gz").get_fdata() > 0
        masks |= {f"a barley {name}": tifffile.imread(scans / f"barley-{name}.tif") > 0 for name in ("spike", "seed")}
    else:
        masks["a sponge"] = gaussian_filter(np.random.default_rng(0).normal(size=(150,) * 3), 4) > 0
    return {name: np.ascontiguousarray(mask) for name, mask in masks.items()}


def _peer_seconds(mask: np.ndarray, direction: np.ndarray, background: float) -> float:
    """Only its own call is timed. Its bars must be ours."""
    import cripser

    heights = np.where(mask, np.tensordot(direction, np.indices(mask.shape), 1), background)
    found, seconds = timed(partial(cripser.compute_ph, heights, maxdim=2), 2)
    for dimension, ours in enumerate(pht(mask, [direction])[0]):
        theirs = found[found[:, 0] == dimension, 1:3]
        theirs[theirs >= min(background, 1e300)] = np.inf
        theirs = theirs[theirs[:, 0] < theirs[:, 1]]
        np.testing.assert_array_equal(ours, theirs[np.lexsort(theirs.T[::-1])])
    return seconds


def _peer_curve_seconds(mask: np.ndarray, directions: np.ndarray, levels: np.ndarray) -> float:
    """Only its inner loop is timed, since its own way to list a mask's cells is far slower. Its curves must be ours."""
    import numba
    from ect.ect import _ect_all_dirs_uniform

    points = np.argwhere(mask)
    numbers = np.full(mask.shape, -1, np.int32)
    numbers[mask] = range(len(points))
    cells = []
    for sides in list(product((1, 2), repeat=3))[1:]:
        corners = sliding_window_view(numbers, sides)
        cells.append(corners[(corners >= 0).all(axis=(3, 4, 5))].reshape(-1, np.prod(sides)))
    sizes = np.concatenate([np.full(len(corners), corners.shape[1]) for corners in cells])
    signs = np.where(sizes == 4, 1, -1).astype(np.int32)
    listed = np.append(0, sizes.cumsum()), np.concatenate([corners.ravel() for corners in cells]), signs

    numba.set_num_threads(1)
    sample = directions[::8]
    curves, seconds = timed(partial(_ect_all_dirs_uniform, sample @ points.T, *listed, levels, len(points)), 3)
    np.testing.assert_array_equal(curves, ts.ect(mask, sample, levels, device="cpu"))
    return seconds * len(directions) / len(sample)


def _large_shape() -> Finding:
    """A ball with ripples. The memory counts all that is allocated, even if it is never touched."""
    x, y, z = (np.linspace(-1, 1, LARGE_SIDE, dtype=np.float32).reshape(-1, *[1] * rest) for rest in (2, 1, 0))
    mask = x**2 + y**2 + z**2 < 0.8 + 0.1 * np.sin(9 * x) * np.sin(8 * y) * np.sin(7 * z)
    tracemalloc.start()
    _bars = pht(mask, DIRECTIONS)
    result, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return Finding(
        f"a smooth shape of {LARGE_SIDE} voxels a side, beyond its mask and result", (peak - result) / 1e6, "MB"
    )


def _noise() -> Finding:
    large, small = (np.random.default_rng(0).random((side,) * 3) < 0.5 for side in (200, 100))
    seconds, less = (best_seconds(partial(pht, mask, 4), 2) for mask in (large, small))
    return Finding("noise of 200 voxels a side, directions: 4", seconds, "s", "an eighth as much", less)
