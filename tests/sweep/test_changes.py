"""What a second run makes of inputs that were copied, edited or replaced."""

import os
import shutil

import numpy as np
import pytest

import gpu_topsig as ts
from tests.support.sweeping import FIRST, contents, in_memory, stored


def test_a_copy_or_a_touch_recomputes_nothing(run, data, tmp_path):
    run()
    os.utime(data / FIRST / "001.png", (1, 1))
    assert run().computed == 0
    assert run(shutil.copytree(data, tmp_path / "copy", copy_function=shutil.copyfile)).computed == 0


def test_an_edit_recomputes_that_sequence_in_every_configuration_that_shares_its_bars(run, data, store):
    run(windows=[6, 24])
    shutil.copyfile(data / FIRST / "020.png", data / FIRST / "002.png")
    assert run(windows=6).computed == 1
    np.testing.assert_array_equal(stored(store, windows=24), in_memory(data / FIRST))


def test_an_edit_is_seen_by_a_configuration_that_missed_a_run(run, data, store):
    run(height=[32, 40])
    shutil.copyfile(data / FIRST / "020.png", data / FIRST / "002.png")
    run(height=40)
    assert ts.open_store(store).table(height=32).loc[FIRST, "status"] == "pending"
    assert run(height=[32, 40]).computed == 1
    np.testing.assert_array_equal(stored(store, height=32), in_memory(data / FIRST))


def test_recheck_sees_an_edit_that_kept_size_and_time(run, data):
    frame = data / FIRST / "002.png"
    frame.write_bytes(frame.read_bytes() + b"a")
    run()
    before = frame.stat()
    frame.write_bytes(frame.read_bytes()[:-1] + b"b")
    os.utime(frame, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (run().computed, run(recheck=True).computed) == (0, 1)


def test_a_label_can_decide_mirroring(run, data, store, tmp_path):
    table = tmp_path / "sides.csv"
    table.write_text(f"sequence,side\n{FIRST},right\n002/nm-01/090,left\n")
    assert run(mirror="side", labels=table).failed == 4
    np.testing.assert_array_equal(stored(store), in_memory(data / FIRST, mirror=True))
    table.write_text(f"sequence,side\n{FIRST},left\n")
    run(mirror="side", labels=table)
    np.testing.assert_array_equal(stored(store), in_memory(data / FIRST, mirror="never"))


def test_another_data_set_with_the_same_ids_is_refused(run, data, store, tmp_path):
    run()
    before, other = contents(store), tmp_path / "other"
    for mine, theirs in (("001", "002"), ("002", "003"), ("003", "001"), ("001", "004")):
        shutil.copytree(data / mine, other / theirs)
    with pytest.raises(ts.TopsigError, match="another data set"):
        run(other)
    assert contents(store) == before
