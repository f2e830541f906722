"""The gait benchmarks' protocols against their rules, which are worked out here with plain loops."""

import json
import math
from collections import namedtuple
from itertools import permutations, product
from statistics import mean

import numpy as np
import pandas as pd
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.compare.comparison import Comparison

Walk = namedtuple("Walk", "id subject kind view vector")


def walks_of(subjects, kinds, views, absent=0.2):
    """Noisy points, of which some are missing, as in the real data sets. A view may be `camera_repeat`."""
    rng = np.random.default_rng(0)
    centres = {subject: rng.normal(size=4) for subject in subjects}
    return [
        Walk(f"{subject}/{kind}/{view}", subject, kind, view.split("_")[0], centres[subject] + rng.normal(size=4))
        for subject, kind, view in product(subjects, kinds, views)
        if rng.random() >= absent
    ]


def evaluated(walks, protocol, kind="condition", matcher="euclidean", **keywords):
    table = pd.DataFrame(walks).set_index("id").rename(columns={"kind": kind})
    collection = ts.Collection.from_embeddings(np.stack(table.pop("vector").tolist()), table)
    return collection.evaluate(protocol, matcher=matcher, **keywords)


def partition_file(folder, **lists):
    (folder / "partition.json").write_text(json.dumps(lists))
    return folder / "partition.json"


def places_of_own(probe, gallery):
    """Where the probe's own walks stand, from 1, when the gallery is sorted by distance."""
    nearest_first = sorted(gallery, key=lambda walk: math.dist(walk.vector, probe.vector))
    return [place for place, walk in enumerate(nearest_first, 1) if walk.subject == probe.subject]


def rates_by_view(probes, gallery, k=1):
    """A probe with no walk of its own in the gallery's view is a miss."""
    rates = {}
    for view, other in permutations(sorted({walk.view for walk in probes}), 2):
        enrolled = [walk for walk in gallery if walk.view == other]
        found = [places_of_own(probe, enrolled) for probe in probes if probe.view == view]
        rates.setdefault(view, []).append(100 * mean(bool(places) and places[0] <= k for places in found))
    by_view = {view: mean(cells) for view, cells in rates.items()}
    return by_view | {"mean": mean(by_view.values())}


def retrieval_rates(found):
    """A probe with no walk of its own in the gallery is left out."""
    found = [places for places in found if places]
    rates = {f"rank_{k}": mean(places[0] <= k for places in found) for k in (1, 5, 10)}
    rates["mAP"] = mean(mean(count / place for count, place in enumerate(places, 1)) for places in found)
    rates["mINP"] = mean(len(places) / places[-1] for places in found)
    return pd.Series(rates) * 100


@pytest.fixture(scope="module")
def ou_mvlp():
    return walks_of([f"{number:05}" for number in range(10290, 10308)], ["00", "01"], ["000", "015", "090"])


def test_ou_mvlp(ou_mvlp):
    tested = [walk for walk in ou_mvlp if int(walk.subject) % 2 == 0 or walk.subject == "10307"]
    probes, gallery = ([walk for walk in tested if walk.kind == take] for take in ("00", "01"))
    expected = rates_by_view(probes, gallery)
    found = evaluated(ou_mvlp, "ou-mvlp", kind="take")
    assert found.by_view().loc["all"].to_dict() == pytest.approx(expected)
    assert found.summary()["rank_1"].item() == found.rank(1) == pytest.approx(expected["mean"])
    assert found.cmc().iloc[0] == pytest.approx(expected["mean"])
    assert found.rank(1) < found.rank(1000) == pytest.approx(found.cmc().iloc[-1]) != 100
    assert found.rank(1000, enrolled=True) == 100
    assert found.left_out == {}
    assert f"no gallery entry: {len(found.strangers)}." in found.views_to_latex()
    assert " & ".join(["all", *(f"{rate:.1f}" for rate in expected.values())]) in found.views_to_latex()


def test_probes_that_count_as_misses_reach_every_output(ou_mvlp, tmp_path):
    found = evaluated(ou_mvlp, "ou-mvlp", kind="take", report=tmp_path / "report.html", misses=1)
    assert "Counted as misses" in (tmp_path / "report.html").read_text("utf-8")
    assert np.isfinite(found.misses()["rank"]).all()
    json.dumps([found.to_dict(), found.restrict(enrolled=False).to_dict()], allow_nan=False)
    both = Comparison({"ours": found, "R&D": evaluated(ou_mvlp, "ou-mvlp", "take", "learned")}, "ours")
    assert both.differences()["difference"].item() == pytest.approx(both.by_view()["mean"].diff().iloc[-1])
    assert r"all, R\&D & " in both.views_to_latex()


