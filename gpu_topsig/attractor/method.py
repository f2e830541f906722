"""The persistence of attractors: Rips diagrams of the delay embedding of each of a clip's series."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gpu_topsig.attractor.chaos import INVARIANTS, chaotic_invariants
from gpu_topsig.attractor.embedding import embed, thin
from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.readers import clips as motion
from gpu_topsig.attractor.series import Series, scalar_series
from gpu_topsig.columns import Columns, Ragged, join
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Computed, Context, Method, Variable
from gpu_topsig.readers.files import Files
from gpu_topsig.topology.cubical.engines import check_engine
from gpu_topsig.topology.rips.diagrams import rips_diagrams
from gpu_topsig.topology.wasserstein import Diagrams

if TYPE_CHECKING:
    from gpu_topsig.recognition.matchers.base import Matcher

MAX_SERIES = 3000


class Attractor(Method[AttractorParameters]):
    name = "attractor"
    version = 1
    parameters = AttractorParameters
    reader = motion
    reading_parameters = ("joints", "frame", "scale", "rate", "input_rate", "max_gap")
    facts = ("frames", "filled", "series", "points", "stride")
    compared = ("bars", "bar_counts", "series_names")

    def shared_variables(self, parameters: AttractorParameters) -> dict[str, Variable]:
        return {
            "bars": Variable(np.float64, "Births and deaths, by series and dimension.", {"end": 2}, True, heavy=True),
            "bar_counts": Variable(np.int32, "How many bars each series has.", {"homology": 2}, ragged=True),
            "series_names": Variable(np.uint8, "The series' names in UTF-8, a line for each.", ragged=True),
            "invariants": Variable(
                np.float32, "Each series' chaotic invariants.", {"invariant": len(INVARIANTS)}, True
            ),
            "facts": self.facts_variable(),
        }

    def check(self, parameters: AttractorParameters, engine: str) -> None:
        check_engine(engine)

    def load(self, files: Files, parameters: AttractorParameters) -> Columns:
        clip = motion.decode(files, parameters.input_rate)
        series = series_of(clip, parameters)
        return {
            "values": Ragged.from_rows([series.values.ravel()]),
            "series_names": pack_names(series.names),
            "facts": np.array([[len(clip.positions), series.filled, len(series.names)]], np.int32),
        }

    def compute(self, loaded: Columns, configurations: Sequence[AttractorParameters], context: Context) -> Computed:
        rows = [
            _compute_clip(values.reshape(facts[-1], -1), facts, configurations[0], context)
            for values, facts in zip(loaded["values"], loaded["facts"], strict=True)
        ]
        return Computed(join(rows) | {"series_names": loaded["series_names"]}, [{} for _ in configurations])

    def matchers(self) -> Sequence[type["Matcher"]]:
        from gpu_topsig.attractor.matchers import MATCHERS  # late, so that a sweep's workers import none of recognition

        return MATCHERS

    def diagrams(self, shared: Columns, parameters: AttractorParameters) -> list[dict[str, list[np.ndarray]]]:
        rows = zip(shared["series_names"], shared["bars"], shared["bar_counts"], strict=True)
        return [by_name(unpack_names(names), Diagrams(bars, counts)) for names, bars, counts in rows]


def series_of(clip: Motion, parameters: AttractorParameters) -> Series:
    series = scalar_series(
        clip, parameters.joints, parameters.frame, parameters.scale, parameters.rate, parameters.max_gap
    )
    if len(series.names) > MAX_SERIES:
        raise InputError(
            f"It has {len(series.names):,} series; a clip may have {MAX_SERIES:,}. Time is its first axis."
        )
    return series


def clouds_of(values: np.ndarray, parameters: AttractorParameters) -> tuple[np.ndarray, int]:
    """The attractors (series, point, coordinate), and how many samples apart their points are."""
    return thin(embed(values, parameters.dimension, parameters.delay_samples), parameters.max_points)


def _compute_clip(values: np.ndarray, facts: np.ndarray, parameters: AttractorParameters, context: Context) -> Columns:
    clouds, stride = clouds_of(values, parameters)
    with context.stage("barcodes"):
        diagrams = rips_diagrams(clouds, parameters.temporal_links, context.engine)
    with context.stage("invariants"):
        invariants = chaotic_invariants(clouds, parameters.dimension * parameters.delay_samples // stride)
        invariants[:, 0] *= parameters.rate / stride
    return {
        "bars": Ragged.from_rows([diagrams.bars]),
        "bar_counts": Ragged.from_rows([diagrams.counts.astype(np.int32)]),
        "invariants": Ragged.from_rows([invariants.astype(np.float32)]),
        "facts": np.array([[*facts, clouds.shape[1], stride]], np.int32),
    }


def by_name(names: Sequence[str], diagrams: Diagrams) -> dict[str, list[np.ndarray]]:
    """From a row of diagrams for each series."""
    return dict(zip(names, diagrams.rows(), strict=True))


def pack_names(names: Sequence[str]) -> Ragged:
    return Ragged.from_rows([np.frombuffer("\n".join(names).encode(), np.uint8)])


def unpack_names(packed: np.ndarray) -> list[str]:
    return packed.tobytes().decode().split("\n")


def require_same_series(*batches: Columns) -> None:
    """Clips are compared series by series, and theirs are in order of name."""
    columns = [batch["series_names"] for batch in batches if len(batch["series_names"])]
    first = columns[0][0].tobytes() if columns else b""
    if all(column.values.tobytes() == first * len(column) for column in columns):
        return
    lists = [set(unpack_names(names)) for names in {n.tobytes(): n for column in columns for n in column}.values()]
    joints = [{re.sub(r"\.[xyz]$", "", name) for name in names} for names in lists]
    shared = set.intersection(*joints)
    others = sorted(set.union(*joints) - shared or set.union(*lists) - set.intersection(*lists))
    advice = f"Run with joints=[{','.join(sorted(shared))}], which all have." if shared else "They share none."
    raise InputError(f"These clips cannot be compared, as only some have {', '.join(others)}. {advice}")


def stored_diagrams(clips: Columns) -> Diagrams:
    """A row of H0 and H1 diagrams, series by series, for each clip. The clips must have the same series."""
    counts = clips["bar_counts"]
    if len(set(counts.lengths.tolist())) > 1:
        raise InputError("These diagrams are damaged: their counts do not match their series.")
    return Diagrams(clips["bars"].values, counts.values.reshape(len(counts), 2 * counts.lengths.max(initial=0)))
