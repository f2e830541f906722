"""A method is held to what it declares, and is given only what it needs."""

from dataclasses import dataclass

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.columns import Ragged
from gpu_topsig.gait.method import Gait
from gpu_topsig.store.layout import Configuration, SharedGroup
from gpu_topsig.sweep.inputs import Loaded, unknown_hashes
from gpu_topsig.sweep.tasks import audits_among, compute_all
from tests.support.sweeping import contents


@dataclass(frozen=True)
class NoParameters(ts.Parameters):
    pass


class Pairs(ts.Method):
    name = "pairs"
    version = 1
    parameters = NoParameters

    def __init__(self, function):
        self.function = function

    def shared_variables(self, parameters):
        return {"pair": ts.Variable(np.float32, "Two numbers.", {"member": 2})}

    def load(self, files, parameters):
        raise NotImplementedError

    def compute(self, loaded, configurations, context):
        return self.function(loaded["pair"])


def compute(function, count=5):
    """The shared columns for the inputs (0, 1), (2, 3) and so on."""
    columns = {"pair": np.arange(2.0 * count).reshape(count, 2)}
    loaded = Loaded(np.full(count, "ok", object), np.full(count, "", object), unknown_hashes(count), columns)
    group = SharedGroup([Configuration(Pairs(function), 1, NoParameters())])
    return compute_all(loaded, group, [{}] * count, ts.Context()).shared


def test_the_input_at_fault_fails_alone_and_results_have_the_declared_type():
    def refuse_four(pairs):
        if 4 in pairs:
            raise ValueError("four")
        return ts.Computed({"pair": pairs})

    shared = compute(refuse_four)
    assert shared["status"].tolist() == ["ok", "ok", "failed", "ok", "ok"]
    assert shared["reason"][2] == "ValueError: four"
    assert shared["pair"].tolist() == [[0, 1], [2, 3], [0, 0], [6, 7], [8, 9]]
    assert shared["pair"].dtype == np.float32


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda pairs: {"pair": pairs}, "a dict from compute, not a Computed"),
        (lambda pairs: ts.Computed({"other": pairs}), "the arrays ['other'], but declares ['pair']"),
        (lambda pairs: ts.Computed({"pair": pairs[:, 0]}), "shape (1,), but declares an array of shape (1, 2)"),
        (lambda pairs: ts.Computed({"pair": pairs.tolist()}), "'pair' as a list, but declares an array"),
        (lambda pairs: ts.Computed({"pair": Ragged.from_rows(list(pairs))}), "'pair' as a Ragged"),
        (lambda pairs: ts.Computed({"pair": pairs}, [{"extra": pairs}]), "the arrays ['extra'], but declares []"),
        (lambda pairs: ts.Computed({"pair": pairs}, [{}, {}]), "derived arrays for 2 of 1 configurations"),
    ],
)
def test_results_that_were_not_declared_fail_and_say_why(function, reason):
    shared = compute(function)
    assert set(shared["status"]) == {"failed"}
    assert reason in shared["reason"][0]


def test_new_windows_read_only_the_barcodes(run, store, monkeypatch, tmp_path):
    run()
    names = []
    derive = Gait.derive
    monkeypatch.setattr(Gait, "derive", lambda self, shared, rest: names.extend(shared) or derive(self, shared, rest))
    assert run(windows=5).computed == 0
    assert "bars" in names
    assert "located" not in names
    run(destination=tmp_path / "fresh.zarr", windows=[24, 5])
    assert contents(store) == contents(tmp_path / "fresh.zarr")


def test_audits_are_frequent_at_the_start_and_then_a_fixed_share():
    assert [audits_among(results) for results in (1, 10, 1000, 100_000)] == [1, 4, 12, 217]
