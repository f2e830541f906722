import pickle

import numpy as np
import pytest
from gudhi import hera
from gudhi.wasserstein import wasserstein_distance
from hypothesis import given
from hypothesis import strategies as st
from sklearn.covariance import ShrunkCovariance, ledoit_wolf_shrinkage

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.methods.registry import method_named
from gpu_topsig.recognition.matchers import choose_matcher
from gpu_topsig.recognition.matchers.base import KEY
from gpu_topsig.recognition.matchers.learned import _halve_windows
from gpu_topsig.recognition.matchers.pairwise import PairwiseMatcher
from gpu_topsig.topology.bottleneck import bottleneck
from tests.support.recognition_data import labelled, numbered, signatures_of, stored

GAIT = method_named("gait")
LABELS = labelled(subject=numbered(12), condition=["bag", "nm"], take=["01", "02"])
diagrams = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)).map(sorted), max_size=14)


@pytest.fixture(scope="module")
def swept(walks, client, tmp_path_factory):
    path = tmp_path_factory.mktemp("matchers") / "walks.zarr"
    ts.run(walks, path, client=client, progress=False, height=24, windows=[6, 12])
    return ts.open_store(path)


@pytest.fixture(scope="module")
def with_bags(tmp_path_factory):
    """A bag changes the same few counts for everyone, by an amount that swamps who they are."""
    counts = signatures_of(LABELS["subject"])
    loads = np.random.default_rng(0).integers(20, 300, len(LABELS)) * (LABELS["condition"] == "bag").to_numpy()
    counts[..., :2] += loads[:, None, None, None]
    return stored(tmp_path_factory.mktemp("bags") / "s.zarr", LABELS, counts, counts[..., :4])


@given(diagrams, diagrams)
def test_bottleneck_equals_heras(first, second):
    first, second = (np.array(bars, float).reshape(-1, 2) for bars in (first, second))
    assert bottleneck(first, second) == hera.bottleneck_distance(first, second, delta=0)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([], [], 0),
        ([[2, 2], [5, 5]], [], 0),
        ([[1, 5]], [], 2),
        ([[0, 10]] * 3000, [[1, 10]] * 3000, 1),
        ([[0, 10]] * 3000, [[1, 10]] * 2999, 5),
        ([[3, 4], [1, 4], [1, 2]], [[19, 24], [3, 28], [14, 24]], 12.5),
        ([[6, 12], [1, 2], [0, 6], [5, 8], [0, 18]], [[10, 19], [12, 20], [7, 16]], 7),
    ],
)
def test_bottleneck_by_hand(first, second, expected):
    assert bottleneck(np.array(first), np.array(second)) == expected


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("bottleneck", lambda a, b: hera.bottleneck_distance(a, b, delta=0)),
        ("wasserstein", lambda a, b: wasserstein_distance(a, b, order=1, internal_p=1)),
    ],
)
def test_barcode_distances_end_endless_bars_at_the_greatest_level(swept, name, reference):
    ids, expected = ["001/nm-01/090", "002/nm-02/090"], 0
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
    from gpu_topsig.gait.masks import crop
    from gpu_topsig.methods.base import Context

    parameters = GAIT.parameters(height=24, mirror="never")
    matcher, prepared = choose_matcher(name, GAIT, parameters, device="cpu"), []
    for frames in (walk, walk[:, :, ::-1]):
        masks = crop(list(frames)).masks
        found = GAIT.compute(
            {"boxes": masks.boxes, "bits": masks.bits, "facts": np.zeros((1, 5))}, [parameters], Context()
        )
        prepared.append(matcher.prepare(found.shared | found.derived[0]))
    left, right, turned = map(matcher.encode, [*prepared, matcher.mirror(prepared[0])])
    assert matcher.distances(turned, right)[0, 0] == 0 < matcher.distances(left, right)[0, 0]


def test_a_cluster_gives_the_same_evaluation(swept, client):
    how = {"matcher": "wasserstein", "gallery": {"take": "01"}, "windows": 6}
    assert swept.evaluate(client=client, **how).trials.equals(swept.evaluate(**how).trials)


class Points(PairwiseMatcher):
    name, computed = "points", 0

    def between(self, first, second, pairs):
        self.computed += len(pairs)
        return np.abs(first["at"][pairs[:, 0]] - second["at"][pairs[:, 1]]).sum(axis=1)

    def lower_bounds(self, first, second):
        return np.abs(first["at"][:, None, 0] - second["at"][:, 0])


