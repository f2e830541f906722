"""What `carve` and `movements` tell their users."""

import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.volume.arrays import carve, movements
from gpu_topsig.volume.parameters import VolumeParameters


@pytest.mark.parametrize("function", [carve, movements])
def test_the_help_names_every_parameter(function):
    for name in VolumeParameters.names():
        assert f" {name} : " in function.__doc__.replace("\n", "\n ")


def test_a_mistyped_keyword_gets_the_near_name():
    with pytest.raises(InputError, match=r"Did you mean '?device"):
        carve("rally", devise="cpu")
