import pytest

from gpu_topsig.attractor.arrays import attractor_diagrams
from gpu_topsig.attractor.parameters import MAX_POINTS
from gpu_topsig.errors import InputError
from gpu_topsig.topology.rips import diagrams as rips_diagrams
from tests.support import clips

WALK = clips.motion()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"joints": ("head", "tail")}, "no joint tail.*left_knee"),
        ({"delay": 0.001}, "less than one sample"),
        ({"delay": 3}, "61 samples.*at least 184"),
        ({"rate": float("nan")}, "rate must be"),
        ({"max_points": 15_000}, "max_points"),
    ],
)
def test_bad_parameters_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        attractor_diagrams(WALK, **settings)


def test_max_points_goes_as_far_as_a_rips_diagram_can():
    assert MAX_POINTS == rips_diagrams.MAX_POINTS
