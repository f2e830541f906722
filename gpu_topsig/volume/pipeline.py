"""From a recording to a signature for each movement. The sweep and the array functions both come through here.

Results are *columns*: arrays with a row for each recording, named as a store names them.
"""

import json
from collections.abc import Iterable, Sequence

import numpy as np

from gpu_topsig.backend.devices import Device
from gpu_topsig.columns import Columns, Ragged, dense, join, offsets_of, ragged
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.geometry.movements import find_movements
from gpu_topsig.masks.quality import not_a_figure, quality_of_masks
from gpu_topsig.methods.base import FACTS, Computed, Context, NamedDiagrams
from gpu_topsig.methods.sequences import OWN_LABELS
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.planes import directions
from gpu_topsig.volume.filtrations import Filtrations, count_in_windows, filter_in_batches, filter_subvolumes
from gpu_topsig.volume.footage import Footage
from gpu_topsig.volume.parameters import SUBVOLUMES, VolumeParameters
from gpu_topsig.volume.readers.recordings import MOVEMENTS_FILE, ListedMovement, Recording
from gpu_topsig.volume.subject import carve_subject
from gpu_topsig.volume.voxels import Voxels

MOVEMENT_FACTS = ("first_frame", "last_frame", "frames", "gaps", "voxels", "quality")


def recording_to_figure(recording: Recording, parameters: VolumeParameters, device: Device) -> Voxels:
    """Carve the subject, unless the recording is voxels already. Frames without a figure are left out."""
    if isinstance(recording.content, Footage):
        figure = carve_subject(recording.content, parameters, device)
    else:
        figure = recording.content
    return figure[figure.cells.lengths > 0]


def figure_to_movements(figure: Voxels, recording: Recording, parameters: VolumeParameters) -> list[Voxels]:
    """Cut a recording's figure into movements."""
    if len(figure) < 2:
        raise EmptySequenceError(f"{len(figure)} of {len(recording.content)} frames have a figure; two are needed.")
    if recording.listed:
        return cut_as_listed(figure, recording.listed)
    if parameters.cut == "never":
        return [figure]
    return cut_by_motion(figure, spacing=parameters.spacing, rate=parameters.rate)


def movements_to_stacks(movements: Sequence[Voxels], parameters: VolumeParameters) -> list[np.ndarray]:
    """Project and stack each movement, from each view in turn."""
    return [movement.stack(view) for movement in movements for view in parameters.views]


def stacks_to_filtrations(stacks: Sequence[np.ndarray], parameters: VolumeParameters, context: Context) -> Filtrations:
    """For each stack in turn, the filtrations by its planes and then those of its sub-volumes."""
    by_planes = filter_in_batches(stacks, parameters.planes, context)
    if not parameters.subvolumes:
        return by_planes
    by_time = filter_subvolumes(stacks, context)
    plane_rows = np.arange(len(by_planes)).reshape(len(stacks), -1)
    time_rows = len(by_planes) + np.arange(len(by_time)).reshape(len(stacks), -1)
    stack_by_stack = np.hstack([plane_rows, time_rows]).ravel()
    return Filtrations.joined([by_planes, by_time])[stack_by_stack]


def columns_to_signatures(shared: Columns, configurations: Sequence[VolumeParameters]) -> list[Columns]:
    """The signatures under each configuration's number of windows, from stored barcodes."""
    bar_counts = ragged(shared["bar_counts"])
    filtrations = Filtrations.checked(
        bars=ragged(shared["bars"]).values,
        bar_counts=bar_counts.values,
        cells=ragged(shared["cells"]).values,
        level_counts=ragged(shared["level_counts"]).values,
    )
    movement_count, plane_count = bar_counts.values.shape
    derived: list[Columns] = []
    for parameters in configurations:
        counts = count_in_windows(filtrations, parameters.windows)
        signatures = counts.reshape(movement_count, plane_count, 1, -1)  # H0 is the only dimension
        derived.append({"signature": Ragged(signatures, bar_counts.offsets)})
    return derived


def recordings_to_signatures(
    recordings: Iterable[Recording], configurations: Sequence[VolumeParameters], context: Context
) -> Computed:
    """All the steps after reading. Recordings are carved one by one, as each fills a device by itself."""
    shared = join([_recording_to_columns(recording, configurations[0], context) for recording in recordings])
    with context.stage("vectors"):
        return Computed(shared, columns_to_signatures(shared, configurations))


