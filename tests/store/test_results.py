"""Reading one configuration's results."""

import shutil

import pytest

import gpu_topsig as ts
from tests.support.sweeping import FIRST


def test_a_store_that_was_copied_in_part_is_not_searched(run, store):
    run()
    shutil.rmtree(next(store.glob("gait-*/signature/c")))
    with pytest.raises(ts.TopsigError, match="signature/c/0/0/0/0 is damaged: it is missing"):
        ts.open_store(store).query(FIRST, matcher="angle")
