"""The baselines as matchers, against answers known by hand."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import gpu_topsig as ts
from gpu_topsig.columns import Ragged, join
from gpu_topsig.errors import InputError
from gpu_topsig.gait.baselines.frames import FULL
from gpu_topsig.gait.cropping import crop
from gpu_topsig.geometry.walkers import Walker, film
from gpu_topsig.methods.registry import method_named
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.matchers import choose_matcher
from gpu_topsig.recognition.scoring import evaluate

NAMES = ["gei", "gei-learned", "gradient", "gradient-learned", "pca-svm", "hmm"]
CLASSIFIERS = ["pca-svm", "hmm"]


def stored(*sequences):
    """As `ingest` keeps them."""
    return join([crop(frames).columns() for frames in sequences])


def matcher(name, **options):
    method = method_named("masks")
    return choose_matcher(name, method, method.parameters(), options, "cpu")


def boxes(widths):
    """A box 32 rows high that stays in place and changes its width."""
    frames = np.zeros((len(widths), 48, 64), bool)
    for frame, width in zip(frames, widths, strict=True):
        frame[8:40, 32 - width // 2 : 32 + width // 2] = True
    return frames


@pytest.fixture(scope="module")
def people():
    pairs = list(product(range(4), range(3)))
    walks = []
    for person, take in pairs:
        walker = Walker.random(np.random.default_rng(person))
        walks.append(film(walker, np.random.default_rng([person, take]), 36))
    return Collection.from_arrays(stored(*walks), pd.DataFrame(pairs, columns=["subject", "take"]), "masks")


def test_an_energy_image_is_the_share_of_frames_that_cover_each_pixel():
    gei = matcher("gei", height=32, scale="frame")
    images = gei.prepare(stored(boxes([8, 16, 16, 16]), boxes([8, 8])))
    row = [0] * 8 + [0.75] * 4 + [1] * 8 + [0.75] * 4 + [0] * 8
    np.testing.assert_array_equal(images["vectors"][0], np.tile(row, (32, 1)))
    apart = 0.75 * np.sqrt(8 * 32)
    encoded = gei.encode(images)
    np.testing.assert_allclose(gei.distances(encoded, encoded), [[0, apart], [apart, 0]], atol=1e-6)


def test_frames_keep_partly_covered_pixels_and_lose_what_overflows():
    frames = matcher("hmm", height=8, scale="frame").prepare(stored(boxes([12] * 5 + [48] * 5)))["frames"][0]
    assert (frames[[0, -1], 3] / FULL).tolist() == [[0, 0, 0.5, 1, 1, 0.5, 0, 0], [1] * 8]


def test_frames_ignore_place_and_direction_and_legs_are_their_lowest_quarter(walk):
    moved = np.pad(walk, [(0, 0), (9, 2), (5, 0)])
    frames = matcher("hmm").prepare(stored(walk, walk[:, :, ::-1], moved))["frames"]
    np.testing.assert_array_equal(frames[0], frames[1])
    np.testing.assert_array_equal(frames[0], frames[2])
    np.testing.assert_array_equal(matcher("hmm", part="legs").prepare(stored(walk))["frames"][0], frames[0][:, 48:])


@pytest.mark.parametrize(("name", "array"), [("gei", "vectors"), ("hmm", "frames")])
def test_mirroring_features_is_mirroring_the_pictures(name, array):
    frames = boxes([8, 12, 16])
    frames[:, 8:16, 32:44] = True
    chosen = matcher(name, height=32)
    prepared = chosen.prepare(stored(frames, frames[:, :, ::-1]))
    assert not np.array_equal(prepared[array][0], prepared[array][1])
    np.testing.assert_allclose(chosen.mirror(prepared)[array][0] / 1, prepared[array][1], atol=1e-6)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers_see_the_order_of_frames(name):
    rising = np.tile(np.arange(4, 28, 2), 4)
    chosen = matcher(name, height=16)
    gallery = chosen.enrol(chosen.prepare(stored(boxes(rising), boxes(rising[::-1]))), np.arange(2), "template")
    probes = chosen.prepare(stored(boxes(rising[::-1][4:40]), boxes(rising[6:30])))
    assert chosen.score(gallery, probes).argmin(axis=1).tolist() == [1, 0]


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("count", [1, 2, 3])
def test_classifiers_take_few_classes_of_two_still_frames(name, count):
    chosen = matcher(name, height=16)
    still = chosen.prepare(stored(*(boxes([width] * 2) for width in (8, 16, 24)[:count])))
    distances = chosen.score(chosen.enrol(still, np.arange(count), "template"), still)
    assert np.isfinite(distances).all()
    assert distances.argmin(axis=1).tolist() == list(range(count))


@pytest.mark.parametrize("name", NAMES)
def test_each_method_recognises_walkers(name, people):
    evaluation = evaluate(people, {"probe": {"take": "2"}}, matcher=name, device="cpu")
    assert (len(evaluation.trials), evaluation.rank(1)) == (4, 100)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_probes_score_does_not_depend_on_its_batch(name, people):
    chosen = matcher(name, height=16)
    prepared = chosen.prepare(people.read(chosen.arrays, np.arange(9)))
    gallery = chosen.enrol(prepared, np.arange(9) // 3, "template")
    alone = chosen.score(gallery, {"frames": prepared["frames"][4:5]})
    np.testing.assert_allclose(alone[0], chosen.score(gallery, prepared)[4], atol=1e-4)


def test_a_mask_store_is_evaluated_and_queried(walks, mask_store, tmp_path):
    store = ts.open_store(mask_store)
    evaluation = store.evaluate(probe={"take": "02"})
    assert (evaluation.matcher, evaluation.rank(1)) == ("gei", 100)
    store.fit("gei-learned", where={"subject": ["002", "003"]}).save(tmp_path / "fitted")
    for choice in ("gei", tmp_path / "fitted"):
        found = store.query(walks / "001/nm-01/090", k=2, matcher=choice)
        assert found["sequence"].tolist() == ["001/nm-01/090", "001/nm-02/090"]
        assert found["distance"][0] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "options"),
    [("gei", {"height": 4}), ("gei", {"part": "arms"}), ("pca-svm", {"step": 0}), ("hmm", {"states": 1})],
)
def test_bad_options_are_named(name, options):
    with pytest.raises(InputError, match=next(iter(options))):
        matcher(name, **options)


def test_too_many_classes_for_the_svm_are_refused():
    frames = Ragged.from_rows([np.zeros((2, 8, 8), np.uint8)] * 1001)
    with pytest.raises(InputError, match="at most 1,000 classes"):
        matcher("pca-svm").enrol({"frames": frames}, np.arange(1001), "template")


def test_an_energy_images_features_are_its_pixels_and_a_classifier_of_frames_has_none():
    labels = pd.DataFrame({"subject": ["thin", "wide"]})
    collection = Collection.from_arrays(stored(boxes([8] * 4), boxes([16] * 4)), labels, "masks")
    thin, wide = collection.features(matcher="gei").values
    assert wide.sum() == pytest.approx(2 * thin.sum())
    assert np.linalg.norm(wide - thin) == pytest.approx(collection.distances(matcher="gei").iloc[0, 1])
    with pytest.raises(InputError, match=r"hmm has no vector for a sequence\. `evaluate`"):
        collection.features(matcher="hmm")
