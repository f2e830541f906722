"""The attractor method on one core, against a plain script of GUDHI's Ripser and SciPy's assignment solver.

`python -m benchmarks.attractor DATA` prints the accuracies in docs/accuracy.md that no store gives.
`python -m benchmarks.attractor UTKINECT CLIPS` cuts the recordings of UTKinect into a file for each action.
"""

import re
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from gudhi.sklearn.rips_persistence import RipsPersistence
from scipy.io import loadmat
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist, squareform

from benchmarks.measure import Finding, best_seconds
from benchmarks.workload import Workload
from gpu_topsig.attractor import pipeline
from gpu_topsig.attractor.arrays import attractor_diagrams, clip_series
from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.pipeline import diagrams_to_columns, pack_names
from gpu_topsig.attractor.readers.clips import decode, find, list_files, read_motion
from gpu_topsig.attractor.series import motion_to_series
from gpu_topsig.columns import join
from gpu_topsig.readers.files import Source
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.evaluate.protocols import load_protocol
from gpu_topsig.recognition.scoring import evaluate
from gpu_topsig.topology.rips.diagrams import rips_diagrams
from gpu_topsig.topology.wasserstein import Diagrams

FUTURELIGHT_ACTIONS = np.array(["dance", "jump", "run", "sit", "walk"])
NO_BARS = np.zeros((0, 2))

# One clip's diagrams: for each series, its H0 and H1.
ClipDiagrams: TypeAlias = list[list[np.ndarray]]


def attractor(work: Workload) -> Iterator[Finding]:
    """Time the diagrams, the reading and an evaluation, on HDM05 if it is there and else on made-up series."""
    series, labels = _hdm05(work.data) if work.data else _synthetic()
    clouds = [_clouds(values) for values in series]
    yield from _diagrams("clip", clouds[::3], "with links", links=True)
    yield from _diagrams("clip", clouds[::3], "without links", links=False)
    long_clouds = _clouds(_oscillations(np.random.default_rng(0), count=2, samples=406))
    yield from _diagrams("series", [cloud[None] for cloud in long_clouds], "400 points, with links", links=True)
    if work.data:
        paths = sorted((work.data / "hdm05").glob("*.amc"))
        seconds = best_seconds(lambda: [attractor_diagrams(path) for path in paths])
        yield Finding("from AMC file to diagrams", 1e3 * seconds / len(paths), "ms/clip")
        yield _reading("AMC", find(str(work.data / "hdm05")))
        yield _reading("BVH", find(str(work.data / "tennis"))[::8])
    yield from _evaluation([rips_diagrams(clip, links=True).rows() for clip in clouds], labels)


def _clouds(series: np.ndarray) -> np.ndarray:
    return pipeline.series_to_attractors(series, AttractorParameters()).clouds


def _reading(kind: str, sources: list[Source]) -> Finding:
    """The time from a file to its joints' positions, beside that for the diagrams of the same clips."""

    def read() -> list[Motion]:
        return [decode(list_files(source), AttractorParameters()) for source in sources]

    clouds = [_clouds(motion_to_series(motion, AttractorParameters()).values) for motion in read()]
    topology = best_seconds(lambda: [rips_diagrams(clip, links=False) for clip in clouds], 2)
    to_ms_each = 1e3 / len(sources)
    reading = best_seconds(read)
    return Finding(f"reading {kind} files", reading * to_ms_each, "ms/clip", "their diagrams", topology * to_ms_each)


def _diagrams(unit: str, clouds: list[np.ndarray], case: str, links: bool) -> Iterator[Finding]:
    """Our diagrams against Ripser as it comes, and after GUDHI's edge collapse, which is its remedy for links."""
    found = Diagrams.of([row for clip in clouds for row in rips_diagrams(clip, links).rows()])
    seconds = best_seconds(lambda: [rips_diagrams(clip, links) for clip in clouds], 5)
    to_ms_each = 1e3 / len(clouds)
    for baseline, collapses in (("GUDHI", 0), ("GUDHI with edge collapse", 1)):
        expected: ClipDiagrams = []
        lazy_rows = (row for clip in clouds for row in plain_diagrams(clip, links, collapses))
        plain = best_seconds(partial(expected.extend, lazy_rows), 1)
        np.testing.assert_array_equal(found.bars, Diagrams.of(expected).bars)
        yield Finding(f"diagrams, {case}", seconds * to_ms_each, f"ms/{unit}", baseline, plain * to_ms_each)


def _evaluation(clips: list[ClipDiagrams], labels: pd.DataFrame) -> Iterator[Finding]:
    expected: list[str] = []
    plain = best_seconds(lambda: expected.extend(plain_predictions(clips, labels)), 1)
    collection = as_collection(clips, labels, links=True)
    for case, options in (("every rank", {}), ("rank 1 only", {"rank_1_only": True})):
        run = partial(evaluate, collection, "hdm05", options=options, device="cpu")
        predicted = run().trials.set_index("sequence")["predicted"]
        assert predicted[collection.ids].tolist() == expected
        yield Finding(f"leave one actor out, {len(clips)} clips, {case}", best_seconds(run), "s", "SciPy", plain)


def plain_diagrams(clouds: np.ndarray, links: bool, collapses: int) -> ClipDiagrams:
    """The diagrams as a user would get them from GUDHI."""
    levels = np.array([squareform(pdist(cloud)) for cloud in clouds])
    if links:
        earlier = np.arange(clouds.shape[1] - 1)
        levels[:, earlier, earlier + 1] = levels[:, earlier + 1, earlier] = 0
    rips = RipsPersistence([0, 1], input_type="full distance matrix", homology_coeff_field=2, num_collapses=collapses)
    return rips.fit_transform(levels)


