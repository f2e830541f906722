"""Decoding silhouettes into cropped masks: the first step of gait, and all that `ingest` does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_topsig.columns import Columns
from gpu_topsig.geometry.masks import BOX_FIELDS, crop
from gpu_topsig.methods.base import Computed, Context, Method, Variable
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.readers import silhouettes
from gpu_topsig.readers.files import Files


@dataclass(frozen=True)
class MaskParameters(Parameters):
    invert: bool = False
    pickle: str = ""  # part of a name, to choose among several pickles in a folder


MASK_FACTS = ("frames", "dropped", "gaps", "direction", "short")


def load_masks(files: Files, parameters: MaskParameters) -> Columns:
    frames = silhouettes.open_frames(files, parameters.pickle)
    cropped = crop(frames.pictures, parameters.invert and frames.invertible)
    facts = [len(cropped.masks.boxes.values), cropped.dropped, frames.gaps, cropped.direction, cropped.short]
    return {"boxes": cropped.masks.boxes, "bits": cropped.masks.bits, "facts": np.array([facts], np.int32)}


class Ingest(Method):
    name = "masks"
    version = 1
    parameters = MaskParameters
    reader = silhouettes
    reading_parameters = tuple(MaskParameters.names())
    facts = MASK_FACTS
    uses_gpu = False

    def shared_variables(self, parameters: MaskParameters) -> dict[str, Variable]:
        return {
            "boxes": Variable(np.int32, f"For each frame: {', '.join(BOX_FIELDS)}.", {"field": 5}, ragged=True),
            "bits": Variable(np.uint64, "Each frame's rows, width // 64 + 1 words a row.", ragged=True, heavy=True),
            "facts": self.facts_variable(),
        }

    def load(self, files: Files, parameters: MaskParameters) -> Columns:
        return load_masks(files, parameters)

    def compute(self, loaded: Columns, configurations: Sequence[Any], context: Context) -> Computed:
        return Computed(loaded, [{} for _ in configurations])
