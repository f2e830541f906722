"""The located signature, through each way of getting it, and in stores from before it existed."""

import shutil

import numpy as np
import pytest

import gpu_topsig as ts


def plain_counts(stack, top, height):
    """Count a stack's events in cells, for a body of `height` rows from `top`, where a cell is whole pixels."""
    centre = round(np.nonzero(stack)[2].mean() + 0.5)
    cell = height // 32
    counts = np.zeros((40, 32, 4, 2), int)
    for corner, kind, row, column in ts.events(stack):
        cell_row = np.clip(8 + (row - top) // cell, 0, 39)
        cell_column = np.clip(16 + (column - centre) // cell, 0, 31)
        counts[cell_row, cell_column, corner, kind] += 1
    return counts


@pytest.mark.parametrize(("settings", "top", "height"), [({}, 24, 96), ({"scale": "frame", "height": 64}, 0, 64)])
def test_it_counts_the_events_on_a_grid_fixed_to_the_body(walk, settings, top, height):
    wide = walk.repeat(4, axis=2)  # which overflows the grid
    for frames, counts in zip([walk, wide], ts.located_signatures([walk, wide], **settings), strict=True):
        np.testing.assert_array_equal(counts, plain_counts(ts.align(frames, **settings), top, height))


def test_legs_keep_their_place_on_the_grid(walk):
    [counts] = ts.located_signatures([walk], part="legs")
    assert np.flatnonzero(counts.any(axis=(1, 2, 3))).tolist() == list(range(32, 40))


@pytest.mark.parametrize("height", [128, 50])
def test_a_mirror_image_has_the_mirrored_counts(walk, height):
    [counts, mirrored] = ts.located_signatures([walk, walk[:, :, ::-1]], mirror="never", height=height)
    np.testing.assert_array_equal(mirrored, counts[:, ::-1, [2, 3, 0, 1]])


def test_no_sequences_give_no_rows():
    assert ts.located_signatures([]).shape == (0, 40, 32, 4, 2)
    assert ts.LocatedTransformer().transform([]).shape == (0, 5130)


def test_the_store_the_array_function_and_the_transformer_agree(demo_folder):
    store = ts.open_store(demo_folder / "walks.zarr")
    ids = ["001/nm-01/090", "003/nm-04/090"]
    walks = [ts.read(demo_folder / "walks" / id) for id in ids]
    stored = store.dataset()["located"].sel(sequence=ids)
    assert stored.dims == ("sequence", "cell_row", "cell_column", "corner", "event")
    np.testing.assert_array_equal(ts.located_signatures(walks), stored)
    np.testing.assert_array_equal(ts.LocatedTransformer(normalize=False).transform(walks), stored.values.reshape(2, -1))
    features = ts.LocatedTransformer().transform(walks)
    np.testing.assert_allclose((features**2).sum(axis=1), 8, rtol=1e-5)
    assert len(ts.LocatedTransformer().get_feature_names_out()) == features.shape[1]


def test_verify_audits_it(walks, client, tmp_path, monkeypatch):
    ts.run(walks, tmp_path / "store.zarr", client=client, progress=False, height=24)
    store = ts.open_store(tmp_path / "store.zarr")
    assert store.verify(sample=1).passed
    monkeypatch.setattr("gpu_topsig.gait.alignment.CELLS_ABOVE", 7)  # so that recomputing gives other counts
    assert store.verify(sample=1).mismatches[0]["problem"] == "GUDHI gives other located"


@pytest.fixture
def released(tmp_path):
    """A folder with walks, and the stores and fitted matchers that release 0.1.0 made of them."""
    shutil.unpack_archive(__file__.replace("test_located.py", "version-1.zip"), tmp_path)
    return tmp_path


def test_a_store_from_before_works_with_what_it_holds(released):
    store = ts.open_store(released / "gait.zarr")
    assert store.configurations[0]["scale"] == "frame"
    assert "located" not in store.dataset()
    assert store.evaluate(gallery={"take": "1"}).matcher == "angle"
    assert store.query(released / "walks/a-1.npy", k=1)[["sequence", "distance"]].values.tolist() == [["a-1", 0]]
    assert store.verify(sample=2, input=released / "walks").passed
    assert store.fit().state.keys() == {"centre", "axes", "gains"}
    with pytest.raises(ts.TopsigError, match=r"needs the array 'located'.*Run its sweep again"):
        store.query("a-1", matcher="located")


@pytest.mark.parametrize("name", ["gait", "masks"])
def test_saved_matchers_from_before_give_the_distances_that_they_gave(released, name):
    found = ts.open_store(released / f"{name}.zarr").distances(matcher=released / f"{name}.npz")
    np.testing.assert_allclose(found, np.load(released / f"{name}-distances.npy"), atol=1e-5)


@pytest.mark.parametrize("source", ["walks", "masks.zarr"])
def test_a_rerun_adds_the_rest_and_keeps_the_old_results(released, client, source):
    before = ts.open_store(released / "gait.zarr").dataset()["signature"].values
    ts.run(released / source, released / "gait.zarr", client=client, progress=False, height=32)

    store = ts.open_store(released / "gait.zarr")
    walks = [np.load(released / f"walks/{id}.npy") for id in store.table().index]
    np.testing.assert_array_equal(store.dataset()["located"], ts.located_signatures(walks, height=32))
    assert store.evaluate(gallery={"take": "1"}).matcher == "located"
    np.testing.assert_array_equal(store.dataset(scale="frame")["signature"], before)
    found = store.distances(matcher=released / "gait.npz")
    np.testing.assert_allclose(found, np.load(released / "gait-distances.npy"), atol=1e-5)
