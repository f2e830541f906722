"""The attractor method on one core, against a plain script of GUDHI's Ripser and SciPy's assignment solver.

`python -m benchmarks.attractor DATA` prints the accuracies in docs/attractor.md that no store gives.
"""

import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from gudhi.sklearn.rips_persistence import RipsPersistence
from scipy.io import loadmat
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist, squareform

from benchmarks.measure import Finding, best_seconds
from benchmarks.workload import Workload
from gpu_topsig.attractor.arrays import attractor_diagrams, clip_series
from gpu_topsig.attractor.embedding import embed
from gpu_topsig.attractor.method import AttractorParameters, clouds_of, pack_names, series_of
from gpu_topsig.attractor.readers import clips as motion
from gpu_topsig.columns import Ragged, join
from gpu_topsig.readers.files import Source
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.protocols import load_protocol
from gpu_topsig.recognition.scoring import evaluate
from gpu_topsig.topology.rips.diagrams import rips_diagrams
from gpu_topsig.topology.wasserstein import Diagrams

FUTURELIGHT_ACTIONS = np.array(["dance", "jump", "run", "sit", "walk"])
BASELINE = "SciPy"


def attractor(work: Workload) -> Iterator[Finding]:
    series, labels = _hdm05(work.data) if work.data else _synthetic()
    clouds = [embed(values, 3, 3) for values in series]
    yield from _diagrams("clip", clouds[::3], "with links", links=True)
    yield from _diagrams("clip", clouds[::3], "without links", links=False)
    long = embed(_oscillations(np.random.default_rng(0), 2, 406), 3, 3)
    yield from _diagrams("series", np.split(long, len(long)), "400 points, with links", links=True)
    if work.data:
        paths = sorted((work.data / "hdm05").glob("*.amc"))
        seconds = best_seconds(lambda: list(map(attractor_diagrams, paths)))
        yield Finding("from AMC file to diagrams", 1e3 * seconds / len(paths), "ms/clip")
        yield _reading("AMC", motion.find(str(work.data / "hdm05")))
        yield _reading("BVH", motion.find(str(work.data / "tennis"))[::8])
    yield from _evaluation([rips_diagrams(cloud).rows() for cloud in clouds], labels)


def _reading(kind: str, sources: list[Source]) -> Finding:
    """From a file to its joints' positions, beside the topology of the same clips."""

    def read() -> list[motion.Motion]:
        return [motion.decode(motion.list_files(source)) for source in sources]

    defaults, each = AttractorParameters(), 1e3 / len(sources)
    clouds = [clouds_of(series_of(clip, defaults).values, defaults)[0] for clip in read()]
    topology = best_seconds(lambda: list(map(rips_diagrams, clouds)), 2)
    return Finding(f"reading {kind} files", best_seconds(read) * each, "ms/clip", "their diagrams", topology * each)


def _diagrams(unit: str, clouds: list[np.ndarray], case: str, links: bool) -> Iterator[Finding]:
    """Against Ripser as it comes, and after GUDHI's edge collapse, which is its remedy for links."""
    found = Diagrams.of([row for clip in clouds for row in rips_diagrams(clip, links).rows()])
    seconds, each = best_seconds(lambda: [rips_diagrams(clip, links) for clip in clouds], 5), 1e3 / len(clouds)
    for collapses, baseline in enumerate(["GUDHI", "GUDHI with edge collapse"]):
        expected: list[list[np.ndarray]] = []
        rows = (row for clip in clouds for row in plain_diagrams(clip, links, collapses))
        plain = best_seconds(partial(expected.extend, rows), 1)
        np.testing.assert_array_equal(found.bars, Diagrams.of(expected).bars)
        yield Finding(f"diagrams, {case}", seconds * each, f"ms/{unit}", baseline, plain * each)


def _evaluation(clips: list[list[list[np.ndarray]]], labels: pd.DataFrame) -> Iterator[Finding]:
    people, actions, expected = labels["subject"].to_numpy(), labels["action"].to_numpy(), []
    distance = cache(lambda i, j: sum(plain_distance(a[1], b[1]) for a, b in zip(clips[i], clips[j], strict=True)))

    def nearest(probe: int) -> str:
        return actions[min(np.flatnonzero(people != people[probe]), key=lambda row: distance(*sorted((probe, row))))]

    plain = best_seconds(lambda: expected.extend(map(nearest, range(len(clips)))), 1)
    collection = as_collection(clips, labels)
    for case, options in (("every rank", {}), ("rank 1 only", {"rank_1_only": True})):
        run = partial(evaluate, collection, "hdm05", options=options, device="cpu")
        assert run().trials.set_index("sequence")["predicted"][collection.ids].tolist() == expected
        yield Finding(f"leave one actor out, {len(clips)} clips, {case}", best_seconds(run), "s", BASELINE, plain)


