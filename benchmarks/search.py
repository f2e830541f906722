"""Search and distance matrices, against the float32 products that they cannot do without."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import gpu_topsig as ts
from benchmarks.measure import Finding, best_seconds, timed
from benchmarks.workload import Workload
from gpu_topsig.backend.devices import DeviceChoice, why_no_gpu
from gpu_topsig.gait.cropping import LEFTWARD
from gpu_topsig.methods.registry import method_named
from gpu_topsig.store.layout import OK, Configuration
from gpu_topsig.store.table import blank
from gpu_topsig.store.writing import open_for_writing
from gpu_topsig.topology.distances import angle_distances

BLOCK = 16_384


def search(work: Workload) -> Iterator[Finding]:
    """Search a store of 500 times `small` signatures, a million by default, and compare a hundredth pairwise.

    Located signatures are far larger, so a twentieth as many are searched.
    """
    yield from _top_ten_located(work, 25 * work.small)
    counts = _varied(ts.signatures(work.stacks), 500 * work.small)
    yield from _top_ten(_stored(work.fresh_store(), counts), counts)
    few = counts[: len(counts) // 100]
    yield from _matrix(_stored(work.fresh_store(), few), few)


def _top_ten_located(work: Workload, count: int) -> Iterator[Finding]:
    rng = np.random.default_rng(0)
    of_walks = ts.located_signatures(work.stacks)
    counts = np.empty((count, *of_walks.shape[1:]), np.int16)
    for row in counts:
        first, second = of_walks[rng.integers(len(of_walks), size=2)]
        row[:] = rng.integers(1, 9) * first + second
    store = _stored(work.fresh_store(), counts, "located")
    for device in _devices():
        index = store.load(device=device)
        query = partial(index.query, _id(0), k=10)
        every_distance = np.sort(store.distances([_id(0)], {}, device=device).to_numpy()[0])
        np.testing.assert_allclose(query()["distance"], every_distance[1:11], atol=0.05)
        encoded = index.matcher.encode(index.matcher.prepare({"located": counts[:1]}))
        flat = np.ones((count, sum(column.size for column in encoded.values())), np.float32)
        product = best_seconds(lambda flat=flat: flat @ flat[0], 5)
        what = f"top 10 of {count:,} located, loaded, {device}"
        yield Finding(what, 1e3 * best_seconds(query, 5), "ms", "NumPy matrix-vector", 1e3 * product)


def _top_ten(store: ts.SignatureStore, counts: np.ndarray) -> Iterator[Finding]:
    exact = np.concatenate([angle_distances(counts[:1], block)[0] for block in _blocks(counts)])
    flat = counts.reshape(len(counts), -1)
    product_seconds = best_seconds(lambda: flat @ flat[0], 5)
    for device in _devices():
        yield from _top_ten_loaded(store, device, exact, product_seconds)
    streamed = best_seconds(lambda: store.query(_id(0), k=10, device="cpu"), 1)
    yield Finding("top 10, streamed from the store", streamed, "s")


def _top_ten_loaded(
    store: ts.SignatureStore, device: DeviceChoice, exact: np.ndarray, product_seconds: float
) -> Iterator[Finding]:
    """Query a loaded store with its first row, whose `exact` distances to all the rows check the answer."""
    index, loading = timed(partial(store.load, device=device))
    query = partial(index.query, _id(0), k=10)
    nearest = query()
    expected = np.argsort(exact, kind="stable")[1:11]
    assert nearest["sequence"].tolist() == [_id(row) for row in expected]
    np.testing.assert_allclose(nearest["distance"], exact[expected], rtol=1e-12)
    what = f"top 10 of {len(exact):,} loaded, {device}"
    yield Finding(what, 1e3 * best_seconds(query, 5), "ms", "NumPy matrix-vector", 1e3 * product_seconds)
    yield Finding("  loading them", loading, "s")


def _matrix(store: ts.SignatureStore, counts: np.ndarray) -> Iterator[Finding]:
    size = len(counts)
    ids = [_id(row) for row in range(size)]
    products = _product_seconds(counts)
    for device in _devices():
        sample = store.distances(ids[:50], ids, device=device).to_numpy()
        np.testing.assert_allclose(sample, angle_distances(counts[:50], counts), atol=2e-3)
        seconds = best_seconds(partial(store.distances, device=device), 2)
        yield Finding(f"{size:,} x {size:,} distances, {device}", seconds, "s", "16 NumPy products", products)


def _product_seconds(counts: np.ndarray) -> float:
    """The time of a matrix product of all rows with all rows, for each of a signature's 16 vectors."""
    size = len(counts)
    vectors = np.ascontiguousarray(counts.reshape(size, 16, -1).swapaxes(0, 1))
    copies = vectors.copy()  # NumPy would halve the work of an array's product with itself
    out = np.empty((size, size), np.float32)

    def multiply() -> None:
        for first, second in zip(vectors, copies, strict=True):
            np.matmul(first, second.T, out=out)

    return best_seconds(multiply, 2)


def _varied(signatures: np.ndarray, count: int) -> np.ndarray:
    """The walks' signatures with up to 2 added to each count, as float32."""
    rng = np.random.default_rng(0)
    varied = np.empty((count, *signatures.shape[1:]), np.float32)
    for block in _blocks(varied):
        chosen = rng.integers(len(signatures), size=len(block))
        noise = rng.integers(3, size=block.shape, dtype=np.uint8)
        block[:] = signatures[chosen] + noise
    return varied


def _stored(path: Path, counts: np.ndarray, array: str = "signature") -> ts.SignatureStore:
    """A new store that holds these signatures, as if a sweep had computed them."""
    method = method_named("gait")
    first_version = method.added_in.get(array, 1)  # so that the papers' signatures need no located ones beside them
    configuration = Configuration(method, first_version, method.parameters())
    walking_left = [LEFTWARD if fact == "direction" else 0 for fact in configuration.facts]
    with open_for_writing(path, method) as (store, _):
        store.add_inputs([_id(row) for row in range(len(counts))])
        store.add_configurations([configuration])
        for rows in _blocks(np.arange(len(counts))):
            given = {"facts": np.tile(walking_left, (len(rows), 1)), array: counts[rows].astype(np.int32)}
            given["status"] = np.full(len(rows), OK, object)
            for table in (configuration.shared_table(store.url), configuration.table(store.url)):
                columns = {name: given.get(name, blank(kind, len(rows))) for name, kind in table.variables.items()}
                table.write(rows, columns)
    return ts.open_store(path)


def _blocks(array: np.ndarray) -> list[np.ndarray]:
    """Views of the array's rows, `BLOCK` at a time."""
    return [array[start : start + BLOCK] for start in range(0, len(array), BLOCK)]


def _devices() -> list[DeviceChoice]:
    return ["cpu"] if why_no_gpu() else ["cpu", "gpu"]


def _id(row: int) -> str:
    return f"{row:07}"
