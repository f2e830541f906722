import numpy as np
import pytest
from scipy.ndimage import affine_transform
from scipy.spatial.transform import Rotation
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import gpu_topsig as ts
from gpu_topsig.columns import join
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Context
from gpu_topsig.shape import matchers
from gpu_topsig.shape.matchers import Euler, Persistence, PoseOptions
from gpu_topsig.shape.method import Shape, mask_to_columns
from gpu_topsig.shape.parameters import ShapeParameters

BOTH = pytest.mark.parametrize("kind", [Persistence, Euler])


def branches(seed, axes=2, turn=None, side=48):
    """A tree of six thick sticks, drawn after it is turned."""
    rng = np.random.default_rng(seed)
    ends = rng.uniform(-0.5, 0.5, (7, axes)) @ (np.eye(axes) if turn is None else turn)
    points = np.stack(np.meshgrid(*[np.linspace(-1, 1, side)] * axes, indexing="ij"), axis=-1)
    mask = np.zeros([side] * axes, bool)
    for index in range(1, len(ends)):
        offsets, stick = points - ends[index], ends[rng.integers(index)] - ends[index]
        along = (offsets @ stick / (stick @ stick)).clip(0, 1)
        mask |= np.linalg.norm(offsets - along[..., None] * stick, axis=-1) < 0.11
    return mask


def prepared(masks, kind=Persistence, pose="any", **settings):
    parameters = ShapeParameters(**{"directions": 16, "voxels": "cubes"} | settings)
    matcher = kind(Shape(), parameters, PoseOptions(pose))
    return matcher, matcher.prepare(join([mask_to_columns(mask, None, parameters, Context()) for mask in masks]))


def distances(masks, *choices, **settings):
    matcher, rows = prepared(masks, *choices, **settings)
    return matcher.distances(rows, rows)


@BOTH
def test_a_turned_or_mirrored_picture_is_the_same_unless_its_pose_is_fixed(kind):
    mask = branches(0)
    masks = [mask, np.rot90(mask), mask.T, mask[::-1], branches(1)]
    found = distances(masks, kind)
    assert found[0, :4].tolist() == [0, 0, 0, 0]
    assert found[0, 4] > 0.002
    assert distances(masks, kind, "fixed")[0, 1:].min() > 0.002


@pytest.mark.parametrize("directions", [1, 5, 31])
def test_the_search_equals_trying_each_order_of_the_directions(directions, monkeypatch):
    monkeypatch.setattr(matchers, "COSINES_AT_ONCE", 8 * directions)  # several tiles
    masks = [branches(seed) for seed in range(3)]
    features = prepared(masks, Persistence, "fixed", directions=directions)[1]["features"]
    orders = [np.roll(np.arange(directions)[::way], turn) for way in (1, -1) for turn in range(directions)]
    cosines = [np.einsum("adf,bdf->ab", features, features[:, order]) for order in orders]
    assert distances(masks, directions=directions) == pytest.approx(1 - np.max(cosines, axis=0), abs=2e-5)


def test_turned_and_mirrored_solids_find_their_originals():
    turns = Rotation.random(3, np.random.default_rng(0)).as_matrix() * np.array([1, -1, -1])[:, None, None]
    masks = [branches(seed, 3, turn, side=32) for seed in range(3) for turn in (None, turns[seed])]
    found = distances(masks, directions=128)
    same = np.kron(np.eye(3), np.ones((2, 2))) > 0
    assert 2 * found[same].max() < found[~same].min()
    assert found == pytest.approx(found.T, abs=1e-5)
    assert not found.diagonal().any()


def test_the_steps_on_a_turned_solid_count_for_less_than_its_proportions():
    box = np.pad(np.ones((12, 18, 26)), [(14, 14), (11, 11), (7, 7)])
    turn = Rotation.from_rotvec([0.3, 0.5, 0.7]).as_matrix()
    turned = affine_transform(box, turn, 19.5 - turn @ np.full(3, 19.5), order=1) > 0.5
    [_, to_turned, to_longer], *_ = distances([box > 0, turned, np.ones((12, 18, 34), bool)], directions=128)
    assert to_turned < to_longer


