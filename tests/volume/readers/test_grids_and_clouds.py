"""Figures that are already voxels or points."""

import numpy as np
import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.volume.arrays import carve
from gpu_topsig.volume.readers import recordings
from tests.support.rigs import assert_same, grids_of


def test_ready_voxels_give_the_same_stack(tmp_path, figure):
    grids = grids_of(figure)
    np.save(tmp_path / "take1.npy", grids)
    np.savez_compressed(tmp_path / "take2.npz", 255 * grids.transpose(0, 2, 3, 1).astype(np.uint8))  # y up
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(grids, 8):
        np.save(tmp_path / "frames" / f"{number}.npy", frame.astype(np.float32))
    assert sorted(source.id for source in recordings.find(str(tmp_path))) == ["frames", "take1", "take2"]
    for name in ("take1.npy", "take2.npz", "frames"):
        np.testing.assert_array_equal(carve(tmp_path / name).stack(), figure.stack())


def test_a_figure_on_its_head_needs_its_up_axis_stated(tmp_path, figure):
    np.save(tmp_path / "take.npy", grids_of(figure)[:, :, ::-1, ::-1])
    with pytest.raises(InputError, match="Set up=-z"):
        carve(tmp_path)
    np.testing.assert_array_equal(carve(tmp_path, up="-z").stack(), figure.stack())


def ply(points, binary):
    kind = "binary_little_endian" if binary else "ascii"
    header = f"ply\nformat {kind} 1.0\nelement vertex {len(points)}\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz") + "end_header\n"
    lines = "".join(f"{x} {y} {z}\n" for x, y, z in points).encode()
    return header.encode() + (points.astype("<f4").tobytes() if binary else lines)


WRITERS = {
    "a.ply": lambda points: ply(points, False),
    "b.ply": lambda points: ply(points, True),
    "a.xyz": lambda points: "".join(f"{x} {y} {z} 255 0 0\r\n" for x, y, z in points).encode(),
    "b.xyz": lambda points: "".join(["\ufeff//X,Y,Z\n", *(f"{x}, {y}, {z}\n" for x, y, z in points)]).encode(),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_point_clouds_give_the_same_voxels(tmp_path, figure, kind):
    if kind.endswith("ply"):
        pytest.importorskip("trimesh")
    rng = np.random.default_rng(0)
    for frame in range(len(figure)):
        points = np.tile(figure.points(frame), (2, 1))
        millimetres = 1000 * (points + rng.uniform(-0.019, 0.019, points.shape))
        (tmp_path / f"{frame}{kind}").write_bytes(WRITERS[kind](millimetres))
    assert_same(carve(tmp_path), figure)
    (tmp_path / f"3{kind}").write_bytes(WRITERS[kind](millimetres)[:-30].rpartition(b" ")[0])
    with pytest.raises(InputError, match=f"3{kind}"):
        carve(tmp_path)


def test_padded_points_are_one_array(tmp_path, figure):
    points = np.full((len(figure), figure.cells.lengths.max(), 3), np.nan)
    for frame, row in enumerate(points):
        row[: len(figure.cells[frame])] = figure.points(frame) + 0.001
    np.save(tmp_path / "points.npy", points)
    assert_same(carve(tmp_path / "points.npy"), figure)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((4, 5)), r"shape \(4, 5\)"),
        (np.array([{}], object), "object"),
        (np.zeros((3, 4, 4, 4)), "All 3 frames are empty"),
        (np.ones((3, 4, 4, 4)), "Set up"),
    ],
)
def test_unusable_arrays_get_their_cause(tmp_path, array, message):
    np.save(tmp_path / "take.npy", array)
    with pytest.raises(InputError, match=message):
        carve(tmp_path)
