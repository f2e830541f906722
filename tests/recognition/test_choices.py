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


def test_a_grid_says_when_the_matcher_does_not_use_what_it_varies(walks, client, tmp_path):
    ts.run(walks, tmp_path / "grid.zarr", client=client, progress=False, height=32, windows=[4, 8])
    store = ts.open_store(tmp_path / "grid.zarr")
    assert "located does not use windows" in store.evaluate(gallery={"take": "01"}).notes[-1]
    assert "does not use" not in " ".join(store.evaluate(gallery={"take": "01"}, matcher="angle").notes)
