"""Opening a store, and choosing among its configurations."""

import pytest
import zarr

import gpu_topsig as ts
from gpu_topsig.methods.registry import method_named
from gpu_topsig.store.layout import Configuration
from gpu_topsig.store.root import Store
from gpu_topsig.store.writing import open_for_writing


def test_a_later_format_is_refused(tmp_path):
    zarr.create_group(tmp_path, attributes={"format": "gpu_topsig", "format_version": 4})
    with pytest.raises(ts.TopsigError, match="Upgrade"):
        ts.open_store(tmp_path)


@pytest.mark.parametrize("make", [lambda p: p.write_text("mine"), lambda p: zarr.create_group(p, attributes={"a": 1})])
def test_what_is_not_ours_is_left_alone(run, store, make):
    make(store)
    before = sorted(store.rglob("*"))
    with pytest.raises(ts.TopsigError, match="left alone"):
        run()
    assert sorted(store.rglob("*")) == before


def test_an_ambiguous_choice_lists_the_configurations(run, store):
    run(windows=[6, 24])
    with pytest.raises(ts.TopsigError, match=r"Several(.|\n)*windows=6\n.*windows=24"):
        ts.open_store(store).dataset()
    with pytest.raises(ts.TopsigError, match="No configuration matches windows=7"):
        ts.open_store(store).dataset(windows=7)


def test_groups_keep_their_recorded_names_and_new_configurations_join_them(tmp_path):
    """As when a method has gained a parameter, so that its hashes are no longer the recorded ones."""
    method = method_named("gait")
    old = Configuration(method, 1, method.parameters(windows=4), "gait-old", "shared/gait-old")
    new = Configuration(method, 1, method.parameters(windows=6))
    for configuration in (old, new):
        with open_for_writing(tmp_path, method) as (opened, _):
            opened.add_configurations([configuration])
    names = [(found.name, found.shared_name) for found in Store(tmp_path).configurations]
    assert names == [("gait-old", "shared/gait-old"), (new.name, "shared/gait-old")]
