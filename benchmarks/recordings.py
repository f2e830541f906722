"""The peak memory of reading a recording, at two lengths."""

import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from benchmarks.measure import Finding
from benchmarks.workload import Workload
from gpu_topsig.columns import total_bytes
from gpu_topsig.gait import reader
from gpu_topsig.gait.method import Ingest
from gpu_topsig.gait.parameters import ClipParameters
from gpu_topsig.geometry.walkers import Walker, film, write_frames

WALK, PAUSE = 56, 144  # frames
SHORT, LONG = 10, 40  # passes


def recordings(workload: Workload) -> Iterator[Finding]:
    """Walks with pauses between them, as pictures, an array and a video. NumPy's and Python's memory is counted."""
    rng = np.random.default_rng(0)
    walk = film(Walker.random(rng), rng, frames=WALK)
    cycle = np.concatenate([walk, np.zeros((PAUSE, *walk.shape[1:]), bool)])
    for name, write in (("pictures", write_frames), ("array.npy", np.save), ("video.mp4", _write_video)):
        peaks = []
        for passes in (1, SHORT, LONG):  # the first loads the kernels
            with TemporaryDirectory() as folder:
                write(Path(folder, name), np.tile(cycle, (passes, 1, 1)))
                peaks.append(_megabytes_to_load(Path(folder, name)))
        (short, _), (long, masks) = peaks[1:]
        frames = f"{LONG * len(cycle):,} frames"
        yield Finding(f"peak memory, {name} of {frames}", long, "MB", f"{SHORT * len(cycle):,} frames", short)
        yield Finding("  of which the cropped masks", masks, "MB")


def _megabytes_to_load(path: Path) -> tuple[float, float]:
    """The peak, and the size of what is loaded."""
    (source,) = reader.find(str(path))
    tracemalloc.start()
    masks = Ingest().load(reader.list_files(source), ClipParameters())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6, total_bytes(masks) / 1e6


def _write_video(path: Path, masks: np.ndarray) -> None:
    """A figure of one colour before a grainy scene."""
    rows, columns = masks.shape[1:]
    scene = np.random.default_rng(0).integers(130, 170, (rows, columns, 3), np.uint8)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"preset": "veryfast"})
        stream.height, stream.width = rows, columns
        for mask in masks:
            picture = np.where(mask[:, :, None], np.array([120, 40, 30], np.uint8), scene)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
