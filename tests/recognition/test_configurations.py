import pytest

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from tests.support.evaluating import casia_b
from tests.support.recognition_data import signatures_of, stored


def test_a_protocol_says_how_to_compute_what_it_needs(tmp_path):
    labels = casia_b(["001", "002"], ["090"])
    store = stored(tmp_path / "my store.zarr", labels, signatures_of(labels["subject"], windows=24))
    with pytest.raises(InputError, match=r"topsig run .* '.*my store.zarr' --method gait --set part=legs\n"):
        store.evaluate("casia-b-normal")
    assert store.evaluate("casia-b-normal", part="body").notes[-1] == "The protocol itself has part=legs."


def test_the_refusal_says_what_to_type_to_depart_from_the_protocol(tmp_path):
    labels = casia_b(["001", "002"], ["090"])
    store = stored(tmp_path / "s.zarr", labels, signatures_of(labels["subject"], windows=4))
    advice = "add --set part=body --set windows=4 in the shell, or part='body', windows=4 in Python"
    with pytest.raises(InputError, match=advice):
        store.compare(["angle", "cosine"], "casia-b-normal")
    found = store.compare(["angle", "cosine"], "casia-b-normal", part="body", windows=4)
    assert "The protocol itself has part=legs windows=24." in found.to_latex()


def test_a_result_says_when_the_protocol_chose_among_configurations(tmp_path):
    labels = casia_b(["001", "002"], ["090"])
    store = stored(tmp_path / "s.zarr", labels, *(signatures_of(labels["subject"], windows=n) for n in (4, 24)))
    note = "The protocol chose windows=24 among the store's configurations."
    assert note in store.compare({"Theirs": "angle"}, "casia-b-normal", part="body").to_markdown()
    assert note not in store.evaluate("casia-b-normal", part="body", windows=24).notes


@pytest.fixture(scope="module")
def windows_grid(walks, tmp_path_factory):
    url = tmp_path_factory.mktemp("windows") / "grid.zarr"
    ts.run(walks, url, progress=False, height=32, windows=[4, 8])
    return ts.open_store(url)


def test_a_grid_says_when_the_matcher_does_not_use_what_it_varies(windows_grid):
    assert "located does not use windows" in windows_grid.evaluate(gallery={"take": "01"}).notes[-1]
    assert "does not use" not in " ".join(windows_grid.evaluate(gallery={"take": "01"}, matcher="angle").notes)


def test_a_parameter_that_the_matcher_does_not_use_need_not_be_named(windows_grid):
    assert windows_grid.distances().equals(windows_grid.distances(windows=8))
    with pytest.raises(InputError, match="Several configurations"):
        windows_grid.distances(matcher="angle")
    with pytest.raises(InputError, match="Several configurations"):
        windows_grid.fit()
