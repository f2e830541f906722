"""Benchmark inputs. Large ones are made by varying the given walks, never by repeating them."""

import multiprocessing
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import gpu_topsig as ts
from gpu_topsig.backend.devices import CPU, cpu_count
from gpu_topsig.columns import Ragged, join
from gpu_topsig.gait.alignment import align
from gpu_topsig.gait.masks import CENTROID, HEIGHT, WIDTH, Masks
from gpu_topsig.gait.readers import silhouettes
from gpu_topsig.geometry.walkers import write_frames, write_walks
from gpu_topsig.methods.registry import method_named
from gpu_topsig.store.layout import OK, Configuration
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store, open_for_writing
from gpu_topsig.store.table import BLOCK


@dataclass
class Workload:
    """What it makes stays in `folder`, and is used again by later runs."""

    data: Path | None  # a folder of real data sets, or None for synthetic walks
    folder: Path
    small: int
    large: int

    @cached_property
    def walks(self) -> Path:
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
            sources = sorted(source.path for source in silhouettes.find(str(self.walks)))
            _in_parallel(partial(_write_variant, root, sources), range(self.small))
            (root / ".complete").touch()
        return root

    @cached_property
    def masks(self) -> Path:
        return self._ingested(self.images)

    @cached_property
    def many_masks(self) -> Path:
        """`large` masks: those of `masks`, each time trimmed and shifted by fractions of a pixel."""
        path, method = self.folder / f"masks-{self.large}-varied.zarr", method_named("masks")
        if (path.parent / f"{path.name}.complete").exists():
            return path
        configuration = Configuration(method, method.version, method.parameters())
        with open_for_writing(path, method) as (store, _):
            store.add_inputs([f"{index:07}" for index in range(len(store), self.large)])
            store.add_configurations([configuration])
            blocks = np.split(np.arange(self.large), range(BLOCK, self.large, BLOCK))
            _in_parallel(partial(_write_varied_masks, self.masks, store.url, configuration), blocks)
        (path.parent / f"{path.name}.complete").touch()
        return path

    @cached_property
    def stacks(self) -> list[np.ndarray]:
        """The given walks as they are, aligned."""
        return aligned(read_masks(self._ingested(self.walks)))

    def tiny_sequences(self, count: int) -> Path:
        root = self.folder / f"tiny-{count}"
        if not (root / ".complete").exists():
            _in_parallel(partial(_write_tiny, root), np.array_split(np.arange(count), 100))
            (root / ".complete").touch()
        return root

    def fresh_store(self) -> Path:
        shutil.rmtree(path := self.folder / "signatures.zarr", ignore_errors=True)
        return path

    def _ingested(self, source: Path) -> Path:
        if not (marker := self.folder / f"{source.name}.complete").exists():
            ts.ingest(source, marker.with_suffix(".zarr"), progress=False)
            marker.touch()
        return marker.with_suffix(".zarr")


def read_masks(path: Path, limit: int | None = None) -> Masks:
    store = Store(path)
    results = Results(store, store.choose({}))
    return Masks(**results.read(["boxes", "bits"], np.flatnonzero(results.status == OK)[:limit]))


def aligned(masks: Masks) -> list[np.ndarray]:
    stacks = align(masks, np.zeros(len(masks), bool), 128, "body", CPU)
    return [np.ascontiguousarray(stacks.unpack(index)) for index in range(len(stacks))]


def _in_parallel(function: Callable[[Any], None], items: Iterable[Any]) -> None:
    with ProcessPoolExecutor(cpu_count(), multiprocessing.get_context("spawn")) as pool:
        list(pool.map(function, items))


def _write_variant(root: Path, sources: list[str], index: int) -> None:
    rng, frames = np.random.default_rng(index), ts.read(sources[index % len(sources)])
    rows, columns = frames[0].shape
    warp = np.diag(rng.uniform(0.92, 1.08, 2)) + np.array([[0, rng.uniform(-0.05, 0.05)], [0, 0]])
    matrix = np.column_stack([warp, (np.eye(2) - warp) @ [columns / 2, rows / 2]])
    warped = [cv2.warpAffine(frame * np.uint8(255), matrix, (columns, rows)) > 127 for frame in frames]
    write_frames(root / f"{index // 10:04}" / f"{index % 10}", np.array(warped))


def _write_tiny(root: Path, indices: np.ndarray) -> None:
    frames = np.zeros((3, 20, 20), bool)
    for index in indices:
        frames[:, 3:17, 6:14] = np.random.default_rng(index).random((3, 14, 8)) < 0.9
        write_frames(root / f"{index // 100:04}" / f"{index % 100:02}", frames)


def _write_varied_masks(source: Path, url: str, configuration: Configuration, rows: np.ndarray) -> None:
    originals, rng = read_masks(source), np.random.default_rng(rows[0])
    columns = join([_varied(originals, row % len(originals), rng) for row in rows])
    columns["fingerprint"] = rng.integers(1, 1 << 63, (len(rows), 3), np.uint64)
    status = {"status": np.full(len(rows), OK, object)}
    configuration.shared_table(url).write(rows, columns | status)
    configuration.table(url).write(rows, status)


def _varied(masks: Masks, index: int, rng: np.random.Generator) -> dict:
    boxes = masks.boxes.values[masks.boxes.offsets[index] : masks.boxes.offsets[index + 1]]
    trimmed = int(rng.integers(min(4, len(boxes) - 1)))
    skipped_words = int((boxes[:trimmed, HEIGHT] * (boxes[:trimmed, WIDTH] // 64 + 1)).sum())
    boxes = boxes[trimmed:].copy()
    boxes[:, CENTROID] += rng.integers(-128, 128) + rng.integers(-16, 16, len(boxes))
    bits = masks.bits.values[masks.bits.offsets[index] + skipped_words : masks.bits.offsets[index + 1]]
    facts = np.array([[len(boxes), 0, 0, 0, 0]], np.int32)
    return {"boxes": Ragged.from_rows([boxes]), "bits": Ragged.from_rows([bits]), "facts": facts}
