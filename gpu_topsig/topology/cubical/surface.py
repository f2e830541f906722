"""The papers' complex, built with array operations on either device."""

from itertools import product
from typing import Any

from gpu_topsig.backend.primitives import Array


def unit_cubes(stack: Array) -> Array:
    """Where all eight corners are foreground."""
    lasting = stack[:-1] & stack[1:]
    tall = lasting[:, :-1] & lasting[:, 1:]
    return tall[:, :, :-1] & tall[:, :, 1:]


def surface(stack: Array, xp: Any) -> tuple[Array, Array]:
    """Vertices (frame, row, column) and triangles of the squares that bound exactly one cube."""
    cubes = xp.pad(unit_cubes(stack), 1)
    inner = cubes[1:, 1:, 1:]
    neighbours = cubes[:-1, 1:, 1:], cubes[1:, :-1, 1:], cubes[1:, 1:, :-1]
    strides = _strides(stack.shape)
    triangles = []
    for axis, neighbour in enumerate(neighbours):
        corners = xp.flatnonzero(inner != neighbour)[:, None]
        first, second = strides[:axis] + strides[axis + 1 :]
        triangles += [corners + xp.array([0, side, first + second]) for side in (first, second)]
    return _number_vertices(xp.concatenate(triangles), stack.shape, xp)


def skeleton(voxels: Array, xp: Any) -> tuple[Array, Array]:
    """Vertices and edges of the voxels taken as closed cubes, which is all that H0 depends on."""
    padded = xp.pad(voxels, ((0, 1),) * 3)
    strides, corners = _strides(padded.shape), xp.flatnonzero(padded)[:, None]
    edges = []
    for axis, stride in enumerate(strides):
        others = product(*((0, other) for index, other in enumerate(strides) if index != axis))
        starts = xp.unique(corners + xp.array([sum(steps) for steps in others]))
        edges.append(xp.stack([starts, starts + stride], axis=1))
    return _number_vertices(xp.concatenate(edges), padded.shape, xp)


def levels(vertices: Array, direction: Any) -> Array:
    """Each vertex's distance, in lattice steps, from the plane that touches the bounding box."""
    rightward, upward, later = map(int, direction)
    terms = vertices[:, 0] * later, vertices[:, 1] * -upward, vertices[:, 2] * rightward
    return sum(term - term.min() for term in terms)


def _strides(shape: tuple[int, ...]) -> list[int]:
    return [shape[1] * shape[2], shape[2], 1]


def _number_vertices(cells: Array, shape: tuple[int, ...], xp: Any) -> tuple[Array, Array]:
    used = xp.zeros(shape, bool)
    used.reshape(-1)[cells] = True
    return xp.argwhere(used), (xp.cumsum(used, dtype=xp.int32) - 1)[cells]