def plain_diagrams(clouds: np.ndarray, links: bool, collapses: int) -> list[list[np.ndarray]]:
    levels = np.array([squareform(pdist(cloud)) for cloud in clouds])
    earlier = np.arange(clouds.shape[1] - 1 if links else 0)
    levels[:, earlier, earlier + 1] = levels[:, earlier + 1, earlier] = 0
    rips = RipsPersistence([0, 1], input_type="full distance matrix", homology_coeff_field=2, num_collapses=collapses)
    return rips.fit_transform(levels)


def plain_distance(first: np.ndarray, second: np.ndarray) -> float:
    lengths, others = first[:, 1] - first[:, 0], second[:, 1] - second[:, 0]
    if not (len(first) and len(second)):
        return lengths.sum() + others.sum()
    costs = np.minimum(cdist(first, second, "cityblock") - lengths[:, None] - others, 0)
    return lengths.sum() + others.sum() + costs[linear_sum_assignment(costs)].sum()


def as_collection(clips: list[list[list[np.ndarray]]], labels: pd.DataFrame) -> Collection:
    """From each clip's H0 and H1 diagrams, series by series."""
    rows = [
        {
            "bars": Ragged.from_rows([diagrams.bars]),
            "bar_counts": Ragged.from_rows([diagrams.counts]),
            "series_names": pack_names(list(map(str, range(len(diagrams))))),
        }
        for diagrams in map(Diagrams.of, clips)
    ]
    return Collection.from_arrays(join(rows), labels, method="attractor")


def published_collection(data: Path) -> Collection:
    folder = data / "futurelight-published"
    clips = [
        [
            [bars[bars[:, 1] > bars[:, 0]] for bars in (b.reshape(-1, 2) for b in pair)]
            for pair in zip(h0.flat, h1.flat, strict=True)
        ]
        for h0, h1 in loadmat(folder / "PD.mat")["PD"]
    ]
    actions = FUTURELIGHT_ACTIONS[loadmat(folder / "Label_mocap.mat")["Label"].ravel() - 1]
    return as_collection(clips, pd.DataFrame({"action": actions}))


def _hdm05(data: Path) -> tuple[list[np.ndarray], pd.DataFrame]:
    labels = pd.read_csv(data / "hdm05" / "labels.csv", index_col="file")
    return [clip_series(data / "hdm05" / name).to_numpy().T for name in labels.index], labels


def _synthetic() -> tuple[list[np.ndarray], pd.DataFrame]:
    """Each action moves each series by its own amount."""
    rng, numbers = np.random.default_rng(0), np.arange(110)
    widths = rng.lognormal(size=(11, 51, 1))
    series = [widths[number % 11] * _oscillations(rng, 51, rng.integers(40, 110)) for number in numbers]
    return series, pd.DataFrame({"action": (numbers % 11).astype(str), "subject": numbers % 5})


def _oscillations(rng: np.random.Generator, count: int, samples: int) -> np.ndarray:
    speeds, phases = rng.uniform(0.1, 0.5, (3, count, 1)), rng.uniform(0, 7, (3, count, 1))
    return np.sin(speeds * np.arange(samples) + phases).sum(axis=0)


def accuracy(data: Path) -> Iterator[tuple[str, float]]:
    published = published_collection(data)
    yield "FutureLight, 100 splits", evaluate(published, "futurelight").rank()
    longer = load_protocol("futurelight", split={"kind": "random", "probes": 5, "repeats": 2000})
    yield "FutureLight, 2,000 splits", evaluate(published, longer).rank()
    series, labels = _hdm05(data)
    clips = [rips_diagrams(embed(values, 3, 3), links=False).rows() for values in series]
    for name, alone in (("H0", lambda h0, h1: [h0, h1[:0]]), ("H1", lambda h0, h1: [h0[:0], h1])):
        collection = as_collection([[alone(*pair) for pair in clip] for clip in clips], labels)
        yield f"HDM05 without links, {name} alone", evaluate(collection, "hdm05").rank()


if __name__ == "__main__":
    for what, rate in accuracy(Path(sys.argv[1])):
        print(f"{what:<36}{rate:.1f}%")
