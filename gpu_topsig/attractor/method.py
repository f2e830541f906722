"""The attractor method, as a sweep and a store see it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from gpu_topsig.attractor import pipeline
from gpu_topsig.attractor.chaos import INVARIANTS, measure_chaos
from gpu_topsig.attractor.parameters import SERIES_PARAMETERS, AttractorParameters
from gpu_topsig.attractor.readers import clips
from gpu_topsig.attractor.series import motion_to_series
from gpu_topsig.columns import Columns, Ragged, join
from gpu_topsig.methods.base import FACTS, Computed, Context, Method, NamedDiagrams, Variable
from gpu_topsig.readers.files import Files
from gpu_topsig.topology.engines import Engine, require_engine
from gpu_topsig.topology.wasserstein import Diagrams

if TYPE_CHECKING:
    from gpu_topsig.recognition.matchers.base import Matcher


MENDING_FACTS = ("joined", "swapped", "t_pose", "rescaled")
LOADED_FACTS = ("frames", "filled", "series", "trimmed", "lost", "people", *MENDING_FACTS)


class Attractor(Method[AttractorParameters]):
    """The persistence of attractors: Rips diagrams of the delay embedding of each of a clip's series."""

    name = "attractor"
    version = 4
    parameters = AttractorParameters
    reader = clips
    reading_parameters = SERIES_PARAMETERS
    facts = (*LOADED_FACTS, "points", "stride")
    added_in = MappingProxyType({"trimmed": 2, "lost": 2, "people": 2} | dict.fromkeys(MENDING_FACTS, 4))
    compared = ("bars", "bar_counts", "series_names")

    def shared_variables(self, parameters: AttractorParameters) -> dict[str, Variable]:
        return {
            "bars": Variable(
                np.float64, "Births and deaths, by series and dimension.", {"end": 2}, ragged=True, heavy=True
            ),
            "bar_counts": Variable(np.int32, "How many bars each series has.", {"homology": 2}, ragged=True),
            "series_names": Variable(np.uint8, "The series' names in UTF-8, a line for each.", ragged=True),
            "invariants": Variable(
                np.float32, "Each series' chaotic invariants.", {"invariant": len(INVARIANTS)}, ragged=True
            ),
            FACTS: self.facts_variable(),
        }

    def check(self, parameters: AttractorParameters, engine: Engine) -> None:
        require_engine(engine)

    def load(self, files: Files, parameters: AttractorParameters) -> Columns:
        motion = clips.decode(files, parameters)
        series = motion_to_series(motion, parameters)
        facts = {"frames": len(motion.positions), "series": len(series.names), "people": motion.people}
        facts |= asdict(series.repairs)
        return {
            "values": Ragged.from_rows([series.values.ravel()]),
            "series_names": pipeline.pack_names(series.names),
            FACTS: np.array([[facts[name] for name in LOADED_FACTS]], np.int32),
        }

    def compute(self, loaded: Columns, configurations: Sequence[AttractorParameters], context: Context) -> Computed:
        rows = [
            _compute_clip(values, facts, configurations[0], context)
            for values, facts in zip(loaded["values"], loaded[FACTS], strict=True)
        ]
        return Computed(join(rows) | {"series_names": loaded["series_names"]})

    def kernels(self) -> Sequence[Callable[..., object]]:
        return [measure_chaos]

    def matchers(self) -> Sequence[type[Matcher]]:
        from gpu_topsig.attractor.matchers import MATCHERS  # late, so that a sweep's workers import none of recognition

        return MATCHERS

    def diagrams(self, shared: Columns, parameters: AttractorParameters) -> list[NamedDiagrams]:
        rows = zip(shared["series_names"], shared["bars"], shared["bar_counts"], strict=True)
        return [pipeline.by_name(pipeline.unpack_names(names), Diagrams(bars, counts)) for names, bars, counts in rows]


def _compute_clip(values: np.ndarray, facts: np.ndarray, parameters: AttractorParameters, context: Context) -> Columns:
    """One clip's row of results, from its series laid end to end and its `LOADED_FACTS`."""
    series_count = facts[LOADED_FACTS.index("series")]
    attractors = pipeline.series_to_attractors(values.reshape(series_count, -1), parameters)
    with context.stage("barcodes"):
        diagrams = pipeline.attractors_to_diagrams(attractors, parameters, context.engine)
    with context.stage("invariants"):
        invariants = pipeline.attractors_to_invariants(attractors, parameters)
    points = attractors.clouds.shape[1]
    return {
        **pipeline.diagrams_to_columns(diagrams),
        "invariants": Ragged.from_rows([invariants.astype(np.float32)]),
        FACTS: np.array([[*facts, points, attractors.stride]], np.int32),
    }