def columns_to_diagrams(shared: Columns, parameters: VolumeParameters) -> list[NamedDiagrams]:
    """Each movement's barcodes in metres, or in frames for sub-volumes, from columns with a row for each movement."""
    levels = ragged(shared["bars"]).values
    bar_counts = dense(shared["bar_counts"])
    barcodes = iter(Ragged(np.where(levels == NEVER, np.inf, levels), offsets_of(bar_counts.ravel())))
    level_sizes = dict(zip(parameters.filtrations, _level_sizes(parameters), strict=True))
    diagrams = []
    for _ in range(len(bar_counts)):
        diagrams.append({name: [next(barcodes) * size] for name, size in level_sizes.items()})
    return diagrams


def _level_sizes(parameters: VolumeParameters) -> list[float]:
    """For each filtration of a movement, the distance from one level to the next."""
    sizes = list(parameters.voxel / np.linalg.norm(directions(parameters.planes), axis=1))
    if parameters.subvolumes:
        sizes.extend(1.0 for _ in SUBVOLUMES)
    return sizes * len(parameters.views)


def _recording_to_columns(recording: Recording, parameters: VolumeParameters, context: Context) -> Columns:
    """One recording's barcodes, facts and labels, as one row."""
    with context.stage("carve"):
        figure = recording_to_figure(recording, parameters, context.device)
    with context.stage("align"):
        movements = figure_to_movements(figure, recording, parameters)
        stacks = movements_to_stacks(movements, parameters)
        scores = qualities(stacks[:: len(parameters.views)], parameters.least_quality)
    with context.stage("barcodes"):
        filtrations = stacks_to_filtrations(stacks, parameters, context)
    arrays = {
        "bars": filtrations.bars.values,
        "bar_counts": filtrations.bars.lengths.reshape(len(movements), -1),
        "cells": filtrations.cells.values,
        "level_counts": filtrations.cells.lengths.reshape(len(movements), -1),
        FACTS: np.array([_facts_of(movement, score) for movement, score in zip(movements, scores, strict=True)]),
    }
    columns: Columns = {name: Ragged.from_rows([array]) for name, array in arrays.items()}
    labels = [movement.labels for movement in recording.listed]
    columns[OWN_LABELS] = np.array([json.dumps(labels) if labels else ""], object)
    return columns


def qualities(stacks: Sequence[np.ndarray], least_quality: int) -> list[int]:
    """Each movement's quality, from one view of it. A recording is refused if any is not of a figure."""
    scores = [quality_of_masks(stack) for stack in stacks]
    if min(scores) < least_quality:
        raise EmptySequenceError(not_a_figure(min(scores), least_quality))
    return scores


def _facts_of(movement: Voxels, quality: int) -> list[int]:
    first = movement.numbers[0]
    last = movement.numbers[-1]
    facts = {
        "first_frame": first,
        "last_frame": last,
        "frames": len(movement),
        "gaps": last + 1 - first - len(movement),
        "voxels": len(movement.cells.values) // len(movement),
        "quality": quality,
    }
    return [facts[name] for name in MOVEMENT_FACTS]


def cut_by_motion(figure: Voxels, *, spacing: float, rate: float) -> list[Voxels]:
    """The movements whose peaks are at least `spacing` seconds apart, at `rate` frames a second."""
    spans = find_movements(figure.centres_of_mass(), figure.numbers, spacing * rate)
    return [figure[span] for span in spans]


def cut_as_listed(figure: Voxels, listed: Sequence[ListedMovement]) -> list[Voxels]:
    """The frames of each listed movement."""
    return [figure[_span_of(movement, figure.numbers)] for movement in listed]


def _span_of(movement: ListedMovement, numbers: np.ndarray) -> slice:
    start, stop = np.searchsorted(numbers, [movement.first, movement.last + 1])
    if stop - start < 2:
        raise InputError(
            f"{MOVEMENTS_FILE} lists frames {movement.first} to {movement.last}, of which {stop - start} have a "
            f"figure; two are needed. The figure is in frames {numbers[0]} to {numbers[-1]}."
        )
    return slice(start, stop)
