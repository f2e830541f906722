"""The volume method on one core: carving against plain NumPy, and barcodes against GUDHI."""

import tracemalloc
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import Finding, best_seconds
from benchmarks.workload import Workload
from gpu_topsig.backend.devices import CPU, choose_device, why_no_gpu
from gpu_topsig.geometry.cameras import Camera
from gpu_topsig.geometry.rig import camera_ring, play, write_recording
from gpu_topsig.geometry.walkers import Walker
from gpu_topsig.topology.cubical.stacks import pack
from gpu_topsig.topology.engines import Engine
from gpu_topsig.volume.filtrations import count_in_windows, filter_solids
from gpu_topsig.volume.footage import Footage
from gpu_topsig.volume.parameters import PAPER_PLANES, VolumeParameters
from gpu_topsig.volume.readers import recordings
from gpu_topsig.volume.readers.cameras import read_footage
from gpu_topsig.volume.subject import carve_subject
from gpu_topsig.volume.voxels import Voxels

ROOM = (75, 75, 60)  # voxels
DEFAULTS = VolumeParameters()


def volume(work: Workload) -> Iterator[Finding]:
    (source,) = recordings.find(str(_recording(work)))
    footage = read_footage(recordings.list_files(source), VolumeParameters())
    subject = carve_subject(footage, DEFAULTS)
    carving = 1e3 * best_seconds(partial(carve_subject, footage, DEFAULTS), 5) / len(footage)
    what = f"carving {source.id}, {len(footage.cameras)} cameras"
    for baseline, milliseconds in _plain_carving(footage, subject).items():
        yield Finding(what, carving, "ms/frame", baseline, milliseconds)
    decoding = (
        1e3 * best_seconds(lambda: read_footage(recordings.list_files(source), VolumeParameters()), 5) / len(footage)
    )
    yield Finding("reading and decoding its masks", decoding, "ms/frame", "carving", carving)
    yield from _barcodes(subject, decoding)
    yield from _growth(footage)
    if not why_no_gpu():
        yield from _on_gpu(footage)


def _recording(work: Workload) -> Path:
    if work.data:
        return work.data / "dancer"
    folder = work.folder / "stroke"
    if not folder.exists():
        rng = np.random.default_rng(0)
        bodies, _ = play(Walker.random(rng), ["forehand"], rng)
        write_recording(folder, camera_ring(8, shape=(601, 801), focal=800), bodies)
    return folder


