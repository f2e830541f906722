"""Each call that a notebook makes on a store, beside one pass over that store's located signatures."""

import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from threadpoolctl import threadpool_limits

import gpu_topsig as ts
from benchmarks.measure import Finding, best_seconds
from benchmarks.workload import Workload

PROTOCOL = {"gallery": {"take": ["00", "01"]}, "nearest": "neighbour"}


def calls(work: Workload) -> Iterator[Finding]:
    """Time the calls on a store of the given walks, and on all of CASIA-B if it is there."""
    yield from _on_store_of(work, work.walks)
    if work.data and (work.data / "casia-b").exists():
        yield from _on_store_of(work, work.data / "casia-b")
        yield from _learned_protocol(ts.open_store(work.store))


def _on_store_of(work: Workload, source: Path) -> Iterator[Finding]:
    count = ts.run(source, work.fresh_store(), progress=False).ok
    reading = best_seconds(lambda: ts.open_store(work.store).dataset()["located"].sum().compute())
    with TemporaryDirectory() as folder:
        for name, call in _calls(work.store, Path(folder)).items():
            repeats = 2 if count < work.small else 1  # the first pays for imports
            yield Finding(f"{count:,} sequences: {name}", best_seconds(call, repeats), "s", "one pass", reading)


def _calls(path: Path, folder: Path) -> dict[str, Callable[[], object]]:
    store = ts.open_store(path)
    table = store.table().query("status == 'ok'")
    probe = table.index[0]
    evaluation = store.evaluate(PROTOCOL)
    copy = folder / "copy.zarr"

    def merge() -> None:
        shutil.rmtree(copy, ignore_errors=True)
        ts.merge([path], copy)

    subjects = iter(table["subject"].unique())
    return {
        "table": lambda: ts.open_store(path).table(),
        "info": lambda: ts.open_store(path).info(),
        "query": lambda: store.query(probe),
        "query, by templates": lambda: store.query(probe, templates="subject"),
        "load": store.load,
        "distances, from 100": lambda: store.distances(table.index[:100].tolist(), {}),
        "features": store.features,
        "explain": lambda: store.explain(probe),
        "evaluate": lambda: store.evaluate(PROTOCOL),
        "Evaluation.explain": lambda: evaluation.explain(evaluation.trials.iloc[0]),
        "write_report": lambda: ts.plots.write_report(evaluation, folder / "report.html"),
        "compare with angle": lambda: store.compare(["located", "angle"], PROTOCOL).to_latex(),
        "compare with gradient": lambda: store.compare(["located", "gradient"], PROTOCOL),
        "fit": store.fit,
        "map": store.map,
        "mistakes": store.mistakes,
        "export": lambda: store.export(folder / "signatures.parquet"),
        "verify, one input": lambda: store.verify(sample=1),
        "merge": merge,
        "remove": lambda: ts.remove(copy, {"subject": next(subjects)}, yes=True),
    }


def _learned_protocol(store: ts.SignatureStore) -> Iterator[Finding]:
    def cpu_seconds(matcher: str, threads: int | None) -> float:
        start = time.process_time()
        with threadpool_limits(threads):
            store.evaluate("casia-b-normal", matcher=matcher)
        return time.process_time() - start

    alone = cpu_seconds("learned", threads=1)
    yield Finding("casia-b-normal, learned, CPU on one thread", alone, "s", "located", cpu_seconds("located", 1))
    yield Finding("  on all threads, which spin as they wait", cpu_seconds("learned", threads=None), "s", "one", alone)
