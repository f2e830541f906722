"""Clips' diagrams as a store keeps them, and the way back.

Each clip has a row of three ragged columns: "series_names", then "bar_counts" with an (H0, H1) pair for each
series, and "bars" with the bars of all those diagrams in turn. Clips in one store may have different series.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from gpu_topsig.attractor.joints import find_joints
from gpu_topsig.attractor.motion import Motion
from gpu_topsig.columns import Columns, Ragged, offsets_of, ragged
from gpu_topsig.errors import InputError, UnlikeSequencesError
from gpu_topsig.methods.base import NamedDiagrams
from gpu_topsig.topology.wasserstein import Diagrams

SeriesSet: TypeAlias = tuple[str, ...]  # the names of one clip's series


def pack_names(names: Sequence[str]) -> Ragged:
    """One clip's row of "series_names"."""
    return Ragged.from_rows([np.frombuffer("\n".join(names).encode(), np.uint8)])


def unpack_names(packed: np.ndarray) -> list[str]:
    """The names in one row of "series_names"."""
    return packed.tobytes().decode().split("\n")


def diagrams_to_columns(diagrams: Diagrams) -> Columns:
    """One clip's row of "bars" and "bar_counts", from a row of diagrams for each of its series."""
    return {
        "bars": Ragged.from_rows([diagrams.bars]),
        "bar_counts": Ragged.from_rows([diagrams.counts.astype(np.int32)]),
    }


def by_name(names: Sequence[str], diagrams: Diagrams) -> NamedDiagrams:
    """One clip's diagrams by the name of their series, from a row of diagrams for each."""
    return dict(zip(names, diagrams.rows(), strict=True))


def named_diagrams(clips: Columns) -> list[NamedDiagrams]:
    """For each clip, its diagrams by the name of their series."""
    rows = zip(clips["series_names"], clips["bars"], clips["bar_counts"], strict=True)
    return [by_name(unpack_names(names), Diagrams(bars, counts)) for names, bars, counts in rows]


def diagrams_by_series(clips: Columns) -> Diagrams:
    """A row of an H0 and an H1 diagram for each series of each clip in turn."""
    return Diagrams(ragged(clips["bars"]).values, ragged(clips["bar_counts"]).values)


def diagrams_by_clip(clips: Columns, series: np.ndarray) -> Diagrams:
    """A row for each clip, of the H0 and H1 diagrams of the series at these places. All must have the same series."""
    counts = ragged(clips["bar_counts"])
    if len(set(counts.lengths.tolist())) > 1:
        raise InputError("These diagrams are damaged: their counts do not match their series.")
    every = Diagrams(ragged(clips["bars"]).values, counts.values.reshape(len(counts), -1))
    if np.array_equal(series, np.arange(counts.lengths[0])):
        return every
    kept = (counts.offsets[:-1, None] + series).ravel()
    bars = Ragged(every.bars, offsets_of(counts.values.sum(axis=1)))[kept]
    return Diagrams(bars.values, counts.values[kept].reshape(len(counts), -1))


def by_series_set(clips: Columns) -> dict[SeriesSet, np.ndarray]:
    """The rows of the clips that have each set of series."""
    column = ragged(clips["series_names"])
    if len(column) and column.values.tobytes() == column[0].tobytes() * len(column):  # as in most stores
        return {tuple(unpack_names(column[0])): np.arange(len(column))}
    rows = defaultdict(list)
    for row, packed in enumerate(column):
        rows[packed.tobytes()].append(row)
    return {tuple(unpack_names(column[same[0]])): np.array(same) for same in rows.values()}


@lru_cache(4096)
def shared_series(first: SeriesSet, second: SeriesSet) -> tuple[np.ndarray, np.ndarray]:
    """Where the series that two clips share are in each. They must be most of each clip's, and be measured alike."""
    _, in_first, in_second = np.intersect1d(first, second, return_indices=True)
    if first != second and (2 * len(in_first) <= max(len(first), len(second)) or _basis(first) != _basis(second)):
        raise UnlikeSequencesError(_how_they_differ([set(first), set(second)]), "series_names")
    return np.sort(in_first), in_second[in_first.argsort()]


def require_same_series(clips: Columns) -> None:
    """Refuse clips whose series differ, for what needs one vector of a fixed size for each."""
    series_sets = by_series_set(clips)
    if len(series_sets) > 1:
        raise UnlikeSequencesError(_how_they_differ([set(names) for names in series_sets]), "series_names")


@lru_cache(1024)
def _basis(series: SeriesSet) -> tuple[object, ...]:
    """Whether these series are in space, are seen from the hips, and are in legs."""
    joints = tuple(dict.fromkeys(map(_joint_of, series)))
    if len({joint.rstrip("0123456789") for joint in joints}) == 1:
        return series  # a number may mean another joint in a clip that has more
    named = find_joints(Motion(np.zeros((1, len(joints), 3)), joints, parents=()))
    return any(name.endswith(".z") for name in series), *named.basis


def _how_they_differ(series_sets: list[set[str]]) -> str:
    joint_sets = [{_joint_of(name) for name in names} for names in series_sets]
    shared = set.intersection(*joint_sets)
    differing = set.union(*joint_sets) - shared
    if not differing:  # the same name is a joint in one clip, and a plain series in another
        differing = set.union(*series_sets) - set.intersection(*series_sets)
    advice = f"Run with joints=[{','.join(sorted(shared))}], which all have." if shared else "They share none."
    return f"These clips cannot be compared, as only some have {', '.join(sorted(differing))}. {advice}"


def _joint_of(series_name: str) -> str:
    return re.sub(r"\.[xyz]$", "", series_name)
