"""Stacks and their surfaces."""

import numpy as np
import pytest

from gpu_topsig import plots
from gpu_topsig.errors import EmptySequenceError, InputError
from tests.support.pictures import new_axes


def test_the_strip_holds_the_frames_that_it_names():
    voxels = np.random.default_rng(0).random((9, 6, 5)) < 0.5
    _, ax = plots.stack(voxels.astype(np.uint8) * 255, frames=3, ax=new_axes())
    solid = ax.images[0].get_array()[..., 3] == 1
    np.testing.assert_array_equal([tile[1:-1, 2:-2] for tile in np.hsplit(solid, 3)], voxels[[0, 4, 8]])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "4", "8"]


@pytest.mark.parametrize(("plane", "sign"), [("bottom", 1), ("top", -1)])
def test_the_surface_is_darkest_at_its_plane(plane, sign):
    _, ax = plots.surface(np.ones((4, 20, 20), bool), plane, ax=new_axes())
    image = ax.images[0].get_array()
    edge = image[image[:, 0, 3] == 1, 0, 1]  # the green of the first frame's left edge, from top to bottom
    assert (sign * np.diff(edge) <= 0).all()
    assert sign * (edge[0] - edge[-1]) > 0.3


def test_the_surface_shows_a_gap_in_time():
    voxels = np.ones((60, 40, 3), bool)
    voxels[20:40] = False
    seen = plots.surface(voxels, ax=new_axes())[1].images[0].get_array()[..., 3].any(axis=0)
    assert np.count_nonzero(np.diff(seen)) == 2


def test_what_is_no_stack_is_refused():
    with pytest.raises(InputError, match="frame, row, column"):
        plots.stack(np.ones((4, 4), bool))
    with pytest.raises(InputError, match="binary"):
        plots.surface(np.arange(27).reshape(3, 3, 3))
    with pytest.raises(EmptySequenceError, match="blank"):
        plots.stack(np.zeros((3, 3, 3), bool))
    with pytest.raises(EmptySequenceError, match="no cube"):
        plots.surface(np.ones((1, 3, 3), bool))


def test_a_cup_has_a_finite_bar_only_on_the_spokes_that_point_down():
    cup = np.ones((20, 21), bool)
    cup[:15, 3:-3] = False
    _, ax = plots.transform(cup, ax=new_axes())
    components, loops = (collection.get_segments() for collection in ax.collections)
    assert len(components) > 60
    assert loops == []
    assert (np.array(components)[..., 1] > 0).all()
    assert ax.yaxis_inverted()
    assert len(ax.lines[0].get_xdata()) == 180  # the piece that never dies


def test_a_hollow_box_has_a_cavity_on_every_spoke():
    box = np.pad(np.zeros((2, 3, 4)), 1, constant_values=1)
    _, ax = plots.transform(box, spacing=[3, 1, 2], ax=new_axes())
    assert [len(line.get_xdata()) for line in ax.lines] == [180, 0, 180]
