import numpy as np
import pytest

from gpu_topsig.attractor.readers.clips import find, list_files, read_motion
from gpu_topsig.errors import InputError
from tests.attractor.readers.samples import AMC, ASF, read


def test_amc_known_by_hand(tmp_path):
    (tmp_path / "1.asf").write_text("another person's")
    (tmp_path / "12.ASF").write_text(ASF)
    clip = read(tmp_path, "12_01.amc", AMC, "latin-1")
    assert (clip.joints, clip.rate, clip.metres) == (("root", "thigh"), 120, 0.0508)
    np.testing.assert_allclose(clip.positions, [[[0, 5, 0], [0, 5, 2]], [[1, 5, 0], [-1, 5, 0]]], atol=1e-12)
    assert read_motion(tmp_path / "12_01.amc", rate=60).rate == 60
    with pytest.raises(InputError, match="needs its skeleton"):
        read(tmp_path, "13_01.amc", AMC)


def test_editing_a_skeleton_changes_its_clips_fingerprint(tmp_path):
    (tmp_path / "a.amc").write_text(AMC)
    digests = set()
    for length in "23":
        (tmp_path / "body.asf").write_text(ASF.replace("length 2", f"length {length}"))
        (source,) = find(str(tmp_path))
        digests.add(list_files(source).content_hash())
    assert len(digests) == 2


def test_one_cmu_walk_as_bvh_and_as_amc(real_data):
    """The BVH form gives the thorax no length, so what hangs from it is compared from where it hangs."""
    amc, bvh = (read_motion(real_data / "mocap-formats" / f"02_01.{suffix}") for suffix in ("amc", "bvh"))
    below = {"root": "Hips", "lowerback": "Spine", "upperback": "Spine1"}
    above = {"lowerneck": "Neck1", "upperneck": "Head", "head": "Head_end"}
    for letter, side in (("l", "Left"), ("r", "Right")):
        legs = {"hipjoint": "UpLeg", "femur": "Leg", "tibia": "Foot", "foot": "ToeBase", "toes": "ToeBase_end"}
        arms = {"clavicle": "Arm", "humerus": "ForeArm", "radius": "Hand"}
        below |= {letter + one: side + other for one, other in legs.items()}
        above |= {letter + one: side + other for one, other in arms.items()}
    first, second = (dict(zip(clip.joints, clip.positions.swapaxes(0, 1), strict=True)) for clip in (amc, bvh))
    for one, other in (below | above).items():
        path = first[one] - (first["thorax"] - first["upperback"]) * (one in above)
        assert np.linalg.norm(path - second[other][1:], axis=1).max() * amc.metres < 1e-5, one
    assert amc.rate == bvh.rate == 120


@pytest.mark.parametrize("word", ["-", "e5", "1e", "1.2.3", "1,5", "0x10"])
def test_a_word_that_is_no_number_is_named(tmp_path, word):
    (tmp_path / "a.asf").write_text(ASF)
    with pytest.raises(InputError, match="could not convert") as caught:
        read(tmp_path, "a.amc", AMC.replace("thigh 90", f"thigh {word}"))
    assert repr(word) in str(caught.value)


def test_every_frame_must_list_the_same_bones(tmp_path):
    (tmp_path / "a.asf").write_text(ASF)
    with pytest.raises(InputError, match="the same bones"):
        read(tmp_path, "a.amc", AMC.replace("thigh 0", "thighs 0"))
