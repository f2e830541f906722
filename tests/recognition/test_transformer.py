import pickle

import numpy as np
import pytest
from gudhi import representations
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.gait import arrays
from gpu_topsig.geometry.walkers import Walker, film
from gpu_topsig.recognition.transformer import BarcodeTransformer, DiagramPicker, SignatureTransformer
from gpu_topsig.topology.distances import cosines

PEOPLE = np.repeat([0, 1, 2], 3)


@pytest.fixture(scope="module")
def takes():
    """Three takes of each person, of different lengths and in both directions."""
    rng = np.random.default_rng(0)
    walkers = [Walker.random(rng) for _ in range(3)]
    return [film(walkers[person], rng, frames=40 + take) for take, person in enumerate(PEOPLE)]


@pytest.fixture(scope="module")
def barcodes(takes):
    return BarcodeTransformer(height=64).fit_transform(takes)


@pytest.mark.parametrize("aligning", [{}, {"height": 96, "part": "legs"}, {"height": 48, "mirror": "never"}])
def test_counts_equal_those_of_the_plain_functions(takes, aligning, monkeypatch):
    monkeypatch.setattr(arrays, "SEQUENCES_PER_BATCH", 4)
    expected = ts.signatures([ts.align(frames, **aligning) for frames in takes], windows=7)
    found = SignatureTransformer(windows=7, normalize=False, **aligning).fit_transform(iter(takes))
    np.testing.assert_array_equal(found, expected.reshape(len(takes), -1))


def test_dot_products_are_sums_of_cosines(takes):
    counts = ts.signatures([ts.align(frames) for frames in takes[:4]])
    features = SignatureTransformer().transform(takes[:4])
    np.testing.assert_allclose(features @ features.T, cosines(counts, counts).sum(axis=2))


def test_columns_are_named(takes):
    named = SignatureTransformer(planes=["top", "left"], windows=3, normalize=False).set_output(transform="pandas")
    table = named.fit_transform(takes[:2])
    counts = ts.signatures([ts.align(frames) for frames in takes[:2]], planes=["top", "left"], windows=3)
    assert table["left_h0_born_2"].tolist() == counts[:, 1, 0, 5].tolist()
    assert table["top_h1_alive_2"].tolist() == counts[:, 0, 1, 4].tolist()


def test_grid_search_recognises_people(takes):
    pipeline = make_pipeline(SignatureTransformer(height=64), KNeighborsClassifier(1))
    search = GridSearchCV(pipeline, {"signaturetransformer__windows": np.array([1, 12])}, cv=3).fit(takes, PEOPLE)
    assert search.best_score_ == 1
    assert search.best_estimator_[-1].n_features_in_ == 32 * search.best_params_["signaturetransformer__windows"]
    assert pickle.loads(pickle.dumps(search)).predict(takes[::4]).tolist() == [0, 1, 2]


def test_transformers_clone_and_print_like_any_other():
    assert repr(clone(SignatureTransformer(windows=8))) == "SignatureTransformer(windows=8)"
    assert repr(clone(BarcodeTransformer(part="legs"))) == "BarcodeTransformer(part='legs')"
    assert repr(clone(DiagramPicker("top", 1))) == "DiagramPicker(dimension=1, name='top')"


def test_no_sequences_give_no_rows():
    assert SignatureTransformer().transform([]).shape == (0, 768)


