"""The cells that an explanation colours are those that the matcher weighs."""

import numpy as np
import pandas as pd
import pytest

import gpu_topsig as ts
from gpu_topsig.gait.cropping import UNKNOWN
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.explain.explanation import explain_query
from gpu_topsig.recognition.matchers import matcher_for

BAG = np.s_[21:24, 22:25]
AROUND_BAG = np.s_[19:26, 18:30]  # which the blur reaches


@pytest.fixture(scope="module")
def counts(demo_folder):
    return ts.open_store(demo_folder / "walks.zarr").dataset()["located"].values


def with_bag(counts):
    carrying = counts.copy()
    carrying[(np.s_[:], *BAG)] += 3
    return carrying


def collected(counts, subjects=None):
    labels = pd.DataFrame({"subject": np.arange(len(counts)) if subjects is None else subjects})
    return Collection.from_arrays({"located": counts}, labels)


def compared(pair, matcher="located"):
    chosen = matcher_for(pair, matcher, device="cpu")
    return explain_query(pair, chosen, "0", "1", where=None, templates=None, target=None).matches[0]


def test_a_bag_is_where_two_walks_differ(counts):
    match = compared(collected(np.concatenate([with_bag(counts[:1]), counts[:1]])))
    assert match.differences.shares[AROUND_BAG].sum() > 0.85 * match.distance


def test_each_bands_cells_add_up_to_its_share(counts):
    match = compared(collected(counts[[0, 5]]))
    *bands, pose = match.shares
    by_band = np.array([match.differences.shares[rows].sum() for rows in match.differences.part_rows.values()])
    assert (by_band >= np.array(bands) - 0.02).all()
    assert by_band.sum() == pytest.approx(sum(bands) + pose)
    totals = counts[5].reshape(*counts.shape[1:3], -1).sum(axis=2)
    np.testing.assert_allclose(match.differences.entry, totals / totals.sum())


def test_a_matcher_that_has_learned_about_bags_discounts_one(counts):
    subjects = np.arange(4, 16) // 4
    plain = collected(counts[4:], subjects)
    mixed = collected(np.concatenate([counts[4:], with_bag(counts[4:])]), np.tile(subjects, 2))
    pair = collected(np.concatenate([with_bag(counts[:1]), counts[1:2]]))
    matchers = [training.fit("learned", target="subject") for training in (plain, mixed)]
    naive, wise = (compared(pair, matcher).differences.shares[BAG].sum() for matcher in matchers)
    assert wise < 0.7 * naive


@pytest.mark.parametrize("name", ["located", "learned"])
def test_someone_who_faces_the_other_way_is_drawn_as_the_probe_faces(walk, counts, name):
    facing = [ts.located_signatures([frames], mirror="never")[0] for frames in (walk, walk[:, :, ::-1])]
    pair = collected(np.stack([facing[0], with_bag(facing[1][None])[0]]))
    pair.table["direction"] = UNKNOWN
    training = collected(counts, np.arange(16) // 4)
    matcher = training.fit(name, target="subject") if name == "learned" else name
    found = compared(pair, matcher).differences
    totals = facing[0].reshape(*found.probe.shape, -1).sum(axis=2)
    np.testing.assert_allclose(found.probe, totals / totals.sum())
    assert found.entry[:, ::-1][BAG].sum() > 2 * found.entry[BAG].sum()
    assert found.shares[:, ::-1][BAG].sum() > 2 * found.shares[BAG].sum()
