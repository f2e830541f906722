"""Small random solids, and their barcodes by GUDHI's cubical complex."""

import gudhi
import numpy as np
from scipy.ndimage import binary_dilation, find_objects, maximum_filter

from gpu_topsig.columns import Ragged
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.planes import direction
from gpu_topsig.volume.voxels import Voxels


def random_solid(seed, frames):
    rng = np.random.default_rng(seed)
    solid = rng.random((frames, *rng.integers(1, 8, 2))) < rng.choice([0.05, 0.15, 0.4])
    solid[0, 0, 0] |= not solid.any()
    return solid[find_objects(solid.astype(int))[0]]


def cell_levels(solid, plane):
    """Every cell of the complex, at doubled coordinates, with its highest vertex's level. Infinite where absent."""
    cubes = np.zeros(2 * np.array(solid.shape) + 1, bool)
    cubes[1::2, 1::2, 1::2] = solid
    rightward, upward, later = direction(plane)
    frame, row, column = np.indices(cubes.shape)[:, ::2, ::2, ::2] // 2
    vertices = np.full(cubes.shape, -np.inf)
    heights = rightward * column - upward * row + later * frame
    vertices[::2, ::2, ::2] = heights - heights.min()
    return np.where(binary_dilation(cubes, np.ones((3, 3, 3))), maximum_filter(vertices, 3, mode="nearest"), np.inf)


def cubical_bars(levels):
    cubical = gudhi.CubicalComplex(vertices=levels)
    cubical.compute_persistence(homology_coeff_field=2)
    return sorted(np.minimum(cubical.persistence_intervals_in_dimension(0), NEVER).tolist())


def voxels_of(frames):
    return Voxels(Ragged.from_rows([np.array(cells, np.int32) for cells in frames]), np.arange(len(frames)), 0.04)
