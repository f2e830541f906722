"""Benchmark inputs. Large ones are made by varying the given walks, never by repeating them."""

import multiprocessing
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

import gpu_topsig as ts
from gpu_topsig.backend.devices import CPU, Device, cpu_count
from gpu_topsig.columns import Columns, Ragged, join, ragged
from gpu_topsig.gait import reader
from gpu_topsig.gait.alignment import align
from gpu_topsig.gait.cropping import CENTROID, HEIGHT, MASK_FACTS, WIDTH, Masks
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.geometry.walkers import write_frames, write_walks
from gpu_topsig.methods.registry import method_named
from gpu_topsig.store.layout import OK, Configuration
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store
from gpu_topsig.store.table import BLOCK, blank
from gpu_topsig.store.writing import open_for_writing
from gpu_topsig.topology.cubical.stacks import Stacks

Item = TypeVar("Item")


@dataclass
class Workload:
    """Makes each input when it is first asked for. It stays in `folder`, and later runs use it again."""

    data: Path | None  # a folder of real data sets, or None for synthetic walks
    folder: Path
    small: int
    large: int

    @cached_property
    def walks(self) -> Path:
        """The given walks, as folders of images."""
        if self.data:
            return self.data / "casia-c"
        if not (self.folder / "synthetic").exists():
            write_walks(self.folder / "synthetic", people=32, takes=2)
        return self.folder / "synthetic"

    @cached_property
    def images(self) -> Path:
        """`small` folders of PNG files: the walks, each time stretched and sheared anew."""
        root = self.folder / f"images-{self.small}"
        if not (root / ".complete").exists():
            sources = sorted(source.path for source in reader.find(str(self.walks)))
            _in_parallel(partial(_write_variant, root, sources), range(self.small))
            (root / ".complete").touch()
        return root

    @cached_property
    def masks(self) -> Path:
        """A store of the masks of `images`."""
        return self._ingested(self.images)

    @cached_property
    def many_masks(self) -> Path:
        """`large` masks: those of `masks`, each time trimmed and shifted by fractions of a pixel."""
        path = self.folder / f"masks-{self.large}-varied.zarr"
        marker = self.folder / f"{path.name}.complete"
        if marker.exists():
            return path
        method = method_named("masks")
        configuration = Configuration(method, method.version, method.parameters())
        with open_for_writing(path, method) as (store, _):
            store.add_inputs([f"{index:07}" for index in range(len(store), self.large)])
            store.add_configurations([configuration])
            blocks = np.split(np.arange(self.large), range(BLOCK, self.large, BLOCK))
            _in_parallel(partial(_write_varied_masks, self.masks, store.url, configuration), blocks)
        marker.touch()
        return path

    @cached_property
    def stacks(self) -> list[np.ndarray]:
        """The given walks as they are, aligned."""
        return aligned(read_masks(self._ingested(self.walks)))

    def tiny_sequences(self, count: int) -> Path:
        """So many folders, each of three small frames."""
        root = self.folder / f"tiny-{count}"
        if not (root / ".complete").exists():
            _in_parallel(partial(_write_tiny, root), np.array_split(np.arange(count), 100))
            (root / ".complete").touch()
        return root

    @property
    def store(self) -> Path:
        """Where the benchmarks' sweeps write."""
        return self.folder / "signatures.zarr"

    def fresh_store(self) -> Path:
        """Delete `store`, and return its path."""
        shutil.rmtree(self.store, ignore_errors=True)
        return self.store

    def _ingested(self, source: Path) -> Path:
        path = self.folder / f"{source.name}.zarr"
        marker = path.with_suffix(".complete")
        if not marker.exists():
            ts.ingest(source, path, progress=False)
            marker.touch()
        return path


def read_masks(path: Path, limit: int | None = None) -> Masks:
    """The usable rows of a store of masks, up to `limit` of them."""
    store = Store(path)
    results = Results(store, store.choose({}))
    rows = np.flatnonzero(results.status == OK)[:limit]
    columns = results.read(["boxes", "bits"], rows)
    return Masks(ragged(columns["boxes"]), ragged(columns["bits"]))


def packed_stacks(masks: Masks, device: Device) -> Stacks:
    """Align the masks by the defaults, without mirroring."""
    mirrored = np.zeros(len(masks), bool)
    usual = GaitParameters()
    return align(masks, mirrored, device, height=usual.height, part=usual.part, scale=usual.scale).stacks


def aligned(masks: Masks) -> list[np.ndarray]:
    """The masks' stacks, as arrays of booleans."""
    stacks = packed_stacks(masks, CPU)
    return [np.ascontiguousarray(stacks.unpack(index)) for index in range(len(stacks))]


def _in_parallel(function: Callable[[Item], None], items: Iterable[Item]) -> None:
    with ProcessPoolExecutor(cpu_count(), multiprocessing.get_context("spawn")) as pool:
        list(pool.map(function, items))


def _write_variant(root: Path, sources: list[str], index: int) -> None:
    """Write one of the walks, stretched and sheared about the picture's centre."""
    rng = np.random.default_rng(index)
    frames = ts.read(sources[index % len(sources)])
    rows, columns = frames[0].shape
    warp = np.diag(rng.uniform(0.92, 1.08, 2))
    warp[0, 1] = rng.uniform(-0.05, 0.05)
    shift = (np.eye(2) - warp) @ [columns / 2, rows / 2]
    matrix = np.column_stack([warp, shift])
    warped = [cv2.warpAffine(frame * np.uint8(255), matrix, (columns, rows)) > 127 for frame in frames]
    write_frames(root / f"{index // 10:04}" / f"{index % 10}", np.array(warped))


def _write_tiny(root: Path, indices: np.ndarray) -> None:
    frames = np.zeros((3, 20, 20), bool)
    for index in indices:
        frames[:, 3:17, 6:14] = np.random.default_rng(index).random((3, 14, 8)) < 0.9
        write_frames(root / f"{index // 100:04}" / f"{index % 100:02}", frames)


def _write_varied_masks(source: Path, url: str, configuration: Configuration, rows: np.ndarray) -> None:
    originals = read_masks(source)
    rng = np.random.default_rng(rows[0])
    columns = join([_varied(originals, row % len(originals), rng) for row in rows])
    columns["fingerprint"] = rng.integers(1, 1 << 63, (len(rows), 4), np.uint64)
    columns["reason"] = np.full(len(rows), "", object)
    status = {"status": np.full(len(rows), OK, object)}
    shared = configuration.shared_table(url)
    blanks = {name: blank(variable, len(rows)) for name, variable in shared.variables.items() if variable.optional}
    shared.write(rows, blanks | columns | status)
    configuration.table(url).write(rows, status)


def _varied(masks: Masks, index: int, rng: np.random.Generator) -> Columns:
    """One sequence, less up to three of its first frames, with each frame's centroid moved a little."""
    boxes = masks.boxes[index]
    trimmed = int(rng.integers(min(4, len(boxes) - 1)))
    frame_words = boxes[:, HEIGHT] * (boxes[:, WIDTH] // 64 + 1)
    bits = masks.bits[index][frame_words[:trimmed].sum() :]
    boxes = boxes[trimmed:].copy()
    boxes[:, CENTROID] += rng.integers(-128, 128) + rng.integers(-16, 16, len(boxes))
    known = {"frames": len(boxes), "quality": 100, "people": 1}
    facts = np.array([[known.get(name, 0) for name in MASK_FACTS]], np.int32)
    rows = {"boxes": boxes, "bits": bits, "numbers": np.arange(len(boxes))}
    return {name: Ragged.from_rows([row]) for name, row in rows.items()} | {"facts": facts}
