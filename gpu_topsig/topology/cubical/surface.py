"""The papers' complex, built with array operations on either device."""

from collections.abc import Iterable
from itertools import product
from types import ModuleType

from gpu_topsig.backend.primitives import Array


def unit_cubes(stack: Array) -> Array:
    """Whether all eight corners are foreground, for each cube (frame, row, column) between the voxels."""
    lasting = stack[:-1] & stack[1:]
    tall = lasting[:, :-1] & lasting[:, 1:]
    return tall[:, :, :-1] & tall[:, :, 1:]


def surface(stack: Array, xp: ModuleType) -> tuple[Array, Array]:
    """The `boundary` of a stack's unit cubes. `xp` is the stack's array library: NumPy or CuPy."""
    return boundary(unit_cubes(stack), xp)


def boundary(solid: Array, xp: ModuleType) -> tuple[Array, Array]:
    """The vertices (frame, row, column) and triangles of the squares that bound exactly one cube of a solid."""
    padded = xp.pad(solid, 1)
    cubes = padded[1:, 1:, 1:]
    cubes_before = [padded[:-1, 1:, 1:], padded[1:, :-1, 1:], padded[1:, 1:, :-1]]  # along each axis
    strides = _strides(cubes.shape)
    triangles = []
    for axis, neighbours in enumerate(cubes_before):
        corners = xp.flatnonzero(cubes != neighbours)[:, None]
        sides = _without(strides, axis)
        far_corner = sum(sides)
        triangles += [corners + xp.array([0, side, far_corner]) for side in sides]
    return _number_vertices(xp.concatenate(triangles), cubes.shape, xp)


def skeleton(voxels: Array, xp: ModuleType) -> tuple[Array, Array]:
    """The vertices and edges of the voxels taken as closed cubes, which is all that H0 depends on."""
    padded = xp.pad(voxels, ((0, 1),) * 3)
    strides = _strides(padded.shape)
    corners = xp.flatnonzero(padded)[:, None]
    edges = []
    for axis, stride in enumerate(strides):
        # A cube has four edges along each axis, which start from the corners of one face.
        first_side, second_side = _without(strides, axis)
        face = [sum(steps) for steps in product((0, first_side), (0, second_side))]
        starts = xp.unique(corners + xp.array(face))
        edges.append(xp.stack([starts, starts + stride], axis=1))
    return _number_vertices(xp.concatenate(edges), padded.shape, xp)


def levels(vertices: Array, direction: Iterable[int]) -> Array:
    """Each vertex's distance, in lattice steps, from the plane that touches the bounding box."""
    rightward, upward, later = map(int, direction)
    frames, rows, columns = vertices.T
    terms = [frames * later, rows * -upward, columns * rightward]
    return sum(term - term.min() for term in terms)


def _strides(shape: tuple[int, ...]) -> list[int]:
    """How far a flat index moves for one step along each axis."""
    _frames, rows, columns = shape
    return [rows * columns, columns, 1]


def _without(strides: list[int], axis: int) -> list[int]:
    return strides[:axis] + strides[axis + 1 :]


def _number_vertices(simplices: Array, shape: tuple[int, ...], xp: ModuleType) -> tuple[Array, Array]:
    """Turn simplices of flat indices into the positions of their vertices, and simplices of vertex numbers."""
    used = xp.zeros(shape, bool)
    used.reshape(-1)[simplices] = True
    numbers = xp.cumsum(used, dtype=xp.int32) - 1
    return xp.argwhere(used), numbers[simplices]