def test_gait3d(tmp_path):
    subjects = [f"{number:04}" for number in range(14)]
    walks = walks_of(subjects, ["camid3_videoid1", "camid9_videoid2"], ["seq0", "seq1", "seq2"])
    walks = [walk for walk in walks if walk.subject != "0013"] + [walks[-1]]  # who has a probe and nothing else
    probes = list({walk.subject: walk for walk in walks if walk.subject >= "0002"}.values())
    gallery = [walk for walk in walks if walk.subject >= "0002" and walk.id not in [probe.id for probe in probes]]
    names = [probe.id.replace("/", "-") for probe in probes]
    path = partition_file(tmp_path, TRAIN_SET=subjects[:2], TEST_SET=[*subjects[2:], "0099"], PROBE_SET=names)
    expected = retrieval_rates([places_of_own(probe, gallery) for probe in probes])
    found = evaluated(walks, "gait3d", partition=path)
    assert found.summary().loc["all", expected.index].tolist() == pytest.approx(expected.tolist())
    assert found.title().startswith("gait3d: ")
    assert found.remarks() == [
        "Found, of what partition.json lists: 12 of 13 people to test, and 12 of 12 probes.",
        "Left out, probes whose class has no gallery entry: 1.",
    ]
    narrower = evaluated(walks, "gait3d", partition=path, gallery={"subject": {"except": "0002"}})
    assert len(narrower.trials) == len(found.trials) - 1


CHANGES = {
    "CL": (["U0_D0", "U0_D0_BG"], ["U1_D1", "U2_D2", "U3_D3"]),
    "UP": (["U3_D3"], ["U0_D3"]),
    "DN": (["U1_D0"], ["U1_D1"]),
    "BG": (["U0_D0_BG"], ["U0_D0"]),
}


def test_ccpg_in_both_ways():
    outfits = ["U0_D0", "U0_D0_BG", "U0_D3", "U1_D0", "U1_D1", "U2_D2", "U3_D3"]
    walks = walks_of([f"{number:03}" for number in range(98, 108)], outfits, ["01_0", "01_1", "02_0", "03_0"], 0.4)
    across, together = evaluated(walks, "ccpg").by_view(), evaluated(walks, "ccpg-reid").summary()
    assert across.index.tolist() == together.index.tolist() == [*CHANGES, "all"]
    for name, sides in CHANGES.items():
        probes, gallery = ([walk for walk in walks if walk.subject >= "100" and walk.kind in side] for side in sides)
        assert across.loc[name].to_dict() == pytest.approx(rates_by_view(probes, gallery))
        found = [
            places_of_own(probe, [walk for walk in gallery if (walk.subject, walk.view) != (probe.subject, probe.view)])
            for probe in probes
        ]
        expected = retrieval_rates(found)[["rank_1", "mAP", "mINP"]]
        assert together.loc[name, expected.index].tolist() == pytest.approx(expected.tolist())
    assert across.loc["all", "mean"] == pytest.approx(across["mean"].iloc[:4].mean())
    assert together.loc["all", "mAP"] == pytest.approx(together["mAP"].iloc[:4].mean())
    with pytest.raises(InputError, match="needs the nearest neighbour"):
        evaluated(walks, "ccpg-reid", nearest="template")
    by_folder = [walk._replace(view=walk.id[-4:]) for walk in walks]
    for protocol in ("ccpg", "ccpg-reid"):
        with pytest.raises(InputError, match="view is '01_0'"):
            evaluated(by_folder, protocol)
    assert evaluated(walks, "ccpg").views().mean(axis=None) == pytest.approx(across.loc["all", "mean"])


