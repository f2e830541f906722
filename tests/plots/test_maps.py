from io import StringIO
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from tests.support.pictures import AWKWARD_LABELS


def points_of(names, each=3):
    rng = np.random.default_rng(0)
    x, y = (rng.uniform(0, 100, (len(names), 2)).repeat(each, axis=0) + rng.normal(size=(len(names) * each, 2))).T
    return pd.DataFrame({"x": x, "y": y, "subject": np.repeat(names, each), "take": np.resize(["a", "b"], len(x))})


def drawn(*arguments, **keywords):
    return ts.plots.map(*arguments, ax=Figure((7.5, 6), layout="constrained").add_subplot(), **keywords)[1]


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_each_point_has_the_colour_that_the_legend_gives_its_value():
    points = points_of(["s10", "s2", ""])
    ax = drawn(points)
    assert legend_of(ax) == ["subject", "s2", "s10", "none"]
    keys = [to_hex(key.get_color()) for key in ax.get_legend().legend_handles[1:]]
    [dots] = ax.collections
    inks = dict(zip(dots.get_offsets()[:, 0], map(to_hex, dots.get_facecolors()), strict=True))
    assert len(set(keys)) == 3
    assert [inks[x] for x in points["x"]] == np.repeat([keys[1], keys[0], keys[2]], 3).tolist()


def test_many_values_are_named_in_place_and_no_names_overlap():
    ax = drawn(points_of([f"{number:03}" for number in range(124)]), shape="take")
    assert legend_of(ax) == ["take", "a", "b"]
    assert len(ax.texts) > 115
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent().padded(-1.5) for text in ax.texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_a_value_that_is_scattered_is_not_named():
    scattered = pd.DataFrame({"x": np.linspace(0, 100, 8), "y": 50, "subject": "everywhere"})
    names = list("abcdefghijklm")
    assert sorted(text.get_text() for text in drawn(pd.concat([points_of(names), scattered])).texts) == names


def test_numbers_get_a_colour_bar():
    ax = drawn(points_of(["a", "b"]).assign(frames=[10, 20, np.nan, 40, 50, 60]), "frames")
    ax.figure.draw_without_rendering()
    bar = ax.child_axes[0]
    assert (bar.get_ylabel(), bar.get_ylim(), ax.get_legend()) == ("frames", (10, 60), None)


@pytest.mark.parametrize("others", [0, 12])
def test_users_text_stays_text(others):
    names = [*AWKWARD_LABELS, r"$\oops$", "_hidden"]
    ax = drawn(points_of([*names, *map(str, range(others))]).rename(columns={"subject": r"$\who$"}), r"$\who$")
    ax.figure.savefig(StringIO(), format="svg")
    texts = ax.texts if others else ax.get_legend().get_texts()
    assert {r"$\oops$", "_hidden"} <= {text.get_text() for text in texts}
    assert not any(text.get_parse_math() for text in texts)


def test_one_call_from_a_store(demo_folder):
    ax = drawn(ts.open_store(demo_folder / "walks.zarr"), "take", shape="take", where={"take": ["01", "02"]})
    assert legend_of(ax) == ["take", "01", "02"]
    assert [len(dots.get_offsets()) for dots in ax.collections] == [4, 4]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"by": "subjet"}, "Did you mean 'subject'"),
        ({"shape": "subject"}, "up to 6 values apart, and subject has 7"),
        ({"seed": 1}, "laid out already"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(InputError, match=message):
        drawn(points_of(list("abcdefg")), **keywords)