def plain_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The 1-Wasserstein distance between two diagrams, by SciPy's assignment solver."""
    first_lengths = first[:, 1] - first[:, 0]
    second_lengths = second[:, 1] - second[:, 0]
    unmatched = first_lengths.sum() + second_lengths.sum()
    if len(first) == 0 or len(second) == 0:
        return unmatched
    changes = np.minimum(cdist(first, second, "cityblock") - first_lengths[:, None] - second_lengths, 0)
    return unmatched + changes[linear_sum_assignment(changes)].sum()


def plain_predictions(clips: list[ClipDiagrams], labels: pd.DataFrame) -> Iterator[str]:
    """For each clip, the action of the nearest clip by another actor, by the sum of their H1 distances."""
    people = labels["subject"].to_numpy()
    actions = labels["action"].to_numpy()

    @cache
    def distance(one: int, other: int) -> float:
        pairs = zip(clips[one], clips[other], strict=True)
        return sum(plain_distance(first, second) for (_, first), (_, second) in pairs)

    for probe, person in enumerate(people):
        gallery = np.flatnonzero(people != person)
        distances = [distance(min(probe, row), max(probe, row)) for row in gallery]
        yield actions[gallery[np.argmin(distances)]]


def as_collection(clips: list[ClipDiagrams], labels: pd.DataFrame, links: bool = False) -> Collection:
    """A collection of these clips, whose series are named by number."""
    rows = []
    for clip in clips:
        names = [str(number) for number in range(len(clip))]
        rows.append(diagrams_to_columns(Diagrams.of(clip)) | {"series_names": pack_names(names)})
    return Collection.from_arrays(join(rows), labels, method="attractor", temporal_links=links)


def published_collection(data: Path) -> Collection:
    """The diagrams of the FutureLight clips that the paper's authors published."""
    folder = data / "futurelight-published"
    clips = []
    for all_h0, all_h1 in loadmat(folder / "PD.mat")["PD"]:
        pairs = zip(all_h0.flat, all_h1.flat, strict=True)
        clips.append([[_positive_bars(h0), _positive_bars(h1)] for h0, h1 in pairs])
    numbers = loadmat(folder / "Label_mocap.mat")["Label"].ravel()
    return as_collection(clips, pd.DataFrame({"action": FUTURELIGHT_ACTIONS[numbers - 1]}), links=True)


def _positive_bars(diagram: np.ndarray) -> np.ndarray:
    bars = diagram.reshape(-1, 2)
    return bars[bars[:, 1] > bars[:, 0]]


def _hdm05(data: Path) -> tuple[list[np.ndarray], pd.DataFrame]:
    labels = pd.read_csv(data / "hdm05" / "labels.csv", index_col="file")
    return [clip_series(data / "hdm05" / name).to_numpy().T for name in labels.index], labels


def _synthetic() -> tuple[list[np.ndarray], pd.DataFrame]:
    """As many clips, actions, actors and series as HDM05 has. Each action moves each series by its own amount."""
    rng = np.random.default_rng(0)
    numbers = np.arange(110)
    actions = numbers % 11
    widths = rng.lognormal(size=(11, 51, 1))
    series = [widths[action] * _oscillations(rng, count=51, samples=int(rng.integers(40, 110))) for action in actions]
    return series, pd.DataFrame({"action": actions.astype(str), "subject": numbers % 5})


def _oscillations(rng: np.random.Generator, count: int, samples: int) -> np.ndarray:
    speeds = rng.uniform(0.1, 0.5, (3, count, 1))
    phases = rng.uniform(0, 7, (3, count, 1))
    return np.sin(speeds * np.arange(samples) + phases).sum(axis=0)


def accuracy(data: Path) -> Iterator[tuple[str, float]]:
    """Each case's name and its rank-1 rate."""
    published = published_collection(data)
    yield "FutureLight, 100 splits", evaluate(published, "futurelight").rank()
    longer = load_protocol("futurelight", split={"kind": "random", "probes": 5, "repeats": 2000})
    yield "FutureLight, 2,000 splits", evaluate(published, longer).rank()

    series, labels = _hdm05(data)
    clips = [rips_diagrams(_clouds(values), links=False).rows() for values in series]
    only_h0 = [[[h0, NO_BARS] for h0, _ in clip] for clip in clips]
    only_h1 = [[[NO_BARS, h1] for _, h1 in clip] for clip in clips]
    yield "HDM05 without links, H0 alone", evaluate(as_collection(only_h0, labels), "hdm05").rank()
    yield "HDM05 without links, H1 alone", evaluate(as_collection(only_h1, labels), "hdm05").rank()


def cut_utkinect(recordings: Path, clips: Path) -> None:
    """Save each action that `actionLabel.txt` lists as `action/subject_take.npy`, at 30 frames a second."""
    _, *pieces = re.split(r"(s\d\d_e\d\d)", (recordings / "actionLabel.txt").read_text())
    for take, listing in zip(pieces[::2], pieces[1::2], strict=True):
        path = recordings / f"joints_{take}.txt"
        positions = read_motion(path).positions
        numbers = np.loadtxt(path, usecols=0)
        frame_numbers = np.linspace(numbers[0], numbers[-1], len(positions))
        for action, first, last in re.findall(r"(\w+): *(\d+) +(\d+)", listing):
            (clips / action).mkdir(parents=True, exist_ok=True)
            np.save(clips / action / take, positions[(frame_numbers >= int(first)) & (frame_numbers <= int(last))])


if __name__ == "__main__":
    folders = [Path(argument) for argument in sys.argv[1:]]
    if len(folders) == 2:
        cut_utkinect(*folders)
    else:
        for what, rate in accuracy(*folders):
            print(f"{what:<36}{rate:.1f}%")
