import numpy as np
from scipy.spatial.transform import Rotation

from gpu_topsig.attractor.readers.rigs import rotation_matrix, world_rotations


def test_world_rotations_are_scipys():
    rng = np.random.default_rng(0)
    radians = rng.uniform(-4, 4, (5, 6))
    bases = Rotation.from_rotvec(rng.normal(size=(3, 3)))
    root = bases[0] * Rotation.from_euler("ZXY", radians[:3].T) * bases[0].inv()
    tip = root * bases[2] * Rotation.from_euler("YX", radians[3:].T) * bases[2].inv()
    found = world_rotations([-1, 0, 1], ["zxy", "", "yx"], radians, bases.as_matrix())
    np.testing.assert_allclose(found, [root.as_matrix(), root.as_matrix(), tip.as_matrix()], atol=1e-14)


def test_a_rotation_matrix_is_scipys():
    radians = np.array([0.3, -2.0, 1.1])
    np.testing.assert_allclose(rotation_matrix("zxy", radians), Rotation.from_euler("ZXY", radians).as_matrix())
