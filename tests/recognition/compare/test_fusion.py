"""Fused rows, against SciPy's standard scores and against their members' own rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import zscore
from sklearn.metrics import average_precision_score

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from tests.support.recognition_data import labelled, numbered, plain_angles, signatures_of, stored

WALKS = labelled(subject=numbered(10), view=["0", "90"], take=numbered(3, 2))
SIGNATURES = signatures_of(WALKS["subject"], noise=14)
RNG = np.random.default_rng(0)
VECTORS = RNG.normal(size=(10, 6)).repeat(6, axis=0) + RNG.normal(0, 0.9, (60, 6))
NETWORK = ts.Collection.from_embeddings(pd.DataFrame(VECTORS, WALKS.index)[::-1], WALKS)
GALLERY = {"take": ["01", "02"]}
ENROLLED = (WALKS["take"] <= "02").to_numpy()
OUTCOME = ["split", "sequence", "predicted", "rank", "average_precision", "winner"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("fused") / "s.zarr", WALKS, SIGNATURES)


def test_it_is_the_weighted_mean_of_standard_scores(store):
    row = {"fuse": [NETWORK, "angle"], "weights": [3, 1]}
    comparison = store.compare([row], gallery=GALLERY, nearest="neighbour")
    found = comparison["cosine from elsewhere + angle weights=[3,1]"].trials
    network = zscore(cdist(VECTORS[~ENROLLED], VECTORS[ENROLLED], "cosine"), axis=1)
    expected = 0.75 * network + 0.25 * zscore(plain_angles(SIGNATURES[~ENROLLED], SIGNATURES[ENROLLED]), axis=1)
    assert found["winner"].tolist() == WALKS.index[ENROLLED][expected.argmin(axis=1)].tolist()
    np.testing.assert_allclose(found["winner_distance"], expected.min(axis=1), atol=1e-4)
    relevant = found["truth"].to_numpy()[:, None] == WALKS["subject"].to_numpy()[ENROLLED]
    np.testing.assert_allclose(found["average_precision"], list(map(average_precision_score, relevant, -expected)))


def test_a_member_without_templates_gives_the_nearest_of_each_ones_sequences(store):
    matrix = ts.Collection.from_distances(1000 * cdist(VECTORS, VECTORS), WALKS)
    found = store.compare({"both": {"fuse": [matrix, "angle"]}}, gallery=GALLERY)["both"].trials
    nearest = cdist(VECTORS[~ENROLLED], VECTORS[ENROLLED]).reshape(20, 20, 2).min(axis=2)
    templates = SIGNATURES[ENROLLED].reshape(20, 2, -1).mean(axis=1)  # of each person in each view
    expected = (zscore(nearest, axis=1) + zscore(plain_angles(SIGNATURES[~ENROLLED], templates), axis=1)) / 2
    np.testing.assert_allclose(found["winner_distance"], expected.min(axis=1), atol=1e-4)


@pytest.mark.parametrize("nearest", ["template", "neighbour"])
def test_one_member_ranks_as_its_own_row_does_with_mirror_images_and_learning(tmp_path, nearest):
    store = stored(tmp_path / "s.zarr", WALKS, SIGNATURES, direction=np.arange(60) % 4 // 2 - 1)
    assert store.query("001/0/01", 60, matcher="angle")["mirrored"].any()
    members = ["angle", "signature-learned", {"collection": NETWORK, "matcher": "learned"}]
    rows = [row for member in members for row in (member, {"fuse": [member]})]
    found = list(store.compare(rows, {"gallery": GALLERY, "folds": 2}, nearest=nearest).evaluations.values())
    for alone, fused in zip(found[::2], found[1::2], strict=True):
        assert alone.rank(1) < 100
        pd.testing.assert_frame_equal(fused.trials[OUTCOME], alone.trials[OUTCOME])


def test_text_fuses_a_stores_matchers_with_comparison_methods(demo_folder):
    store = ts.open_store(demo_folder / "walks.zarr")
    rows = ["located + gei part=legs", {"fuse": ["located", {"matcher": "gei", "part": "legs"}]}]
    found = store.compare(rows, gallery={"take": "01"})
    assert list(found) == ["located + gei part=legs", "located + gei part=legs (2)"]
    assert found["located + gei part=legs"].rank(1) == 100
    assert "standardised" in found.to_markdown()


@pytest.mark.parametrize("fuse", [False, True])
def test_nothing_that_a_member_was_fitted_on_is_a_probe(store, fuse):
    members = [
        {"collection": NETWORK, "matcher": NETWORK.fit(where={"subject": ["001", "002"]})},
        store.fit("signature-learned", where={"subject": ["002", "003"]}),
    ]
    found = store.compare([{"fuse": members}] if fuse else members, gallery=GALLERY)
    assert sorted(set(found[found.reference].trials["person"])) == numbered(10)[3:]


def test_what_one_member_lacks_is_left_out_of_every_row(store):
    network = ts.Collection.from_embeddings(VECTORS[:-1], WALKS[:-1])
    found = store.compare({"ours": "angle", "both": {"fuse": [network, "angle"]}}, gallery=GALLERY)
    assert found.left_out == {"with no result for both": ["010/90/03"]}


def test_a_member_that_cannot_tell_changes_no_rank_and_infinity_never_matches(store):
    blind = np.ones((60, 60))
    blind[:, :6] = np.inf
    rows = {"ours": "angle", "both": {"fuse": ["angle", ts.Collection.from_distances(blind, WALKS)]}}
    ours, both = (one.trials for one in store.compare(rows, gallery=GALLERY).evaluations.values())
    assert both["rank"][:2].tolist() == [10, 10]
    others = ours["predicted"] != "001"
    assert both["predicted"][others].tolist() == ours["predicted"][others].tolist()


def test_two_templates_are_too_few_to_show_a_scale(store):
    with pytest.raises(InputError, match="two entries is too small"):
        store.compare("angle + cosine", gallery=GALLERY, select={"subject": ["001", "002"], "view": "0"})


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"fuse": "angle"}, "takes a list"),
        ({"fuse": ["angle", "cosine"], "weights": [1]}, "a list of 2 numbers above 0"),
        ({"fuse": ["angle", "cosine"], "weights": [1, -1]}, "a list of 2 numbers above 0"),
        ({"fuse": ["angle", "cosine"], "part": "legs"}, "Give 'part' to the member"),
        ({"fuse": ["angle", "angle + cosine"]}, "one list"),
        ("angle + gei part=legs,body", "must be one row, and here are gei part=legs, gei"),
        ("angle + bottleneck rank_1_only=true", "needs every distance"),
        ("angle + cosin", "Did you mean 'cosine'"),
    ],
)
def test_a_row_that_cannot_be_fused_is_refused(store, row, message):
    with pytest.raises(InputError, match=message):
        store.compare([row], gallery=GALLERY)
