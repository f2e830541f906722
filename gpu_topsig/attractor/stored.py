"""Clips' diagrams as a store keeps them, and the way back.

Each clip has a row of three ragged columns: "series_names", then "bar_counts" with an (H0, H1) pair for each
series, and "bars" with the bars of all those diagrams in turn. Clips in one store may have different series.
"""

import re
from collections.abc import Sequence

import numpy as np

from gpu_topsig.columns import Columns, Ragged, ragged
from gpu_topsig.errors import InputError, UnlikeSequencesError
from gpu_topsig.methods.base import NamedDiagrams
from gpu_topsig.topology.wasserstein import Diagrams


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


def diagrams_by_clip(clips: Columns) -> Diagrams:
    """A row for each clip, of the H0 and H1 diagrams of each series in turn. The clips must have the same series."""
    counts = ragged(clips["bar_counts"])
    if len(set(counts.lengths.tolist())) > 1:
        raise InputError("These diagrams are damaged: their counts do not match their series.")
    diagrams_per_clip = 2 * counts.lengths.max(initial=0)
    return Diagrams(ragged(clips["bars"]).values, counts.values.reshape(len(counts), diagrams_per_clip))


def require_same_series(*batches: Columns) -> None:
    """Refuse clips whose series differ, since clips are compared series by series."""
    columns = [ragged(batch["series_names"]) for batch in batches if len(batch["series_names"])]
    if not columns:
        return
    first_row = columns[0][0].tobytes()
    if all(column.values.tobytes() == first_row * len(column) for column in columns):
        return
    distinct_rows = {row.tobytes(): row for column in columns for row in column}
    series_sets = [set(unpack_names(row)) for row in distinct_rows.values()]
    raise UnlikeSequencesError(_how_they_differ(series_sets), "series_names")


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
