"""One person is followed through a tracker's detections."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_topsig.attractor.motion import Detections
from gpu_topsig.attractor.tracking import follow_person
from gpu_topsig.errors import InputError
from tests.attractor.walker import NAMES, SIDE_VIEW, motion


def followed(*people, person=None):
    """Each is a dictionary of poses by frame."""
    frames, poses = zip(*(item for one in people for item in one.items()), strict=True)
    return follow_person(Detections(motion(np.array(poses)), np.array(frames), [""] * len(frames), 90), person)


def only(joints, pose):
    return np.where(np.isin(np.arange(len(NAMES)), joints)[:, None], pose, np.nan)


@given(st.integers(1, 88), st.sampled_from([[0, 1, 2], [3, 4, 5, 9, 10, 11], [6, 7, 8, 9, 10, 11]]))
def test_a_split_detection_is_joined(frame, part):
    poses = dict(enumerate(SIDE_VIEW))
    poses[frame] = only(np.setdiff1d(range(12), part), SIDE_VIEW[frame])
    clip = followed({frame: only(part, SIDE_VIEW[frame])}, poses)
    np.testing.assert_array_equal(clip.positions, SIDE_VIEW)
    assert (clip.joined, clip.people) == (1, 1)


def test_furniture_that_is_larger_and_there_for_longer_is_not_the_person():
    furniture = 1.3 * SIDE_VIEW[40] + np.random.default_rng(0).normal(0, 1.5, SIDE_VIEW.shape)
    visible = [*range(20, 45), *range(50, 70)]
    clip = followed(dict(enumerate(furniture)), {frame: SIDE_VIEW[frame] for frame in visible})
    np.testing.assert_array_equal(clip.positions[visible], SIDE_VIEW[visible])
    assert (clip.seen.any(axis=1).sum(), clip.joined, clip.people) == (45, 1, 2)


def test_two_walkers_who_pass_each_other_are_kept_apart_and_one_must_be_chosen():
    other = 0.9 * SIDE_VIEW * [-1, 1] + [330, 0]
    people = dict(enumerate(SIDE_VIEW)), dict(enumerate(other))
    with pytest.raises(InputError, match=r"two people who move about as much.*person=1"):
        followed(*people)
    for person, expected in ((1, SIDE_VIEW), (2, other)):
        np.testing.assert_array_equal(followed(*people, person=person).positions, expected)


def test_pieces_that_cannot_be_joined_are_refused():
    with pytest.raises(InputError, match="track is broken, in frames 1 to 60 and 61 to 90"):
        followed({frame: pose + 500 * (frame >= 60) for frame, pose in enumerate(SIDE_VIEW)})