@pytest.mark.parametrize("exact_ranks", [None, 1])
def test_pruning_keeps_the_nearest_and_computes_no_pair_twice(exact_ranks):
    points, classes = np.random.default_rng(0).random((100, 2)) * [10, 1], np.arange(80) % 4
    gallery, probes = ({"at": points[rows], KEY: rows} for rows in np.split(np.arange(100), [80]))
    matcher = choose_matcher(Points, GAIT, GAIT.parameters(), {"rank_1_only": exact_ranks == 1})
    found = matcher.score(matcher.enrol(gallery, classes, "neighbour"), probes)
    expected = np.abs(points[80:, None] - points[:80]).sum(axis=2).reshape(20, 20, 4).min(axis=1)
    np.testing.assert_array_equal(np.sort(found)[:, :exact_ranks], np.sort(expected)[:, :exact_ranks])
    computed = matcher.computed
    matcher.score(matcher.enrol(gallery, classes, "neighbour"), probes)
    assert matcher.computed == computed < 400


def test_halved_windows_are_the_signature_at_half_as_many(swept):
    fine, coarse = (swept.dataset(windows=windows)["signature"].values for windows in (12, 6))
    np.testing.assert_array_equal(_halve_windows(fine), np.concatenate([coarse[..., ::2], coarse[..., 1::2]], axis=-1))


@pytest.mark.parametrize("rows", [40, 400])
def test_learned_is_the_cosine_under_the_shrunk_covariance(rows):
    classes = np.arange(rows) % 10
    matcher = choose_matcher("learned", GAIT, GAIT.parameters(windows=2), device="cpu")
    counts = signatures_of(classes, windows=2) + np.random.default_rng(0).integers(0, 9, (rows, 1, 1, 4))
    prepared = matcher.prepare({"signature": counts})
    matcher.fit(prepared, classes)
    features = prepared["vectors"].reshape(rows, -1).astype(float)
    residuals = features - np.array([features[classes == one].mean(axis=0) for one in classes])
    centred = features - features.mean(axis=0)
    shrinkage = max(ledoit_wolf_shrinkage(residuals, assume_centered=True), 0.01)
    products = (
        centred @ ShrunkCovariance(shrinkage=shrinkage, assume_centered=True).fit(residuals).precision_ @ centred.T
    )
    expected = 1 - products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    encoded = matcher.encode(prepared)
    np.testing.assert_allclose(matcher.distances(encoded, encoded), expected, atol=1e-5)


def test_learned_discounts_what_other_people_show_to_be_noise(with_bags):
    how = {"gallery": {"condition": "nm"}, "windows": 4}
    assert with_bags.evaluate(**how).rank(1) < 70
    assert with_bags.evaluate(matcher="learned", **how).rank(1) > 90
    apart = {"train": {"subject": {"to": 8}}, "select": {"subject": {"from": 9}}}
    assert with_bags.evaluate(matcher="learned", **apart, **how).rank(1) > 90


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_a_saved_matcher_answers_queries_and_knows_its_configuration(with_bags, tmp_path, device):
    fitted = with_bags.fit(where={"subject": {"from": 3}}, windows=4)
    fitted.save(tmp_path / "matcher")
    found = with_bags.query("001/bag/01", k=3, matcher=tmp_path / "matcher", device=device)
    assert found["subject"].tolist() == ["001"] * 3
    expected = with_bags.distances("001/bag/01", found["sequence"], matcher=fitted, device="cpu")
    np.testing.assert_allclose(found["distance"], expected.iloc[0], atol=1e-5)
    with pytest.raises(InputError, match="fitted with windows=4, and this configuration has windows=2"):
        with_bags.query("001/bag/01", matcher=fitted, windows=2)
    with pytest.warns(UserWarning, match="was fitted on '003/bag/01'"):
        with_bags.query("003/bag/01", matcher=fitted)


def test_what_a_matcher_was_fitted_on_is_never_a_probe(with_bags):
    fitted = with_bags.fit(where={"subject": {"from": 3}}, windows=4)
    found = with_bags.evaluate(matcher=fitted, gallery={"condition": "nm"})
    assert set(found.trials["truth"]) == {"001", "002"}
    assert len(found.left_out["probes that the matcher was fitted on"]) == 20


def test_files_that_are_not_matchers_are_refused(with_bags, tmp_path):
    fitted = with_bags.fit(windows=4)
    (tmp_path / "pickle").write_bytes(pickle.dumps({"axes": 1}))
    (tmp_path / "empty").touch()
    np.savez(tmp_path / "objects.npz", gpu_topsig_matcher=np.array([{}], object))
    fitted.state["axes"] = fitted.state["axes"][:, 1:]
    fitted.save(tmp_path / "damaged")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=r"is not a matcher|is damaged"):
            with_bags.distances(matcher=path, windows=4)
