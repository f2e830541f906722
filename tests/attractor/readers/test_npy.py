import numpy as np
import pytest

from gpu_topsig.attractor.readers.clips import read_motion
from gpu_topsig.errors import InputError


def test_arrays_in_any_order_and_type_and_never_pickles(tmp_path):
    whole = np.arange(1, 37).reshape(4, 3, 3)
    np.save(tmp_path / "a.npy", np.asfortranarray(whole.astype(">i2")))
    np.testing.assert_array_equal(read_motion(tmp_path / "a.npy").positions, whole)
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(InputError, match=r"a\.npy"):
        read_motion(tmp_path / "a.npy")
