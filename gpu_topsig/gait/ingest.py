"""The method behind `ingest`, which stops at cropped masks so that later sweeps need not decode."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from gpu_topsig.columns import Columns
from gpu_topsig.errors import InputError
from gpu_topsig.gait import costs
from gpu_topsig.gait.masks import BOX_FIELDS, UNKNOWN
from gpu_topsig.gait.parameters import MaskParameters
from gpu_topsig.gait.pipeline import LATER_FACTS, MASK_FACTS, frames_to_masks
from gpu_topsig.gait.readers import silhouettes
from gpu_topsig.geometry.figure import crop_frames
from gpu_topsig.methods.base import FACTS, Computed, Context, Method, NamedDiagrams, Variable
from gpu_topsig.readers.files import Files

if TYPE_CHECKING:
    from gpu_topsig.recognition.matchers.base import Matcher

P = TypeVar("P", bound=MaskParameters)


class SilhouetteMethod(Method[P]):
    """What the methods that read silhouettes share: `load` gives cropped masks."""

    reader = silhouettes
    reading_parameters = tuple(MaskParameters.names())
    short_means = "shorter than a stride"

    def load(self, files: Files, parameters: P) -> Columns:
        frames = silhouettes.open_frames(files, parameters.reading)
        return frames_to_masks(
            frames.pictures, invert=parameters.invert, gaps=frames.gaps, least_quality=parameters.least_quality
        )

    def seconds_from_files(self, files: Files, parameter_sets: Sequence[P]) -> float:
        return costs.seconds_from_files(files, parameter_sets)

    def seconds_from_facts(self, facts: Mapping[str, np.ndarray], parameter_sets: Sequence[P]) -> float:
        return costs.seconds_from_frames(int(facts["frames"].sum()), parameter_sets)

    def is_short(self, facts: Mapping[str, np.ndarray]) -> np.ndarray:
        return facts["short"] == 1

    def may_face_either_way(self, facts: Mapping[str, np.ndarray], parameters: P) -> np.ndarray:
        return facts["direction"] == UNKNOWN


class Ingest(SilhouetteMethod[MaskParameters]):
    """Stores each sequence's masks. Its matchers are the comparison methods, which use no topology."""

    name = "masks"
    version = 4
    parameters = MaskParameters
    facts = MASK_FACTS
    added_in = MappingProxyType(dict.fromkeys(LATER_FACTS, 2))

    def shared_variables(self, parameters: MaskParameters) -> dict[str, Variable]:
        box_fields = {"field": len(BOX_FIELDS)}
        return {
            "boxes": Variable(np.int32, f"For each frame: {', '.join(BOX_FIELDS)}.", box_fields, ragged=True),
            "bits": Variable(np.uint64, "Each frame's rows, width // 64 + 1 words a row.", ragged=True, heavy=True),
            FACTS: self.facts_variable(),
        }

    def compute(self, loaded: Columns, configurations: Sequence[MaskParameters], context: Context) -> Computed:
        return Computed(loaded)

    def kernels(self) -> Sequence[Callable[..., object]]:
        return [crop_frames]

    def matchers(self) -> Sequence[type[Matcher]]:
        from gpu_topsig.gait.baselines import MATCHERS  # late, so that a sweep's workers import none of recognition

        return MATCHERS

    def diagrams(self, shared: Columns, parameters: MaskParameters) -> list[NamedDiagrams]:
        raise InputError("A store of masks has no barcodes. Give it to `run` as the input.")
