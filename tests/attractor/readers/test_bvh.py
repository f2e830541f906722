import numpy as np
import pytest

from tests.attractor.readers.samples import BVH, read


@pytest.mark.parametrize(
    "text", [BVH, "\ufeff" + BVH.replace("\n", "\r\n"), BVH.replace("\n", "\r"), BVH.replace("Frames: 2", "Frames:\t1")]
)
def test_bvh_known_by_hand(tmp_path, text):
    clip = read(tmp_path, "a.bvh", text)
    assert (clip.joints, clip.parents, clip.rate) == (("Hips", "Left Arm", "Left Arm_end"), (-1, 0, 1), 120)
    expected = [[[0, 0, 0], [1, 0, 0], [1, 2, 0]], [[10, 20, 30], [10, 23, 30], [10, 21, 30]]]
    np.testing.assert_allclose(clip.positions, expected, atol=1e-12)
