"""The baselines that are matched band by band."""

import numpy as np
import pytest
from scipy import ndimage

import gpu_topsig as ts
from gpu_topsig.backend.devices import CPU
from gpu_topsig.gait.alignment import BodyGrid
from gpu_topsig.gait.baselines.energy import GradientEnergy, LearnedEnergyImage, LearnedGradientEnergy
from gpu_topsig.gait.cropping import crop
from gpu_topsig.gait.method import Ingest
from gpu_topsig.gait.parameters import MaskParameters
from gpu_topsig.topology.cubical.stacks import pack

GRID = BodyGrid(top=24, height=96, centres=np.array([48]))  # which covers 120 rows and 96 columns exactly


def test_gradient_energy_is_scipys_sobel_squared_in_each_cell():
    stack = np.zeros((3, 120, 96), bool)
    stack[:, 2:-2, 2:-2] = np.random.default_rng(0).random((3, 116, 92)) < 0.5
    found = GradientEnergy(Ingest(), MaskParameters()).map_of(pack([stack], CPU), GRID, 0)
    downward, rightward = (np.array([ndimage.sobel(frame * 1.0, axis) for frame in stack]) for axis in (0, 1))
    for direction, angle in enumerate(np.radians(range(0, 360, 45))):
        energy = (rightward * np.cos(angle) + downward * np.sin(angle)).clip(0) ** 2
        np.testing.assert_allclose(found[..., direction], energy.reshape(3, 40, 3, 32, 3).sum((0, 2, 4)), atol=1e-3)


def test_the_energy_image_lies_on_the_bodys_grid():
    stack = np.zeros((4, 120, 96), bool)
    stack[:3, 24:, 36:60] = True
    image = LearnedEnergyImage(Ingest(), MaskParameters()).map_of(pack([stack], CPU), GRID, 0)
    expected = np.zeros((40, 64, 2))
    expected[8:, 24:40] = 0.75
    np.testing.assert_allclose(image, expected, atol=0.15)


@pytest.mark.parametrize("kind", [GradientEnergy, LearnedGradientEnergy, LearnedEnergyImage])
def test_mirroring_a_map_is_mirroring_the_pictures(kind, walk):
    matcher = kind(Ingest(), MaskParameters())
    on_the_spot = ts.align(walk)
    images = (on_the_spot, on_the_spot[:, :, ::-1])
    maps, mirrored = (matcher.prepare(crop(frames).columns()) for frames in images)
    np.testing.assert_allclose(matcher.mirror(maps)["maps"], mirrored["maps"], atol=0.004)
