import pytest

from gpu_topsig.recognition import filters
from gpu_topsig.recognition.scoring import evaluate
from tests.support.evaluating import WALKS
from tests.support.recognition_data import collection, labelled


def test_a_value_that_no_sequence_has_is_pointed_out():
    found = evaluate(collection(WALKS), {"gallery": {"take": [1, "2"]}}, select={"subject": {"except": "5"}})
    assert found.notes == ("Filters name what no sequence has: subject '5', take '2'.",)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["view=090, 000"], ["000", "090"]),
        (["view!=090", "view=18..180"], ["018", "180"]),
        (["view=..18"], ["-30", "000", "018"]),
    ],
)
def test_filters_from_the_shell(texts, expected):
    labels = labelled(subject=["a"], view=["-30", "000", "018", "090", "180", ""])
    assert labels["view"][filters.matching(collection(labels), filters.parse_filter(texts))].tolist() == expected


@pytest.mark.parametrize(
    ("texts", "complaint"), [(["consent=no,"], "a comma too many"), (["take=1..2", "take=4..5"], "a second range")]
)
def test_a_slip_that_would_choose_other_sequences_is_refused(texts, complaint):
    with pytest.raises(ValueError, match=complaint):
        filters.parse_filter(texts)
