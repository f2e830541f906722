"""An evaluation's curves."""

import numpy as np
import pytest

from gpu_topsig import plots
from tests.support.pictures import drawn_texts, new_axes

pytestmark = pytest.mark.filterwarnings("error")


def test_cmc_has_a_curve_for_each_group(evaluation):
    _, ax = plots.cmc(evaluation, ranks=3, ax=new_axes())
    for line, (condition, trials) in zip(ax.lines, evaluation.trials.groupby("condition"), strict=True):
        rates = [100 * (trials["rank"] <= k).mean() for k in (1, 2, 3)]
        assert line.get_xydata() == pytest.approx(np.column_stack([(1, 2, 3), rates]))
        assert f"{condition}: {rates[0]:.1f}%" in drawn_texts(ax)
        assert ax.get_ylim()[0] < rates[0] < 100


def test_several_evaluations_get_a_curve_each_of_the_chosen_trials(evaluation):
    _, ax = plots.cmc({"one": evaluation, "two": evaluation}, condition="fn", ax=new_axes())
    assert [line.get_ydata()[0] for line in ax.lines] == pytest.approx([evaluation.rank(condition="fn")] * 2)


def test_roc_marks_the_equal_error_rate_and_keeps_zero_in_sight(evaluation):
    _, ax = plots.roc(evaluation, condition="fn", ax=new_axes())
    curve, dot = ax.lines
    rate = evaluation.eer(condition="fn")
    assert dot.get_xydata()[0] == pytest.approx([rate, 100 - rate])
    assert curve.get_xydata()[[0, -1]].tolist() == [[ax.get_xlim()[0], 0], [100, 100]]
    assert ax.get_xlim()[0] < evaluation.roc(condition="fn").query("false_accept > 0")["false_accept"].min()


def test_threshold_curves_are_the_papers(evaluation):
    genuine = evaluation.trials["distance"].to_numpy()
    hardest = np.sort(evaluation.impostors["distance"])[: len(genuine)]
    for line, values in zip(plots.thresholds(evaluation, ax=new_axes())[1].lines, (genuine, hardest), strict=True):
        assert line.get_ydata() == pytest.approx([100 * (values <= limit).mean() for limit in line.get_xdata()])


@pytest.mark.parametrize("ranks", [1, 2, 20])
def test_cmc_can_be_read_in_grey_and_marks_rank_1(evaluation, ranks):
    _, ax = plots.cmc(dict.fromkeys("abcd", evaluation), ranks=ranks, ax=new_axes())
    assert len({line.get_marker() for line in ax.lines}) == 4
    assert ax.get_xticks()[0] == 1
    assert set(ax.get_xticks()) <= set(ax.lines[0].get_xdata())
