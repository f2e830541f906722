import json

import numpy as np

from gpu_topsig.recognition.evaluate.protocols import load_protocol
from gpu_topsig.recognition.scoring import NOT_SHARED, evaluate_grid
from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import collection, labelled, numbered, signatures_of, stored


def test_a_grid_is_picked_on_people_that_it_does_not_report(tmp_path):
    """Each configuration is good for half of the people, and the pick goes by the half that is not reported."""
    odd = (WALKS["subject"].astype(int) % 2 == 1).to_numpy()
    arrays = [signatures_of(WALKS["subject"], windows=windows) for windows in (12, 4)]
    arrays[0][odd] = 1
    arrays[1][~odd] = 1
    found = stored(tmp_path / "s.zarr", WALKS, *arrays).evaluate(matcher="angle", **FIRST_TWO)
    assert (found.configuration, found.rank(1)) == ("windows=12", 0)
    assert set(found.trials["person"]) == set(WALKS["subject"][odd])
    assert found.grid()["rank_1"].unstack("windows").to_dict("list") == {4: [50], 12: [50]}
    json.dumps(found.to_dict(), allow_nan=False)


PEOPLE = labelled(subject=numbered(28), take=numbered(4, 2))


def configuration(windows, noise, has_result=True):
    made = collection(PEOPLE, windows=windows, noise=noise)
    made.table["status"] = np.where(has_result, "ok", "pending")
    return made


def compare(*collections, **protocol):
    return evaluate_grid(collections, load_protocol(FIRST_TWO | protocol), [], matcher="angle")


def test_a_pilot_neither_wins_nor_changes_the_others_results():
    pilot = configuration(2, noise=0.5, has_result=PEOPLE["subject"] <= "004")
    full = [configuration(4, noise=14), configuration(8, noise=14)]
    for others in (full, full[:1]):
        found, without = compare(pilot, *others), compare(*others)
        assert found.trials.equals(without.trials)
        assert found.grid().equals(without.grid())
        assert found.notes[:-1] == without.notes
        assert found.notes[-1].startswith("windows=2 is not compared, since it has only 16 of the 112 inputs in use.")
    assert found.trials["person"].nunique() == 28


def test_a_pilot_is_compared_where_only_its_people_are_selected():
    pilot = configuration(2, noise=0.5, has_result=PEOPLE["subject"] <= "004")
    found = compare(pilot, configuration(4, noise=14), select={"subject": {"to": "004"}})
    assert list(found.configurations) == ["windows=2", "windows=4"]


def test_a_configuration_gains_nothing_by_failing_on_some_sequences():
    failed = ["001/03", "002/01", "003/03", "003/04"]
    found = compare(configuration(4, noise=2, has_result=~PEOPLE.index.isin(failed)), configuration(8, noise=2))
    first, second = found.configurations.values()
    assert first.trials["sequence"].tolist() == second.trials["sequence"].tolist()
    assert len(first.trials) == 53
    assert first.left_out == second.left_out == {NOT_SHARED: failed}
    assert found.trials["person"].nunique() == 14
    assert "did best on 13 people alone. Its rates are for the other 14;" in found.notes[-1]


def test_small_gaps_do_not_add_up_to_a_large_one():
    subjects = PEOPLE["subject"].astype(int)
    gappy = [configuration(4 + gap, noise=2, has_result=subjects // 2 != gap) for gap in range(1, 6)]
    found = compare(configuration(4, noise=2), *gappy)
    assert found.grid()["probes"].tolist() == [52, 52]
    assert sum("only 96 of the 104 inputs" in note for note in found.notes) == 4
