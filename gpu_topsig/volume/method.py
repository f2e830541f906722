"""Activity in three dimensions: H0 of the solid that a carved figure's projections sweep out in each movement."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_topsig.backend.devices import CPU, Device
from gpu_topsig.columns import Columns, Ragged, join, join_column, offsets_of
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.geometry.cameras import Footage
from gpu_topsig.geometry.movements import find_movements
from gpu_topsig.methods.base import Computed, Context, Method, Variable
from gpu_topsig.methods.sequences import OWN_LABELS, OWN_LABELS_VARIABLE
from gpu_topsig.readers.files import Files
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.engines import check_engine
from gpu_topsig.topology.cubical.planes import directions
from gpu_topsig.topology.cubical.stacks import pack, shapes_of, working_bytes
from gpu_topsig.volume.carving.subject import carve_subject
from gpu_topsig.volume.filtrations import Filtrations, filter_solids
from gpu_topsig.volume.parameters import AUTO, SUBVOLUMES, VolumeParameters
from gpu_topsig.volume.readers import recordings
from gpu_topsig.volume.readers.recordings import MOVEMENTS, Movement
from gpu_topsig.volume.voxels import Voxels, thirds

if TYPE_CHECKING:
    from gpu_topsig.recognition.matchers.base import Matcher


@dataclass(frozen=True)
class Recording:
    content: Footage | Voxels
    listed: list[Movement] | None

    def figure(self, parameters: VolumeParameters, device: Device = CPU) -> Voxels:
        """The frames that have a figure."""
        voxels = self.content
        if isinstance(voxels, Footage):
            voxels = carve_subject(
                voxels, parameters.voxel, parameters.units, parameters.up, parameters.seen_by, device
            )
        return voxels[voxels.cells.lengths > 0]

    def movements(self, figure: Voxels, parameters: VolumeParameters) -> list[Voxels]:
        if len(figure) < 2:
            raise EmptySequenceError(f"{len(figure)} of {len(self.content)} frames have a figure; two are needed.")
        if self.listed:
            return [figure[self._span(figure.numbers, movement)] for movement in self.listed]
        if parameters.cut == "never":
            return [figure]
        spans = find_movements(figure.centres_of_mass(), figure.numbers, parameters.spacing * parameters.rate)
        return [figure[span] for span in spans]

    @staticmethod
    def _span(numbers: np.ndarray, movement: Movement) -> slice:
        start, stop = np.searchsorted(numbers, [movement.first, movement.last + 1])
        if stop - start < 2:
            raise InputError(
                f"{MOVEMENTS} lists frames {movement.first} to {movement.last}, of which {stop - start} have a figure; "
                f"two are needed. The figure is in frames {numbers[0]} to {numbers[-1]}."
            )
        return slice(start, stop)


def read_recording(files: Files, parameters: VolumeParameters) -> Recording:
    listed = recordings.read_movements(files) if parameters.cut == AUTO else None
    content = recordings.read_recording(files, parameters.voxel, parameters.units, parameters.up, parameters.invert)
    return Recording(content, listed)


class Volume(Method[VolumeParameters]):
    name = "volume"
    version = 1
    parameters = VolumeParameters
    reader = recordings
    reading_parameters = ("invert", "voxel", "units", "up", "cut")
    derived_parameters = ("windows",)
    facts = ("first_frame", "last_frame", "frames", "gaps", "voxels")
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
            "facts": self.facts_variable(),
            OWN_LABELS: OWN_LABELS_VARIABLE,
        }

    def derived_variables(self, parameters: VolumeParameters) -> dict[str, Variable]:
        sizes = {"plane": len(parameters.filtrations), "dimension": 1, "entry": 2 * parameters.windows}
        return {"signature": Variable(np.int32, "Bars alive throughout each window, and born in it.", sizes, True)}

    def coordinates(self, parameters: VolumeParameters) -> dict[str, Sequence[Any]]:
        return {"plane": parameters.filtrations, "dimension": (0,)}

    def check(self, parameters: VolumeParameters, engine: str) -> None:
        check_engine(engine, parameters.planes)

    def load(self, files: Files, parameters: VolumeParameters) -> Columns:
        row = np.empty(1, object)
        row[0] = read_recording(files, parameters)
        return {"recording": row}

    def compute(self, loaded: Columns, configurations: Sequence[VolumeParameters], context: Context) -> Computed:
        """Recordings are carved one by one, as each fills a device by itself."""
        shared = join([_one_row(recording, configurations[0], context) for recording in loaded["recording"]])
        with context.stage("vectors"):
            return Computed(shared, self.derive(shared, configurations))

    def derive(self, shared: Columns, configurations: Sequence[VolumeParameters]) -> list[Columns]:
        counts = shared["bar_counts"]
        filtrations = Filtrations.checked(
            shared["bars"].values, counts.values, shared["cells"].values, shared["level_counts"].values
        )
        vectors = (filtrations.vectors(parameters.windows) for parameters in configurations)
        return [{"signature": Ragged(v.reshape(*counts.values.shape, 1, -1), counts.offsets)} for v in vectors]

    def matchers(self) -> Sequence[type["Matcher"]]:
        """None tries a mirror image, which would turn a forehand into a backhand."""
        from gpu_topsig.recognition.matchers.counts import Angle, Cosine  # late, as a sweep's workers need none
        from gpu_topsig.recognition.matchers.learned import Learned

        return Cosine, Angle, Learned

    def diagrams(self, shared: Columns, parameters: VolumeParameters) -> list[dict[str, list[np.ndarray]]]:
        """In metres, or in frames for the sub-volumes."""
        levels, names = shared["bars"].values, parameters.filtrations
        bars = iter(Ragged(np.where(levels == NEVER, np.inf, levels), offsets_of(shared["bar_counts"].ravel())))
        steps = parameters.voxel / np.linalg.norm(directions(parameters.planes), axis=1)
        scales = [*steps, *[1] * len(SUBVOLUMES) * parameters.subvolumes] * len(parameters.views)
        return [
            {name: [next(bars) * scale] for name, scale in zip(names, scales, strict=True)}
            for _ in shared["bar_counts"]
        ]


def _one_row(recording: Recording, parameters: VolumeParameters, context: Context) -> Columns:
    with context.stage("carve"):
        figure = recording.figure(parameters, context.device)
    with context.stage("align"):
        movements = recording.movements(figure, parameters)
        stacks = [movement.stack(view) for movement in movements for view in parameters.views]
    with context.stage("barcodes"):
        bars, cells = _filter(stacks, parameters, context)
    items = {
        "bars": bars.values,
        "bar_counts": bars.lengths.reshape(len(movements), -1),
        "cells": cells.values,
        "level_counts": cells.lengths.reshape(len(movements), -1),
        "facts": np.array([_facts(movement) for movement in movements]),
    }
    labels = json.dumps([movement.labels for movement in recording.listed]) if recording.listed else ""
    return {name: Ragged.from_rows([values]) for name, values in items.items()} | {
        OWN_LABELS: np.array([labels], object)
    }


def _filter(stacks: list[np.ndarray], parameters: VolumeParameters, context: Context) -> list[Ragged]:
    """The bars and the cells of each stack's planes, and then of its sub-volumes."""

    def filter_all(solids: list[np.ndarray], planes: Sequence[str]) -> list[Filtrations]:
        return context.device.map_batches(
            lambda span: filter_solids(pack(solids[span], context.device), planes, context.engine),
            working_bytes(shapes_of(solids)),
        )

    found = filter_all(stacks, parameters.planes)
    order = np.arange(len(stacks) * len(parameters.planes)).reshape(len(stacks), -1)
    if parameters.subvolumes:
        # With time along the columns, its plane is "left", which the fast engine has.
        found += filter_all([part.transpose() for stack in stacks for part in thirds(stack)], ["left"])
        order = np.hstack([order, order.size + np.arange(len(stacks) * len(SUBVOLUMES)).reshape(len(stacks), -1)])
    return [join_column(pieces)[order.ravel()] for pieces in zip(*found, strict=True)]


def _facts(movement: Voxels) -> list[int]:
    first, last, frames = movement.numbers[0], movement.numbers[-1], len(movement)
    return [first, last, frames, last + 1 - first - frames, len(movement.cells.values) // frames]
