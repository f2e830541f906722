"""The contact sheet, in Python and from the shell."""

import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import gpu_topsig as ts
from gpu_topsig.api.preview import draw_preview, preview
from gpu_topsig.cli import app
from gpu_topsig.errors import InputError
from gpu_topsig.geometry import rig, walkers
from tests.support.footage import dressed, filmed, jumping_jacks, paving, write_video
from tests.support.saved import npy, write

pytestmark = pytest.mark.slow


def panels_of(input, method="gait", frames=3, **settings):
    _, panels = draw_preview(input, None, method, frames, 4, settings)
    return panels


def rows_of(panel):
    return {row.label: row for row in panel.rows}


def test_masks_are_shown_as_they_are_read_and_as_they_are_aligned(walk, tmp_path):
    (panel,) = panels_of(write(tmp_path, {"a.npy": npy(walk)}), start=1, height=64)
    rows = rows_of(panel)
    assert rows["frame"].captions == ["1", "15", "29"]
    assert np.array_equal(rows["frame"].tiles, walk[[1, 15, 29]])
    assert [tile.sum() for tile in rows["mask"].tiles] == walk[[1, 15, 29]].sum(axis=(1, 2)).tolist()
    assert np.array_equal(rows["aligned"].tiles, ts.align(walk[1:], height=64)[[0, 14, 28]])


def test_a_video_is_shown_and_a_refused_one_with_its_frames_and_reason(walk, tmp_path):
    for name, masks in (("jacks", jumping_jacks(20)), ("walk", walk)):
        write_video(tmp_path / f"{name}.mp4", filmed([dressed(paving(mask.shape), mask) for mask in masks]))
    jacks, walking = panels_of(tmp_path)
    assert (jacks.status, list(rows_of(jacks))) == ("skipped", ["frame"])
    assert "stays in one place" in jacks.remark
    assert (walking.status, list(rows_of(walking))) == ("ok", ["frame", "mask", "aligned"])
    assert walking.rows[0].tiles[0].shape == (*walk.shape[1:], 3)


def test_a_store_of_masks_is_shown(walk, tmp_path, client):
    ts.ingest(write(tmp_path / "in", {"a.npy": npy(walk)}), tmp_path / "masks", client=client)
    (stored,), (loose,) = panels_of(tmp_path / "masks"), panels_of(tmp_path / "in")
    assert np.array_equal(rows_of(stored)["aligned"].tiles, rows_of(loose)["aligned"].tiles)


def test_a_clip_is_shown_as_an_upright_skeleton(tmp_path):
    joints = np.zeros((90, 6, 3))
    joints[:, :, 2] = np.arange(6)
    joints[:, 5, 0] = np.sin(np.arange(90) / 4)
    np.save(tmp_path / "a.npy", joints)
    (panel,) = panels_of(tmp_path, "attractor", input_rate=30)
    assert list(rows_of(panel)) == ["skeleton", "series"]
    np.testing.assert_allclose(np.diff(panel.rows[0].tiles[0].points[:, 1]), 1, atol=0.05)


def test_a_recording_is_shown_with_its_cameras_and_its_carved_figure(tmp_path):
    walker = walkers.Walker.random(np.random.default_rng(0))
    rig.write_recording(tmp_path, rig.camera_ring(), [walker.capsules(strides) for strides in (0, 0.05, 0.1)])
    (panel,) = panels_of(tmp_path, "volume", cut="never")
    assert panel.status == "ok"
    assert np.array_equal(rows_of(panel)["carved, from 0°"].tiles, ts.carve(tmp_path).stack())


def test_a_notebook_gets_a_picture(walks):
    assert preview(walks, frames=2, sequences=1)._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"file": "a.zarr"}, r"\.png"),
        ({"frames": 0}, "1 to 24"),
        ({"height": [8, 9]}, "one value"),
        ({"hight": 8}, "height"),
    ],
)
def test_wrong_arguments_are_named(walks, arguments, message):
    with pytest.raises(InputError, match=message):
        preview(walks, **arguments)


def test_the_command_writes_the_sheet_and_says_what_failed(walk, tmp_path):
    write(tmp_path, {"in/$a_$.npy": npy(walk), "in/b.npy": b"broken"})
    arguments = [str(tmp_path / "in"), str(tmp_path / "sheet.png"), "--frames", "2", "--set", "stop=20", "--json"]
    result = CliRunner().invoke(app, ["preview", *arguments])
    good, bad = json.loads(result.stdout)["sequences"]
    assert (result.exit_code, good["status"], bad["status"]) == (1, "ok", "failed")
    assert "frames 20" in good["remark"]
    assert np.ptp(Image.open(tmp_path / "sheet.png")) == 255