def project(camera: Camera, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For points (3, point): each one's place in the flattened picture, and whether it is in the picture."""
    across, down, depth = camera.projection[:, :3] @ points + camera.projection[:, 3:]
    column = np.floor(across / depth + 0.5).astype(int)
    row = np.floor(down / depth + 0.5).astype(int)
    seen = (depth > 0) & (column >= 0) & (column < camera.shape[1]) & (row >= 0) & (row < camera.shape[0])
    return np.where(seen, row * camera.shape[1] + column, 0), seen


def carve_plainly(masks: Iterable[np.ndarray], projected: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Whether each point stays, given what `project` says of it for each camera."""
    kept = True
    votes = np.uint8(0)
    cameras = 0
    for mask, (pixels, seen) in zip(masks, projected, strict=True):
        kept = kept & (mask.ravel()[pixels] | ~seen)
        votes = votes + seen
        cameras += 1
    return kept & (votes >= max(2, cameras / 2))


def _plain_carving(footage: Footage, subject: Voxels) -> dict[str, float]:
    """Milliseconds a frame, over a room, and over the smallest grid that holds the subject throughout."""
    low = subject.cells.values.min(axis=0)
    high = subject.cells.values.max(axis=0)
    tight = np.argwhere(np.ones(high - low + 1)) + low
    room = np.argwhere(np.ones(ROOM)) + (low + high - ROOM) // 2
    frames = [_masks(footage, frame) for frame in range(len(footage))]

    def milliseconds(cells: np.ndarray, *, every: int, once: bool) -> float:
        points = np.ascontiguousarray(subject.size * cells.T)
        carved = []

        def projections() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            return (project(camera, points) for camera in footage.cameras)

        def run() -> None:
            if once:
                projected = list(projections())
                carved[:] = [carve_plainly(masks, projected) for masks in frames[::every]]
            else:
                carved[:] = [carve_plainly(masks, projections()) for masks in frames[::every]]

        seconds = best_seconds(run, 2)
        for kept, found in zip(carved, subject.cells[::every], strict=True):
            np.testing.assert_array_equal(np.unique(found, axis=0), cells[kept])
        return 1e3 * seconds / len(carved)

    return {
        "NumPy over 3 x 3 x 2.4 m": milliseconds(room, every=4, once=False),
        "NumPy, told the subject's bounds": milliseconds(tight, every=1, once=False),
        "the same, projecting once for all frames": milliseconds(tight, every=1, once=True),
    }


def _masks(footage: Footage, frame: int) -> list[np.ndarray]:
    masks = [np.zeros(camera.shape, bool) for camera in footage.cameras]
    for mask, runs in zip(masks, footage.runs, strict=True):
        for row, start, stop in runs[frame].tolist():
            mask[row, start:stop] = True
    return masks


def _longer(footage: Footage, times: int) -> Footage:
    """The footage played back and forth, until it is so many times as long."""
    frames = np.pad(np.arange(len(footage)), (0, (times - 1) * len(footage)), "reflect")
    return replace(footage[frames], numbers=np.arange(len(frames)))


def _growth(footage: Footage) -> Iterator[Finding]:
    usual_milliseconds, usual_megabytes = _cost(footage, 0.04)
    grown = {"10 times as long": _cost(_longer(footage, 10), 0.04), "at 2 cm, 8 times the voxels": _cost(footage, 0.02)}
    for what, (milliseconds, megabytes) in grown.items():
        yield Finding(f"carving {what}, time", milliseconds, "ms", "as given", usual_milliseconds)
        yield Finding(f"carving {what}, memory", megabytes, "MB", "as given", usual_megabytes)


def _cost(footage: Footage, voxel: float) -> tuple[float, float]:
    """The milliseconds and the peak megabytes that carving takes."""
    carve = partial(carve_subject, footage, VolumeParameters(voxel=voxel))
    seconds = best_seconds(carve)
    tracemalloc.start()
    carve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return 1e3 * seconds, peak / 1e6


def _barcodes(subject: Voxels, decoding: float) -> Iterator[Finding]:
    stacks = [subject.stack(view) for view in range(0, 180, 30)]
    found: dict[str, np.ndarray] = {}

    def compute(engine: Engine) -> None:
        found[engine] = count_in_windows(filter_solids(pack(stacks, CPU), PAPER_PLANES, engine), DEFAULTS.windows)

    fast = 1e3 * best_seconds(partial(compute, "fast"), 20) / len(stacks)
    gudhi = 1e3 * best_seconds(partial(compute, "gudhi"), 2) / len(stacks)
    np.testing.assert_array_equal(found["fast"], found["gudhi"])
    yield Finding("barcodes and vectors, fast", fast, "ms/stack", "gudhi", gudhi)
    yield Finding("reading a stack's masks", decoding * len(subject), "ms/stack", "barcodes", fast)


def _on_gpu(footage: Footage) -> Iterator[Finding]:
    footage = _longer(footage, 10)
    carve_on_gpu = partial(carve_subject, footage, DEFAULTS, choose_device("gpu"))
    carve_on_cpu = partial(carve_subject, footage, DEFAULTS, CPU)
    np.testing.assert_array_equal(carve_on_gpu().cells.values, carve_on_cpu().cells.values)
    on_gpu = 1e3 * best_seconds(carve_on_gpu) / len(footage)
    on_cpu = 1e3 * best_seconds(carve_on_cpu) / len(footage)
    yield Finding("carving 10 times as long, GPU", on_gpu, "ms/frame", "one core", on_cpu)