@pytest.mark.parametrize("wrong", [{"windows": 0}, {"part": "arms"}, {"mirror": "side"}, {"engine": "slow"}])
def test_fit_names_a_wrong_parameter(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        SignatureTransformer(**wrong).fit([])


def test_an_unusable_sequence_is_named(takes):
    with pytest.raises(EmptySequenceError, match="Sequence 1"):
        SignatureTransformer().transform([takes[0], np.zeros_like(takes[0])])


@pytest.mark.parametrize("wrong", [np.ones((5, 20, 20), bool), ["walks/001"], np.ones((3, 768))])
def test_what_is_not_a_list_of_sequences_is_refused(wrong):
    with pytest.raises(InputError, match="Sequence 0: Frame 0 is"):
        SignatureTransformer().transform(wrong)


def test_barcodes_equal_those_of_the_plain_function(takes, barcodes):
    np.testing.assert_equal(barcodes[3], ts.barcodes(ts.align(takes[3], height=64)))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("cap", [[0, 3], [1, 9]]), ("drop", [[1, 9]]), ("keep", [[0, np.inf], [1, 9], [4, np.inf]])],
)
def test_infinite_bars_follow_the_rule_and_the_training_data(rule, expected):
    training = [{"top": [np.array([[0, np.inf], [1, 2]]), np.array([[3, np.inf]])], "left": [np.array([[0, 7]])]}]
    bars = np.array([[0, np.inf], [1, 9], [4, np.inf]])
    picked = DiagramPicker("top", infinite=rule).fit(training).transform([{"top": [bars]}])
    assert picked[0].tolist() == expected
    assert np.isinf(bars).sum() == 2


def test_gudhis_betti_curve_is_the_count_of_bars_alive(barcodes):
    grid = np.array([0.105, 0.305, 0.605])
    curve = make_pipeline(DiagramPicker("bottom", 1), representations.BettiCurve(predefined_grid=grid))
    alive = [[((b["bottom"][1][:, 0] <= at) & (at < b["bottom"][1][:, 1])).sum() for at in grid] for b in barcodes]
    assert curve.fit_transform(barcodes).tolist() == alive


@pytest.mark.parametrize("dimension", [0, 1])
@pytest.mark.parametrize(
    "name", ["Landscape", "Silhouette", "PersistenceImage", "Entropy", "TopologicalVector", "SlicedWassersteinKernel"]
)
def test_gudhis_representations_take_the_diagrams(barcodes, name, dimension):
    vectoriser = getattr(representations, name)()
    features = make_pipeline(DiagramPicker("left", dimension), vectoriser).fit_transform(barcodes)
    assert np.isfinite(features).all()
    assert len(np.unique(features, axis=0)) > len(barcodes) / 2


def test_gudhis_own_selector_takes_the_bars_as_they_are(barcodes):
    diagrams = [found["top"][1] for found in barcodes]
    finite = representations.DiagramSelector(use=True).fit_transform(diagrams)
    np.testing.assert_equal(finite, DiagramPicker("top", 1, "drop").fit_transform(iter(barcodes)))


def test_grid_search_runs_from_silhouettes_through_gudhi(takes, barcodes):
    steps = DiagramPicker("left"), representations.Landscape(), KNeighborsClassifier(1)
    pipeline, planes = make_pipeline(BarcodeTransformer(height=64), *steps), ["left", "bottom"]
    search = GridSearchCV(pipeline, {"diagrampicker__name": planes}, cv=3, error_score="raise").fit(takes, PEOPLE)
    from_barcodes = [make_pipeline(DiagramPicker(plane), *steps[1:]) for plane in planes]
    expected = [cross_val_score(rest, barcodes, PEOPLE, cv=3).mean() for rest in from_barcodes]
    assert search.cv_results_["mean_test_score"] == pytest.approx(expected)


def test_the_picker_says_what_is_wrong(barcodes):
    with pytest.raises(InputError, match="Choose from: left, right"):
        DiagramPicker("Left").fit(barcodes)
    with pytest.raises(InputError, match="from 0 to 1, not 2"):
        DiagramPicker("left", 2).fit(barcodes)
    with pytest.raises(InputError, match="one for each sequence"):
        DiagramPicker("left").fit(barcodes[0])
    with pytest.raises(NotFittedError):
        DiagramPicker("left").transform(barcodes)


@pytest.mark.gpu
def test_the_gpu_gives_the_same_features(takes):
    on_gpu, on_cpu = (SignatureTransformer(device=device).transform(takes) for device in ("gpu", "cpu"))
    np.testing.assert_array_equal(on_gpu, on_cpu)
