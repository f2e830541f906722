"""The format itself."""

import warnings

import numpy as np
import pytest
import xarray as xr
import zarr

import gpu_topsig as ts
from gpu_topsig.methods.base import Variable
from gpu_topsig.methods.registry import method_named
from gpu_topsig.store.layout import RESERVED_NAMES
from tests.support.sweeping import in_memory


def test_plain_xarray_opens_every_group(data, store):
    (record,) = zarr.open_group(store, mode="r").attrs["configurations"]
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        plain, shared = xr.open_zarr(store / record["group"]), xr.open_zarr(store / record["shared"])
    np.testing.assert_array_equal(
        plain["signature"].sel(sequence="ben/1"), in_memory(data / "ben/1", windows=4, height=14)
    )
    assert plain["status"].values.tolist() == ["ok"] * 4
    assert len(shared["bars"].values[0]) == 4 * shared["bar_counts"].values[0].sum()


def declaring(name="mine", shared=("values",), derived=(), facts=()):
    """A variation on a built-in method, which is never asked to compute."""
    variable = Variable(np.int32, "")
    members = {
        "name": name,
        "facts": facts,
        "shared_variables": lambda self, parameters: dict.fromkeys(shared, variable),
        "derived_variables": lambda self, parameters: dict.fromkeys(derived, variable),
    }
    return type("Mine", (type(method_named("gait")),), members)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (declaring(name="my method"), "method's name may have only letters"),
        (declaring(name="../mine"), "method's name may have only letters"),
        *((declaring(shared=[name]), f"cannot store '{name}'") for name in RESERVED_NAMES),
        (declaring(derived=["status"]), "cannot store 'status'"),
        (declaring(shared=["facts"], facts=["reason"]), "cannot store 'reason'"),
        (declaring(shared=["a/b"]), "array's name may have only letters"),
        (declaring(derived=["values"]), "both a shared array and a derived one"),
        (declaring(facts=["frames"]), "must list 'facts'"),
    ],
)
def test_a_method_that_could_not_be_read_back_is_refused_and_leaves_no_store(data, tmp_path, method, message):
    with pytest.raises(ts.TopsigError, match=message):
        ts.run(data, tmp_path / "store", method=method, progress=False)
    assert not (tmp_path / "store").exists()
