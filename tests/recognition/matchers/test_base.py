"""Matchers that users write, and the shared matchers on a method from outside."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Method, Variable
from gpu_topsig.methods.parameters import Parameters, parameter
from gpu_topsig.methods.registry import method_named
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.matchers import choose_matcher
from gpu_topsig.recognition.matchers.base import DistanceMatcher
from gpu_topsig.recognition.matchers.vectors import Angle, Learned
from gpu_topsig.recognition.scoring import evaluate
from gpu_topsig.recognition.search.index import Index, distance_table
from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import signatures_of


class Manhattan(DistanceMatcher):
    name = "manhattan"

    def distances(self, first, second):
        differences = np.abs(first["tally"][:, None] - second["tally"])
        return differences.reshape(*differences.shape[:2], -1).sum(axis=2)


class Fussy(Manhattan):
    """Sets in its constructor what the base classes have as properties."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.parts = ["whole"]
        self.exact_ranks = 1


@dataclass(frozen=True)
class TallyParameters(Parameters):
    bands: int = parameter(3, "How many vectors a sequence has. With 0, it has one, and no such dimension.")


class Tally(Method):
    """Its one array is shared, and its dimensions have no coordinates."""

    name = "tally"
    version = 1
    parameters = TallyParameters
    compared = ("tally",)
    reading_parameters = ()

    def shared_variables(self, parameters):
        sizes = {"band": parameters.bands, "bin": 8} if parameters.bands else {"bin": 8}
        return {"tally": Variable(np.int32, "Counts.", sizes)}

    def load(self, files, parameters):
        raise NotImplementedError

    def compute(self, loaded, configurations, context):
        raise NotImplementedError

    def matchers(self):
        return Manhattan, Angle, Learned


def tallies(bands=3):
    counts = signatures_of(WALKS["subject"], noise=0.3)[:, :, 0]
    counts = counts[:, :bands] if bands else counts[:, 0]
    return Collection.from_arrays({"tally": counts}, WALKS, Tally, bands=bands)


def matcher_for(collection, choice=None):
    return choose_matcher(choice, collection.method, collection.parameters, device="cpu")


def test_a_name_and_distances_are_enough():
    collection = tallies()
    matcher = matcher_for(collection)
    found = Index(collection, matcher).query("002/01", k=3)
    assert found["subject"].tolist() == ["002"] * 3
    matrix = distance_table(collection, matcher, None, None)
    assert found["distance"].tolist() == matrix.loc["002/01", found["sequence"]].tolist()
    assert evaluate(collection, FIRST_TWO).rank(1) == 100


def test_a_subclass_may_assign_its_parts_and_exact_ranks():
    collection = tallies()
    assert "share_whole" in Index(collection, matcher_for(collection, Fussy)).query("002/01")
    assert evaluate(collection, FIRST_TWO, matcher=Fussy).exact_ranks == 1


@pytest.mark.parametrize(("bands", "shares"), [(3, ["share_0", "share_1", "share_2"]), (0, ["share_tally"])])
def test_counts_are_shared_among_the_first_dimension_whatever_its_name(bands, shares):
    collection = tallies(bands)
    found = Index(collection, matcher_for(collection, "angle")).query("002/01", k=3)
    assert list(found.filter(like="share_")) == shares
    assert found["subject"].tolist() == ["002"] * 3


def test_a_saved_matcher_is_read_with_the_stores_own_method(tmp_path):
    collection = tallies()
    fitted = collection.fit(target="subject", where={"subject": {"from": 3}})
    fitted.save(tmp_path / "matcher.npz")
    loaded = matcher_for(collection, tmp_path / "matcher.npz")
    assert loaded.method is collection.method
    pd.testing.assert_frame_equal(Index(collection, loaded).query("001/01"), Index(collection, fitted).query("001/01"))

    gait = method_named("gait")
    for choice in (fitted, tmp_path / "matcher.npz"):
        with pytest.raises(InputError, match="is for tally, and the store holds gait"):
            choose_matcher(choice, gait, gait.parameters())