def test_sustech1k(tmp_path):
    subjects = [f"{number:04}" for number in range(10)]
    kinds = ["00-nm", "00-nm-nt", "01-nm", "01-cr-bg-nt", "02-bg", "02-cl-ub", "03-uf-oc", "04-cr", "05-ub"]
    walks = walks_of(subjects, kinds, ["000", "090-near", "180-far"], absent=0.3)
    path = partition_file(tmp_path, TRAIN_SET=subjects[:1], TEST_SET=subjects[1:])
    found = evaluated(walks, "sustech1k", partition=path)
    tested = [walk for walk in walks if walk.subject != "0000"]
    gallery = [walk for walk in tested if "00-nm" in walk.kind]
    marks = [["01-nm"], ["bg"], ["cl"], ["cr"], ["ub"], ["uf"], ["oc"], ["nt"], ["01", "02", "03", "04"]]
    for (name, row), any_of in zip(found.summary().iterrows(), marks, strict=True):
        probes = [walk for walk in tested if any(mark in walk.kind for mark in any_of)]
        expected = [rates_by_view(probes, gallery, k)["mean"] for k in (1, 5)]
        assert [row["rank_1"], row["rank_5"]] == pytest.approx(expected)
        assert found.rank(5, probe_set=name) == pytest.approx(expected[1])
    assert (name, found.rank(1)) == ("all", pytest.approx(expected[0]))


def test_what_is_enrolled_is_probed_only_across_views(ou_mvlp):
    with pytest.raises(InputError, match="would meet itself"):
        evaluated(ou_mvlp, {"split": {"kind": "listed", "sets": {"any": {}}, "probe_enrolled": True}})


def test_a_partition_takes_the_place_of_the_protocols_people(ou_mvlp, tmp_path):
    subjects = sorted({walk.subject for walk in ou_mvlp})
    usual = partition_file(tmp_path, TRAIN_SET=subjects[1:-1:2], TEST_SET=[*subjects[::2], "10307"])
    assert evaluated(ou_mvlp, "ou-mvlp", "take", partition=usual).protocol == "ou-mvlp"
    other = partition_file(tmp_path, TRAIN_SET=subjects[:9], TEST_SET=subjects[9:])
    found = evaluated(ou_mvlp, "ou-mvlp", "take", "learned", partition=other)
    assert (found.protocol, sorted(set(found.trials["person"]))) == ("ou-mvlp (modified)", subjects[9:])
    assert f"fitted on {sum(walk.subject in subjects[:9] for walk in ou_mvlp)} sequences" in str(found)


def test_a_learner_names_the_partition_whose_training_people_are_absent(ou_mvlp, tmp_path):
    absent = partition_file(tmp_path, TRAIN_SET=["nobody"], TEST_SET=sorted({walk.subject for walk in ou_mvlp}))
    with pytest.raises(InputError, match=r"partition\.json lists in TRAIN_SET, and none of them is here"):
        evaluated(ou_mvlp, "ou-mvlp", "take", "learned", partition=absent)


def test_a_protocols_partition_lies_beside_it_and_may_spell_names_otherwise(tmp_path):
    (tmp_path / "mine.toml").write_text('partition = "people.json"\ngallery.condition = "a"')
    (tmp_path / "people.json").write_text('{"TRAIN_SET": [], "TEST_SET": ["009", 10, "Zoe\u0308"]}', "utf-16")
    found = evaluated(walks_of(["8", "9", "10", "Zoë"], "ab", ["0"], absent=0), tmp_path / "mine.toml")
    assert (found.protocol, found.trials["person"].tolist()) == ("mine", ["9", "10", "Zoë"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "needs OpenGait's partition file Gait3D.json"),
        ("TEST_SET: [1]", "is not JSON"),
        ('{"TEST_SET": ["1"]}', "has the lists TRAIN_SET and TEST_SET"),
        ('{"TRAIN_SET": [], "TEST_SET": "1"}', "TEST_SET must be a list"),
        ('{"TRAIN_SET": ["01"], "TEST_SET": ["1"]}', "'1' in both"),
        ('{"TRAIN_SET": [], "TEST_SET": ["7"]}', r"people such as \['7'\], but subject has \['1', '2'\]"),
        ('{"TRAIN_SET": [], "TEST_SET": ["1"], "PROBE_SET": ["1-c-0"]}', "ids look like '1/a/0'"),
    ],
)
def test_a_bad_partition_says_why(tmp_path, text, message):
    (tmp_path / "p.json").write_text(text or "")
    with pytest.raises(InputError, match=message):
        evaluated(walks_of("12", "ab", ["0"], absent=0), "gait3d", partition=text and tmp_path / "p.json")
