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


def test_a_chunk_that_is_older_than_its_statuses_is_not_read(run, data, store, tmp_path):
    (data / "003").rename(tmp_path / "003")
    run()
    (chunk,) = store.glob("gait-*/signature/c/0/0/0/0")
    older = chunk.read_bytes()
    (tmp_path / "003").rename(data / "003")
    run()
    chunk.write_bytes(older)
    with pytest.raises(ts.TopsigError, match="older than its statuses"):
        ts.open_store(store).distances(matcher="angle")
    with pytest.raises(ts.TopsigError, match="older than its statuses"):
        ts.open_store(store).dataset().load()
    shutil.rmtree(chunk.parents[4])
    assert (run().lost, len(ts.open_store(store).distances(matcher="angle"))) == (0, 6)
