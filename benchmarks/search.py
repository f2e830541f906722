"""Search and distance matrices, against the float32 products that they cannot do without."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import gpu_topsig as ts
from benchmarks.measure import Finding, best_seconds
from benchmarks.workload import Workload
from gpu_topsig.backend.devices import why_no_gpu
from gpu_topsig.gait.masks import LEFTWARD
from gpu_topsig.methods.registry import method_named
from gpu_topsig.store.layout import OK, Configuration
from gpu_topsig.store.root import open_for_writing
from gpu_topsig.topology.distances import angle_distances

BLOCK = 16_384


def search(work: Workload) -> Iterator[Finding]:
    """A store of 500 times `small` signatures, a million by default, and a matrix of a hundredth of them."""
    counts = _varied(ts.signatures(work.stacks), 500 * work.small)
    yield from _top_ten(_stored(work.fresh_store(), counts), counts)
    few = counts[: len(counts) // 100]
    yield from _matrix(_stored(work.fresh_store(), few), few)


def _top_ten(store: ts.SignatureStore, counts: np.ndarray) -> Iterator[Finding]:
    flat, blocks = counts.reshape(len(counts), -1), np.split(counts, range(BLOCK, len(counts), BLOCK))
    exact = np.concatenate([angle_distances(counts[:1], block)[0] for block in blocks])
    expected = np.argsort(exact, kind="stable")[1:11]
    product = 1e3 * best_seconds(lambda: flat @ flat[0], 5)
    for device in _devices():
        indexes: list = []
        loading = best_seconds(lambda d=device, found=indexes: found.append(store.load(device=d)), 1)
        found = indexes[0].query(_id(0), k=10)
        assert found["sequence"].tolist() == list(map(_id, expected))
        np.testing.assert_allclose(found["distance"], exact[expected], rtol=1e-12)
        seconds = best_seconds(lambda found=indexes: found[0].query(_id(0), k=10), 5)
        yield Finding(
            f"top 10 of {len(counts):,} loaded, {device}", 1e3 * seconds, "ms", "NumPy matrix-vector", product
        )
        yield Finding("  loading them", loading, "s")
        indexes.clear()
    yield Finding(
        "top 10, streamed from the store", best_seconds(lambda: store.query(_id(0), 10, device="cpu"), 1), "s"
    )


def _matrix(store: ts.SignatureStore, counts: np.ndarray) -> Iterator[Finding]:
    size, ids = len(counts), [_id(row) for row in range(len(counts))]
    vectors = np.ascontiguousarray(counts.reshape(size, 16, -1).swapaxes(0, 1))
    others, out = vectors.copy(), np.empty((size, size), np.float32)  # NumPy would halve an array's product with itself
    products = best_seconds(lambda: [np.matmul(a, b.T, out=out) for a, b in zip(vectors, others, strict=True)], 2)
    for device in _devices():
        sample = store.distances(ids[:50], ids, device=device).to_numpy()
        np.testing.assert_allclose(sample, angle_distances(counts[:50], counts), atol=2e-3)
        seconds = best_seconds(lambda d=device: store.distances(device=d), 2)
        yield Finding(f"{size:,} x {size:,} distances, {device}", seconds, "s", "16 NumPy products", products)


def _varied(signatures: np.ndarray, count: int) -> np.ndarray:
    """The walks' signatures with up to 2 added to each count, as float32."""
    rng, varied = np.random.default_rng(0), np.empty((count, *signatures.shape[1:]), np.float32)
    for block in np.split(varied, range(BLOCK, count, BLOCK)):
        block[:] = signatures[rng.integers(len(signatures), size=len(block))] + rng.integers(
            3, size=block.shape, dtype="u1"
        )
    return varied


def _stored(path: Path, counts: np.ndarray) -> ts.SignatureStore:
    method = method_named("gait")
    configuration = Configuration(method, method.version, method.parameters())
    with open_for_writing(path, method) as (store, _):
        store.add_inputs([_id(row) for row in range(len(counts))])
        store.add_configurations([configuration])
        for rows in np.split(np.arange(len(counts)), range(BLOCK, len(counts), BLOCK)):
            facts = np.tile([LEFTWARD if fact == "direction" else 0 for fact in method.facts], (len(rows), 1))
            status = {"status": np.full(len(rows), OK, object)}
            configuration.shared_table(store.url).write(rows, {"facts": facts} | status)
            configuration.table(store.url).write(rows, {"signature": counts[rows].astype(np.int32)} | status)
    return ts.open_store(path)


def _devices() -> list[str]:
    return ["cpu"] if why_no_gpu() else ["cpu", "gpu"]


def _id(row: int) -> str:
    return f"{row:07}"
