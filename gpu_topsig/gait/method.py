"""The gait method, as a sweep and a store see it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from gpu_topsig.backend.devices import CPU
from gpu_topsig.backend.trust import SelfCheck
from gpu_topsig.columns import Columns
from gpu_topsig.gait import pipeline
from gpu_topsig.gait.alignment import draw
from gpu_topsig.gait.ingest import Ingest, SilhouetteMethod
from gpu_topsig.gait.located import LOCATED_SIZES
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.gait.self_check import SELF_CHECKS
from gpu_topsig.methods.base import FACTS, Computed, Context, NamedDiagrams, Variable
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.engines import check_engine
from gpu_topsig.topology.cubical.events import CORNER_PLANES, EVENT_KINDS
from gpu_topsig.topology.engines import Engine

if TYPE_CHECKING:
    from gpu_topsig.recognition.matchers.base import DistanceMatcher, Matcher
    from gpu_topsig.recognition.matches import Differences, Side


class Gait(SilhouetteMethod[GaitParameters]):
    """The signature of a periodic motion: barcodes of the surface of its stacked silhouettes."""

    name = "gait"
    version = 4  # its results include the cropped masks, so raise it whenever `Ingest.version` rises
    parameters = GaitParameters
    derived_parameters = ("windows",)
    facts = (*pipeline.MASK_FACTS, "mirrored")
    added_in = MappingProxyType(dict.fromkeys(pipeline.LATER_FACTS, 2) | {"located": 3})
    compared = ("signature",)
    barcode_arrays = ("bars", "bar_counts", "top_level")
    uses_gpu = True
    ingested_by = Ingest.name

    def shared_variables(self, parameters: GaitParameters) -> dict[str, Variable]:
        planes = len(parameters.planes)
        return {
            "bars": Variable(np.uint16, f"Birth and death levels; {NEVER} is never.", {"end": 2}, ragged=True),
            "bar_counts": Variable(np.int32, "How many bars each barcode has.", {"plane": planes, "dimension": 2}),
            "top_level": Variable(np.int32, "The greatest level.", {"plane": planes}),
            "located": Variable(
                np.int32, "Events in each cell of the body's grid.", LOCATED_SIZES, heavy=True, never_blank=True
            ),
            FACTS: self.facts_variable(),
        }

    def derived_variables(self, parameters: GaitParameters) -> dict[str, Variable]:
        description = "Bars alive at each window's start, and born in it."
        sizes = {"plane": len(parameters.planes), "dimension": 2, "entry": 2 * parameters.windows}
        return {"signature": Variable(np.int32, description, sizes, never_blank=True)}

    def retired_variables(self, version: int) -> dict[str, Variable]:
        if version != 2:
            return {}
        description = "Births, deaths and lasting loops in each cell of the body's grid."
        sizes = {"cell_row": 40, "cell_column": 32, "corner": 4, "former_event": 3}
        return {"located": Variable(np.int32, description, sizes, heavy=True, never_blank=True)}

    def coordinates(self, parameters: GaitParameters) -> dict[str, Sequence[str | int]]:
        return {"plane": parameters.planes, "dimension": (0, 1), "corner": CORNER_PLANES, "event": EVENT_KINDS}

    def check(self, parameters: GaitParameters, engine: Engine) -> None:
        check_engine(engine, parameters.planes)

    def label_used(self, parameters: GaitParameters) -> str | None:
        return parameters.mirror_label

    def compute(self, loaded: Columns, configurations: Sequence[GaitParameters], context: Context) -> Computed:
        return pipeline.masks_to_signatures(loaded, configurations, context)

    def derive(self, shared: Columns, configurations: Sequence[GaitParameters]) -> list[Columns]:
        return pipeline.barcodes_to_signatures(pipeline.columns_to_barcodes(shared), configurations)

    def self_checks(self) -> Sequence[SelfCheck]:
        return SELF_CHECKS

    def kernels(self) -> Sequence[Callable[..., object]]:
        return [draw]

    def rehearsals(self, engine: Engine) -> Sequence[Callable[[], object]]:
        return SELF_CHECKS if engine == "fast" else []

    def matchers(self) -> Sequence[type[Matcher]]:
        from gpu_topsig.gait.matchers import MATCHERS  # late, so that a sweep's workers import none of recognition

        return MATCHERS

    def diagrams(self, shared: Columns, parameters: GaitParameters) -> list[NamedDiagrams]:
        return pipeline.columns_to_barcodes(shared).diagrams(parameters.planes, parameters.height)

    def locate_differences(self, matcher: DistanceMatcher, probe: Side, entry: Side) -> Differences | None:
        from gpu_topsig.gait.differences import locate
        from gpu_topsig.gait.matchers.bands import BandMatcher

        if isinstance(matcher, BandMatcher) and "located" in matcher.arrays:
            return locate(matcher, probe, entry)
        return None

    def frames(self, loaded: Columns, parameters: GaitParameters) -> np.ndarray:
        return pipeline.masks_to_stacks(loaded, parameters, CPU).stacks.unpack(0)

    def may_face_either_way(self, facts: Mapping[str, np.ndarray], parameters: GaitParameters) -> np.ndarray:
        """Only under `mirror=auto`: any other rule says which way each sequence faces."""
        return super().may_face_either_way(facts, parameters) & (parameters.mirror == "auto")
