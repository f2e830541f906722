"""The matchers of barcodes, and of the papers' signature."""

import numpy as np
import pytest
from gudhi import hera
from gudhi.wasserstein import wasserstein_distance

import gpu_topsig as ts
from gpu_topsig.gait.cropping import crop
from gpu_topsig.methods.base import Context
from gpu_topsig.methods.registry import method_named
from gpu_topsig.recognition.matchers import choose_matcher
from gpu_topsig.recognition.matchers.vectors import _halve_windows

GAIT = method_named("gait")


@pytest.fixture(scope="module")
def swept(walks, client, tmp_path_factory):
    path = tmp_path_factory.mktemp("matchers") / "walks.zarr"
    ts.run(walks, path, client=client, progress=False, height=24, windows=[6, 12], mirror="never")
    return ts.open_store(path)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("bottleneck", lambda a, b: hera.bottleneck_distance(a, b, delta=0)),
        ("wasserstein", lambda a, b: wasserstein_distance(a, b, order=1, internal_p=1)),
    ],
)
def test_barcode_distances_end_endless_bars_at_the_greatest_level(swept, name, reference):
    ids = ["001/nm-01/090", "002/nm-02/090"]
    expected = 0
    tops = swept.dataset(windows=6)["top_level"]
    for plane in tops["plane"].values:
        unit = 24 * np.sqrt(2 if "-" in plane else 1)
        ends = [tops.sel(sequence=id, plane=plane).values / unit for id in ids]
        closed = [
            [np.minimum(bars, end) for bars in swept.barcodes(id, windows=6)[plane]]
            for id, end in zip(ids, ends, strict=True)
        ]
        expected += sum(map(reference, *closed))
    matrix = swept.distances(matcher=name, windows=6)
    assert matrix.loc[ids[0], ids[1]] == pytest.approx(expected)
    found = swept.query(ids[0], k=2, matcher=name, windows=6)
    np.testing.assert_allclose(found["distance"], np.sort(matrix.loc[ids[0]])[1:3], rtol=1e-6)
    index = swept.load(matcher=name, windows=6)
    rows = index._blocks[0].columns
    assert (index.matcher.lower_bounds(rows, rows) <= matrix.to_numpy() + 1e-5).all()


@pytest.mark.parametrize("name", ["angle", "bottleneck", "wasserstein"])
def test_a_matchers_mirror_image_is_that_of_the_mirrored_walk(walk, name):
    parameters = GAIT.parameters(height=24, mirror="never")
    matcher = choose_matcher(name, GAIT, parameters, device="cpu")
    prepared = []
    for frames in (walk, walk[:, :, ::-1]):
        found = GAIT.compute(crop(frames).columns(), [parameters], Context())
        prepared.append(matcher.prepare(found.shared | found.derived[0]))
    left, right, turned = map(matcher.encode, [*prepared, matcher.mirror(prepared[0])])
    assert matcher.distances(turned, right)[0, 0] == 0 < matcher.distances(left, right)[0, 0]


def test_a_cluster_gives_the_same_evaluation(swept, client):
    how = {"matcher": "wasserstein", "gallery": {"take": "01"}, "windows": 6}
    assert swept.evaluate(client=client, **how).trials.equals(swept.evaluate(**how).trials)


def test_halved_windows_are_the_signature_at_half_as_many(swept):
    fine, coarse = (swept.dataset(windows=windows)["signature"].values for windows in (12, 6))
    np.testing.assert_array_equal(_halve_windows(fine), np.concatenate([coarse[..., ::2], coarse[..., 1::2]], axis=-1))
