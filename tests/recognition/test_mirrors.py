import numpy as np
import pandas as pd
import pytest

from gpu_topsig.gait.cropping import LEFTWARD, UNKNOWN
from gpu_topsig.recognition.scoring import evaluate
from gpu_topsig.topology.cubical.planes import PLANES, mirror_order
from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import collection, labelled, numbered, signatures_of, stored

SIGNATURES = signatures_of(labelled(subject=numbered(6), take=numbered(4, 2))["subject"])


@pytest.mark.parametrize(
    ("directions", "tried"), [((UNKNOWN, LEFTWARD), True), ((LEFTWARD, UNKNOWN), True), ((LEFTWARD, LEFTWARD), False)]
)
def test_the_mirror_image_is_tried_only_where_a_direction_is_unknown(tmp_path, directions, tried):
    counts = np.stack([SIGNATURES[0], SIGNATURES[0][mirror_order(PLANES)], SIGNATURES[1]])
    labels = pd.DataFrame({"n": list("abc")}, index=list("abc"))
    store = stored(tmp_path / "s.zarr", labels, counts, direction=[*directions, LEFTWARD])
    found = store.query("a", k=1).iloc[0]
    assert (found["sequence"], found.get("mirrored", False)) == (("b", True) if tried else ("c", False))
    assert (found["distance"] == 0) == (store.distances().loc["a", "b"] == 0) == tried


def test_people_who_face_either_way_are_recognised_when_the_direction_is_unknown(tmp_path):
    counts = signatures_of(WALKS["subject"])
    faces_away = WALKS["take"].isin(["02", "03"]).to_numpy()
    turned = np.where(faces_away[:, None, None, None], counts[:, mirror_order(PLANES)], counts)
    unknown = stored(tmp_path / "s.zarr", WALKS, turned, direction=UNKNOWN)
    expected = evaluate(collection(WALKS, counts), FIRST_TWO).trials["distance"]
    np.testing.assert_allclose(unknown.evaluate(**FIRST_TWO).trials["distance"], expected, atol=1e-2)
    found = unknown.query("001/03", 1, templates="subject", where=FIRST_TWO["gallery"])
    assert found["distance"][0] == pytest.approx(expected[0], abs=1e-2)
