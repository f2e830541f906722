"""Settings as text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpu_topsig as ts
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.methods.parameters import describe, parse_settings
from gpu_topsig.topology.cubical.planes import PLANES


def test_commas_make_a_grid_and_brackets_a_list():
    grid = GaitParameters.grid(parse_settings(["windows=16, 24", "planes=[left, top],right"]))
    assert [(p.windows, p.planes) for p in grid] == [
        (windows, planes) for windows in (16, 24) for planes in (("left", "top"), ("right",))
    ]


@pytest.mark.parametrize("text", ["windows", "=3", "windows=1,,2", "planes=[left", "planes=[a]b"])
def test_a_malformed_setting_is_refused(text):
    with pytest.raises(ts.TopsigError, match="is not KEY=VALUE"):
        parse_settings([text])


@given(st.integers(8, 4096), st.booleans(), st.lists(st.sampled_from(PLANES), min_size=1, unique=True))
def test_a_described_configuration_can_be_typed_back(height, invert, planes):
    parameters = GaitParameters(height=height, invert=invert, planes=tuple(planes))
    assert GaitParameters.grid(parse_settings(describe(parameters.settings()).split())) == [parameters]
