"""The baseline: the signature as one would compute it with NumPy and GUDHI alone, a tree for each plane."""

import gudhi
import numpy as np

from gpu_topsig.topology.cubical.planes import PLANES, directions
from gpu_topsig.topology.cubical.surface import levels, surface


def signature(stack: np.ndarray, windows: int = 24) -> np.ndarray:
    vertices, triangles = surface(stack, np)
    sides = triangles[:, [[0, 1], [1, 2], [0, 2]]].reshape(-1, 2).astype(np.int64)
    edges = sides[np.unique(sides @ [len(vertices), 1], return_index=True)[1]]
    counts = np.zeros((len(PLANES), 2, 2 * windows), int)
    for plane, direction in enumerate(directions(PLANES)):
        values, tree = levels(vertices, direction), gudhi.SimplexTree()
        tree.insert_batch(np.arange(len(values))[None], values)
        for simplices in (edges, triangles):
            tree.insert_batch(simplices.T, values[simplices].max(axis=1))
        for dimension, bar in tree.persistence(homology_coeff_field=2):
            born, died = (int(min(level * windows / values.max(), windows - 1)) for level in bar)
            counts[plane, dimension, 2 * born + 1] += 1
            counts[plane, dimension, 2 * born + 2 : 2 * died + 1 : 2] += 1
    return counts
