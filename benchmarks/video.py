"""Masks from video, beside decoding it alone, on one core."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np

from benchmarks.measure import Finding, best_seconds
from benchmarks.workload import Workload
from gpu_topsig.gait import reader
from gpu_topsig.gait.method import Ingest
from gpu_topsig.gait.parameters import ClipParameters
from gpu_topsig.geometry.walkers import Walker, film

FRAMES = 120
# For each size: the rows, the columns, and the bits a second that a phone might give it.
SIZES = {"480p": (480, 854, 3_000_000), "1080p": (1080, 1920, 15_000_000)}


def video(workload: Workload) -> Iterator[Finding]:
    """A synthetic walk in H.264, from a tripod and from a hand."""
    cv2.setNumThreads(1)
    with TemporaryDirectory() as folder:
        for size, (rows, columns, bit_rate) in SIZES.items():
            for camera, shake in (("tripod", 0), ("hand-held", 0.01)):
                path = Path(folder, f"{size}-{camera}.mp4")
                write_walk(path, (rows, columns), bit_rate, shake)
                yield from findings(path, f"{size}, {camera}")


def findings(path: Path, what: str) -> Iterator[Finding]:
    """One video's masks, against decoding to the codec's own planes and against decoding to pictures."""
    (source,) = reader.find(str(path))
    masks = 1e3 * best_seconds(lambda: Ingest().load(reader.list_files(source), ClipParameters())) / FRAMES
    for baseline, to_pictures in (("decoding", False), ("decoding to RGB", True)):
        decoding = 1e3 * best_seconds(lambda convert=to_pictures: decode(path, convert)) / FRAMES
        yield Finding(f"masks from video, {what}", masks, "ms/frame", baseline, decoding)


def decode(path: Path, to_pictures: bool) -> None:
    """Decode every frame on one thread, and keep none."""
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        for frame in container.decode(stream):
            if to_pictures:
                frame.reformat(format="rgb24", threads=1).to_ndarray()


def write_walk(path: Path, shape: tuple[int, int], bit_rate: int, shake: float) -> None:
    """Someone crosses a textured scene. The camera wanders by `shake` of the picture's height."""
    rows, columns = shape
    rng = np.random.default_rng(0)
    masks = film(Walker.random(rng), rng, frames=FRAMES)
    texture = sum(cv2.resize(rng.normal(0, 14, (rows // grain, columns // grain, 3)), shape[::-1]) for grain in (3, 30))
    scene = np.clip(150 + texture, 8, 247).astype(np.uint8)
    noise = rng.integers(0, 5, (7, rows, columns, 3), np.uint8)
    scale = 0.6 * rows / masks.shape[1]
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=30, options={"preset": "veryfast"})
        stream.height, stream.width, stream.bit_rate = rows, columns, bit_rate
        for index, mask in enumerate(masks):
            left = columns * (0.1 + 0.8 * index / FRAMES) - scale * np.nonzero(mask)[1].mean()
            placed = cv2.warpAffine(
                mask.view(np.uint8), np.array([[scale, 0, left], [0, scale, rows / 5]]), shape[::-1]
            )
            picture = cv2.copyTo(np.full_like(scene, (120, 40, 30)), placed, scene.copy())
            camera = np.column_stack([np.eye(2), shake * rows * np.sin(index / np.array([7, 5]))])
            picture = cv2.warpAffine(picture, camera, shape[::-1], borderMode=cv2.BORDER_REFLECT) + noise[index % 7]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
