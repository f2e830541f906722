import pytest

from tests.support.evaluating import ACTIONS, FIRST_TWO, WALKS, casia_b, spied


@pytest.mark.parametrize(
    ("labels", "protocol"),
    [
        (WALKS, FIRST_TWO),
        (ACTIONS, "leave-one-group-out"),
        (casia_b(["073", "074", "075", "076"], ["000", "090"]), "casia-b-cross-view"),
    ],
)
def test_nothing_is_fitted_on_the_person_who_is_probed(labels, protocol):
    log = spied(labels, protocol)
    assert log
    for learned, _, probes in log:
        assert len(learned)
        assert not set(learned["subject"]) & set(probes["subject"])


def test_a_filter_for_training_never_takes_a_probe():
    [(learned, _, probes)] = spied(WALKS, FIRST_TWO | {"probe": {"take": "04"}, "train": {"take": {"from": 3}}})
    assert (set(learned["take"]), set(probes["take"])) == ({"03"}, {"04"})
