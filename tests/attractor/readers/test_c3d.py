import pytest

from gpu_topsig.attractor.arrays import clip_series
from tests.attractor.readers.samples import POSITIONS
from tests.support import clips


@pytest.mark.filterwarnings("ignore:No analog data")
def test_a_models_angles_and_unlabelled_markers_are_not_joints(tmp_path):
    clips.write_c3d(tmp_path / "a.c3d", POSITIONS, ["Top", "LKneeAngles", "*7"], 30, angles=["LKneeAngles"])
    assert list(clip_series(tmp_path / "a.c3d")) == ["top.x", "top.y", "top.z"]
