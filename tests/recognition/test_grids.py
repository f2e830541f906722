import json

from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import signatures_of, stored


def test_a_grid_is_picked_on_people_that_it_does_not_report(tmp_path):
    """Each configuration is good for half of the people, and the pick goes by the half that is not reported."""
    odd = (WALKS["subject"].astype(int) % 2 == 1).to_numpy()
    arrays = [signatures_of(WALKS["subject"], windows=windows) for windows in (12, 4)]
    arrays[0][odd] = 1
    arrays[1][~odd] = 1
    found = stored(tmp_path / "s.zarr", WALKS, *arrays).evaluate(**FIRST_TWO)
    assert (found.configuration, found.rank(1)) == ("windows=12", 0)
    assert set(found.trials["person"]) == set(WALKS["subject"][odd])
    assert found.grid()["rank_1"].unstack("windows").to_dict("list") == {4: [50], 12: [50]}
    json.dumps(found.to_dict(), allow_nan=False)
