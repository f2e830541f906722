"""An evaluation's heat maps."""

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from gpu_topsig import plots
from gpu_topsig.errors import InputError
from tests.plots.evaluations import evaluated
from tests.support.pictures import AWKWARD_LABELS, drawn_texts, new_axes

pytestmark = pytest.mark.filterwarnings("error")


def test_confusion_is_scikit_learns_with_the_truth_in_rows():
    evaluation = evaluated(AWKWARD_LABELS)
    _, ax = plots.confusion(evaluation, ax=new_axes())
    expected = confusion_matrix(evaluation.trials["truth"], evaluation.trials["predicted"], normalize="true")
    np.testing.assert_allclose(ax.collections[0].get_array(), 100 * expected)
    assert [label.get_text() for label in ax.get_yticklabels()] == sorted(AWKWARD_LABELS)
    assert set(AWKWARD_LABELS) <= drawn_texts(ax)


def test_of_many_classes_the_most_confused_are_shown():
    evaluation = evaluated([f"{number:03}" for number in range(60)])
    _, ax = plots.confusion(evaluation, classes=20, ax=new_axes())
    cells = ax.collections[0].get_array()
    shown = [label.get_text() for label in ax.get_yticklabels()]
    mistakes = evaluation.trials.query("truth != predicted").groupby(["truth", "predicted"]).size()
    assert cells.shape == (20, 21)
    np.testing.assert_allclose(cells.sum(axis=1), 100)
    assert set(mistakes.idxmax()) <= set(shown)
    assert "20 of 60" in ax.get_title()


def test_views_leave_the_diagonal_empty(across_views, evaluation):
    cells = plots.views(across_views, ax=new_axes())[1].collections[0].get_array()
    np.testing.assert_array_equal(cells.mask, np.eye(3))
    assert cells.mean() == pytest.approx(across_views.rank())
    with pytest.raises(InputError, match="does not cross views"):
        plots.views(evaluation)
