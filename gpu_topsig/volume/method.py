"""The volume method, as a sweep and a store see it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from gpu_topsig.backend.trust import SelfCheck
from gpu_topsig.columns import Columns, dense, join
from gpu_topsig.methods.base import FACTS, Computed, Context, Method, NamedDiagrams, Variable
from gpu_topsig.methods.parameters import FootageParameters
from gpu_topsig.methods.sequences import OWN_LABELS, OWN_LABELS_VARIABLE
from gpu_topsig.readers.files import Files
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.engines import check_engine
from gpu_topsig.topology.engines import Engine
from gpu_topsig.volume import pipeline
from gpu_topsig.volume.filtrations import count_cells
from gpu_topsig.volume.parameters import VolumeParameters
from gpu_topsig.volume.readers import recordings
from gpu_topsig.volume.self_check import SELF_CHECKS

if TYPE_CHECKING:
    from gpu_topsig.recognition.matchers.base import Matcher


class Volume(Method[VolumeParameters]):
    """The signature of each movement in a recording: H0 of the solid that the carved figure's projections sweep out."""

    name = "volume"
    version = 4
    parameters = VolumeParameters
    reader = recordings
    reading_parameters = ("invert", "voxel", "units", "up", "cut", *FootageParameters.names())
    derived_parameters = ("windows",)
    facts = pipeline.MOVEMENT_FACTS
    added_in = MappingProxyType({"quality": 2})
    compared = ("signature",)
    several = True
    uses_gpu = True

    def shared_variables(self, parameters: VolumeParameters) -> dict[str, Variable]:
        planes = {"plane": len(parameters.filtrations)}
        levels = f"Birth and death levels; {NEVER} is never."
        return {
            "bars": Variable(np.uint16, levels, {"end": 2}, ragged=True, counted_by="bar_counts"),
            "bar_counts": Variable(np.int32, "How many bars each barcode has.", planes, ragged=True),
            "cells": Variable(np.int32, "How many cells enter at each level.", ragged=True, counted_by="level_counts"),
            "level_counts": Variable(np.int32, "How many levels each filtration has.", planes, ragged=True),
            FACTS: self.facts_variable(),
            OWN_LABELS: OWN_LABELS_VARIABLE,
        }

    def derived_variables(self, parameters: VolumeParameters) -> dict[str, Variable]:
        description = "Bars alive throughout each window, and born in it."
        sizes = {"plane": len(parameters.filtrations), "dimension": 1, "entry": 2 * parameters.windows}
        return {"signature": Variable(np.int32, description, sizes, ragged=True)}

    def coordinates(self, parameters: VolumeParameters) -> dict[str, Sequence[str | int]]:
        return {"plane": parameters.filtrations, "dimension": (0,)}

    def check(self, parameters: VolumeParameters, engine: Engine) -> None:
        check_engine(engine, parameters.planes)

    def load(self, files: Files, parameters: VolumeParameters) -> Columns:
        return {"recording": np.array([recordings.read_recording(files, parameters)], object)}

    def compute(self, loaded: Columns, configurations: Sequence[VolumeParameters], context: Context) -> Computed:
        """Recordings are carved one by one, as each fills a device by itself."""
        batch = dense(loaded["recording"])
        shared = join([pipeline.recording_to_columns(recording, configurations[0], context) for recording in batch])
        with context.stage("vectors"):
            return Computed(shared, self.derive(shared, configurations))

    def derive(self, shared: Columns, configurations: Sequence[VolumeParameters]) -> list[Columns]:
        return pipeline.columns_to_signatures(shared, configurations)

    def self_checks(self) -> Sequence[SelfCheck]:
        return SELF_CHECKS

    def kernels(self) -> Sequence[Callable[..., object]]:
        return [count_cells]

    def matchers(self) -> Sequence[type[Matcher]]:
        """The default sums 1 - cosine over the planes, which ranks as the paper's sum of cosines does.

        None tries a mirror image, which would turn a forehand into a backhand.
        """
        # Late, so that a sweep's workers import none of recognition.
        from gpu_topsig.recognition.matchers.vectors import Angle, Cosine, Learned

        return Cosine, Angle, Learned

    def diagrams(self, shared: Columns, parameters: VolumeParameters) -> list[NamedDiagrams]:
        return pipeline.columns_to_diagrams(shared, parameters)
