"""A stored row is the transform of the shape where it lies in space, and a store of them does what others do."""

import inspect

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.methods.base import Context
from gpu_topsig.shape.method import Shape, mask_to_columns
from gpu_topsig.shape.parameters import ShapeParameters

SPONGE = np.pad(np.random.default_rng(0).random((6, 7, 8)) < 0.85, [(3, 1), (0, 2), (1, 1)])
OBLIQUE = Rotation.from_rotvec([0.3, -0.5, 0.9]).as_matrix() @ [[2, 0.3, 0], [0, -1, 0], [0, 0, 0.7]]


@pytest.mark.parametrize("voxels", ["points", "cubes"])
@pytest.mark.parametrize("normalise", [True, False])
@pytest.mark.parametrize(("mask", "steps"), [(SPONGE, OBLIQUE), (SPONGE[5], np.diag([0.5, 2]))])
def test_a_row_is_gudhis_transform_of_the_voxels_in_space(mask, steps, normalise, voxels):
    parameters = ShapeParameters(directions=5, levels=12, normalise=normalise, voxels=voxels)
    origin = np.array([5.0, -40, 9])[: mask.ndim]
    row = mask_to_columns(mask, steps, parameters, Context(), origin)

    points = np.argwhere(mask) @ steps.T + origin
    centre = points.mean(axis=0) if normalise else 0
    radius = np.sqrt(points.var(axis=0).sum()) if normalise else 1
    levels = np.linspace(-row["reach"][0], row["reach"][0], 12)
    (found,) = Shape().diagrams(row, parameters)
    for number, direction in enumerate(ts.even_directions(5, mask.ndim)):
        along_axes, shift = [direction @ steps / radius], (origin - centre) @ direction / radius
        (expected,) = ts.pht(mask, along_axes, voxels=voxels, engine="gudhi")
        for ours, theirs in zip(found[str(number)], expected, strict=True):
            np.testing.assert_allclose(ours, theirs + shift, rtol=1e-6, atol=1e-6)
        (curve,) = ts.ect(mask, along_axes, levels - shift, voxels=voxels, engine="gudhi")
        np.testing.assert_array_equal(row["euler"][0, number], curve)
        half_a_voxel = abs(direction @ steps).sum() / 2 if voxels == "cubes" else 0
        assert row["top"][0, number] == pytest.approx((((points - centre) @ direction).max() + half_a_voxel) / radius)
    assert row["facts"].tolist() == [[mask.ndim, mask.sum()]]


def test_moving_or_scaling_a_shape_changes_nothing():
    parameters = ShapeParameters(directions=8)
    first = mask_to_columns(SPONGE[5], [1, 1], parameters, Context())
    second = mask_to_columns(np.pad(SPONGE[5], (17, 2)), [0.3, 0.3], parameters, Context())
    np.testing.assert_array_equal(first["bars"].values, second["bars"].values)
    np.testing.assert_array_equal(first["euler"], second["euler"])


def test_one_voxel_cannot_be_scaled():
    with pytest.raises(EmptySequenceError, match="single voxel"):
        mask_to_columns(np.ones((1, 1), bool), [1, 1], ShapeParameters(), Context())


@pytest.mark.parametrize(
    "settings",
    [{"grey_threshold": "nan"}, {"grey_threshold": 1, "label_value": 1}, {"spacing": 2}, {"spacing": (1, 0)}],
)
def test_impossible_parameters_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        ShapeParameters.of(settings)


def test_no_parameter_is_mistaken_for_a_keyword_of_a_stores_call():
    calls = inspect.getmembers(ts.SignatureStore, inspect.isfunction)
    keywords = {keyword for _, call in [*calls, ("run", ts.run)] for keyword in inspect.signature(call).parameters}
    assert "threshold" in keywords
    assert keywords.isdisjoint(ShapeParameters.names())


def test_a_store_resumes_verifies_and_finds_a_scan_by_its_array(tmp_path, client):
    (tmp_path / "scans").mkdir()
    np.save(tmp_path / "scans/box-1.npy", np.ones((4, 5, 9), bool))
    np.save(tmp_path / "scans/grey-1.npy", SPONGE.cumsum(axis=0))
    image = nibabel.Nifti1Image(SPONGE.astype(np.uint8), np.eye(4))
    image.as_reoriented([[2, -1], [0, 1], [1, -1]]).to_filename(tmp_path / "scans/sponge-1.nii.gz")
    places = tmp_path / "scans", tmp_path / "scans.zarr"
    options = {"method": "shape", "pattern": "{class}-{number}", "client": client, "device": "cpu", "progress": False}
    summary = ts.run(*places, **options)
    assert (summary.ok, summary.failed) == (2, 1)
    assert ts.run(*places, **options).computed == 1  # only the failure is tried again

    store = ts.open_store(places[1])
    assert store.verify(sample=2).passed
    assert store.table().loc["sponge-1", ["class", "axes", "voxel_count"]].tolist() == ["sponge", 3, SPONGE.sum()]
    nearest = store.query(SPONGE, k=1).iloc[0]
    assert (nearest["class"], nearest["distance"]) == ("sponge", pytest.approx(0, abs=0.01))


@pytest.mark.slow
@pytest.mark.gpu
def test_a_sweep_on_a_gpu_agrees_with_gudhi(tmp_path):
    np.save(tmp_path / "volume.npy", SPONGE)
    np.save(tmp_path / "picture.npy", SPONGE[5])
    summary = ts.run(tmp_path, tmp_path / "s.zarr", method="shape", directions=8, device="gpu", progress=False)
    assert summary.ok == 2
    assert "CPU" not in summary.devices
    assert ts.open_store(tmp_path / "s.zarr").verify(sample=2).passed