def test_a_pinhole_counts_for_far_less_than_a_hole():
    radii = np.hypot(*np.mgrid[-60:61, -60:61])
    disc = radii < 60
    [_, to_pricked, to_ring], *_ = distances([disc, disc & (radii > 0), disc & (radii > 30)])
    assert 0 < 10 * to_pricked < to_ring


@BOTH
def test_size_counts_without_normalising_and_place_too_in_a_fixed_pose(kind):
    mask = branches(0)
    masks = [np.pad(mask, (0, 48)), np.pad(mask, (48, 0)), np.kron(mask, np.ones((2, 2), bool))]
    assert distances(masks, kind).max() < 0.002
    [_, to_moved, to_doubled], *_ = distances(masks, kind, normalise=False, levels=512)
    assert [to_moved, to_doubled] == pytest.approx([0, np.log(2) ** 2], abs=0.01)
    assert distances(masks, kind, "fixed", normalise=False)[0, 1] > 1


def test_a_store_answers_in_any_pose_and_keeps_pictures_from_volumes(tmp_path):
    (tmp_path / "shapes").mkdir()
    masks = {f"{seed}-{turns}": np.rot90(branches(seed), turns) for seed in range(3) for turns in range(2)}
    for name, mask in (masks | {"9-0": branches(0, 3, side=16)}).items():
        np.save(tmp_path / "shapes" / f"{name}.npy", mask)
    settings = {"method": "shape", "directions": 16, "pattern": "{subject}-{take}", "progress": False}
    ts.run(tmp_path / "shapes", tmp_path / "shapes.zarr", **settings)
    store = ts.open_store(tmp_path / "shapes.zarr")
    for matcher in ("persistence", "euler"):
        found = store.query("1-0", k=1, where={"axes": 2}, matcher=matcher)
        assert found[["sequence", "distance"]].to_numpy().tolist() == [["1-1", 0]]
    assert store.query("1-0", k=1, where={"axes": 2}, options={"pose": "fixed"})["distance"][0] > 0
    for where in (None, {"axes": 3}):
        with pytest.raises(InputError, match="Pictures and volumes"):
            store.query("1-0", where=where)


@pytest.mark.parametrize(("matcher", "angle"), [("persistence", 2), ("euler", np.pi / 2)])
def test_a_pipeline_names_turned_shapes(matcher, angle):
    turn = Rotation.from_rotvec([0, 0, angle]).as_matrix()[:2, :2] * [1, -1]
    pipeline = make_pipeline(
        ts.ShapeTransformer(matcher=matcher, directions=32, voxels="cubes"), KNeighborsClassifier(1)
    )
    pipeline.fit([branches(seed, side=96) for seed in range(4)], range(4))
    assert pipeline.predict([branches(seed, 2, turn, side=96) for seed in range(4)]).tolist() == [0, 1, 2, 3]


def test_the_transformer_honours_spacing_and_a_fixed_pose():
    mask = branches(0)
    transformer = ts.ShapeTransformer(directions=8, pose="fixed", voxels="cubes")
    [stretched, turned] = transformer.transform([mask.repeat(2, axis=0), mask.repeat(2, axis=0).T])
    [spaced] = transformer.set_params(spacing=(2, 1)).transform([mask])
    assert spaced @ stretched > 0.99 > spaced @ turned


@pytest.mark.parametrize(
    ("settings", "masks", "message"),
    [
        ({"pose": "free"}, [np.eye(3)], "pose"),
        ({"matcher": "angle"}, [np.eye(3)], "persistence"),
        ({}, np.eye(3), "list of masks"),
        ({}, [np.eye(3), np.zeros((3, 3))], "Mask 1 is empty"),
        ({}, [np.eye(3), np.ones((3, 3, 3))], "Mask 1 has 3 axes"),
    ],
)
def test_the_transformer_says_what_is_wrong(settings, masks, message):
    with pytest.raises(InputError, match=message):
        ts.ShapeTransformer(**settings).fit_transform(masks)
