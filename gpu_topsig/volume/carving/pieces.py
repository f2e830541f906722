"""Picks the subject out of a hull. Where few cameras look, their cones leave other pieces, called ghosts."""

from itertools import product

import numpy as np
from numpy import int32, uint64

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Word, popcount
from gpu_topsig.columns import Ragged, offsets_of
from gpu_topsig.volume.carving.footprints import CHILD_OFFSETS, CHILDREN, SIDE
from gpu_topsig.volume.carving.hull import Hull

WEIGHT_OF_A_CAMERA = 32.0  # a voxel counts this many times as much for each camera that sees it
_NEIGHBOURS = np.array([offset for offset in product((-1, 0, 1), repeat=3) if any(offset)])


def best_pieces(hull: Hull) -> Ragged:
    """For each frame, the voxels of the piece that is largest and best seen.

    Pieces are made of cubes that touch, so a gap of up to three voxels never parts a limb from the body.
    """
    weights = WEIGHT_OF_A_CAMERA ** np.arange(hull.support.max(initial=0) + 1)
    scores, sizes = weigh_cubes(hull.words, hull.support, weights, hull.frames)
    kept = keep_best(scores, _neighbours(hull.corners))
    offsets = offsets_of((sizes * kept).sum(axis=1))
    cells = np.empty((offsets[-1], 3), int32)
    frames = (kept * (ONE << np.arange(hull.frames, dtype=uint64))[:, None]).sum(axis=0)
    list_voxels(hull.words & frames[:, None], hull.corners, CHILD_OFFSETS, offsets.copy(), cells)
    return Ragged(cells, offsets)


def _neighbours(corners: np.ndarray) -> np.ndarray:
    """(cube, 26): the cubes that touch each, and itself in place of those that are missing."""
    if len(corners) == 0:
        return np.zeros((0, len(_NEIGHBOURS)), np.int64)
    places = (corners - corners.min(axis=0)) // SIDE + 1
    strides = np.cumprod([1, *(places.max(axis=0)[:2] + 2)])
    keys = places @ strides
    order = keys.argsort()
    wanted = (_NEIGHBOURS @ strides)[:, None] + keys[order]
    found = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.ascontiguousarray(np.where(keys[found] == wanted, found, order).T[order.argsort()])


@step
def _lowest_bit(word: Word) -> Int:
    return popcount(~word & (word - ONE))


@kernel
def weigh_cubes(words: Array, support: Array, weights: Array, frames: Int) -> tuple[Array, Array]:
    """(frame, cube): the voxels' total weight, and their number."""
    scores, sizes = np.zeros((len(words), frames)), np.zeros((len(words), frames), int32)
    for cube in range(len(words)):
        for child in range(CHILDREN):
            word, weight = words[cube, child], weights[support[cube, child]]
            while word != ZERO:
                scores[cube, _lowest_bit(word)] += weight
                sizes[cube, _lowest_bit(word)] += 1
                word &= word - ONE
    return scores.T.copy(), sizes.T


@kernel
def keep_best(scores: Array, neighbours: Array) -> Array:
    """(frame, cube): whether it is in the frame's heaviest piece."""
    kept, queue = np.zeros(scores.shape, np.bool_), np.empty(len(neighbours) + 1, np.int64)
    for frame in range(len(scores)):
        waiting, found, best, best_score = scores[frame] > 0, 0, (0, 0), 0.0
        for seed in range(len(neighbours)):
            if not waiting[seed]:
                continue
            first, visited, score = found, found, 0.0
            queue[found], waiting[seed], found = seed, False, found + 1
            while visited < found:
                cube, visited = queue[visited], visited + 1
                score += scores[frame, cube]
                for other in neighbours[cube]:  # no branch, as neighbours are unpredictable
                    queue[found] = other
                    found += waiting[other]
                    waiting[other] = False
            if score > best_score:
                best, best_score = (first, found), score
        kept[frame][queue[best[0] : best[1]]] = True
    return kept


@kernel
def list_voxels(words: Array, corners: Array, offsets: Array, cursors: Array, cells: Array) -> None:
    for cube in range(len(words)):
        for child in range(CHILDREN):
            word = words[cube, child]
            x, y, z = (
                corners[cube, 0] + offsets[child, 0],
                corners[cube, 1] + offsets[child, 1],
                corners[cube, 2] + offsets[child, 2],
            )
            while word != ZERO:
                place = cursors[_lowest_bit(word)]
                cells[place, 0], cells[place, 1], cells[place, 2] = x, y, z
                cursors[_lowest_bit(word)] = place + 1
                word &= word - ONE
