"""The baseline: the signature as one would compute it with NumPy and GUDHI alone, a tree for each plane."""

import gudhi
import numpy as np

from gpu_topsig.topology.cubical.planes import PLANES, directions
from gpu_topsig.topology.cubical.surface import levels, surface


def signature(stack: np.ndarray, windows: int = 24) -> np.ndarray:
    """The counts (plane, dimension, 2 * windows) of one aligned stack."""
    vertices, triangles = surface(stack, np)
    edges = _edges(triangles, len(vertices))
    counts = np.zeros((len(PLANES), 2, 2 * windows), int)
    for plane, direction in enumerate(directions(PLANES)):
        values = levels(vertices, direction)
        tree = gudhi.SimplexTree()
        tree.insert_batch(np.arange(len(values))[None], values)
        for simplices in (edges, triangles):
            tree.insert_batch(simplices.T, values[simplices].max(axis=1))
        top = int(values.max())
        for dimension, bar in tree.persistence(homology_coeff_field=2):
            first, last = (int(min(level * windows / top, windows - 1)) for level in bar)
            alive = counts[plane, dimension, 0::2]
            born = counts[plane, dimension, 1::2]
            born[first] += 1
            alive[first + 1 : last + 1] += 1
    return counts


def _edges(triangles: np.ndarray, vertex_count: int) -> np.ndarray:
    """The triangles' sides, each once."""
    sides = triangles[:, [[0, 1], [1, 2], [0, 2]]].reshape(-1, 2).astype(np.int64)
    keys = sides @ [vertex_count, 1]
    _, firsts = np.unique(keys, return_index=True)
    return sides[firsts]
