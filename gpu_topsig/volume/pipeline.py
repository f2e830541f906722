"""From a recording to a signature for each movement. The sweep and the array functions both come through here.

Results are *columns*: arrays with a row for each recording, named as a store names them.
"""

import json
from collections.abc import Sequence

import numpy as np

from gpu_topsig.backend.devices import Device
from gpu_topsig.columns import Columns, Ragged, dense, offsets_of, ragged
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.geometry.movements import find_movements
from gpu_topsig.masks.quality import not_a_figure, quality_of_masks
from gpu_topsig.methods.base import FACTS, Context, NamedDiagrams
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


def recording_to_columns(recording: Recording, parameters: VolumeParameters, context: Context) -> Columns:
    """One recording's barcodes, facts and labels, as one row."""
    with context.stage("carve"):
        figure = recording_to_figure(recording, parameters, context.device)
    with context.stage("align"):
        movements = figure_to_movements(figure, recording, parameters)
        stacks = [movement.stack(view) for movement in movements for view in parameters.views]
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


def recording_to_figure(recording: Recording, parameters: VolumeParameters, device: Device) -> Voxels:
    """Carve the subject, unless the recording is voxels already. Frames without a figure are left out."""
    if isinstance(recording.content, Footage):
        figure = carve_subject(recording.content, parameters, device)
    else:
        figure = recording.content
    return figure[figure.cells.lengths > 0]


def figure_to_movements(figure: Voxels, recording: Recording, parameters: VolumeParameters) -> list[Voxels]:
    """Cut a recording's figure into movements: where its list says, or where the centre of mass accelerates."""
    if len(figure) < 2:
        raise EmptySequenceError(f"{len(figure)} of {len(recording.content)} frames have a figure; two are needed.")
    if recording.listed:
        return [_as_listed(figure, movement) for movement in recording.listed]
    if parameters.cut == "never":
        return [figure]
    spans = find_movements(figure.centres_of_mass(), figure.numbers, parameters.spacing * parameters.rate)
    return [figure[span] for span in spans]


def _as_listed(figure: Voxels, movement: ListedMovement) -> Voxels:
    start, stop = np.searchsorted(figure.numbers, [movement.first, movement.last + 1])
    if stop - start < 2:
        raise InputError(
            f"{MOVEMENTS_FILE} lists frames {movement.first} to {movement.last}, of which {stop - start} have a "
            f"figure; two are needed. The figure is in frames {figure.numbers[0]} to {figure.numbers[-1]}."
        )
    return figure[start:stop]


def qualities(stacks: Sequence[np.ndarray], least_quality: int) -> list[int]:
    """Each movement's quality, from one view of it. A recording is refused if any is not of a figure."""
    scores = [quality_of_masks(stack) for stack in stacks]
    if min(scores) < least_quality:
        raise EmptySequenceError(not_a_figure(min(scores), least_quality))
    return scores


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


def _facts_of(movement: Voxels, quality: int) -> list[int]:
    """Its `MOVEMENT_FACTS`, in order."""
    first, last = movement.numbers[[0, -1]]
    frames = len(movement)
    gaps = last + 1 - first - frames
    return [first, last, frames, gaps, len(movement.cells.values) // frames, quality]


# From stored barcodes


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


def columns_to_diagrams(shared: Columns, parameters: VolumeParameters) -> list[NamedDiagrams]:
    """Each movement's barcodes in metres, or in frames for sub-volumes, from columns with a row for each movement."""
    sizes = list(parameters.voxel / np.linalg.norm(directions(parameters.planes), axis=1))  # of one level
    if parameters.subvolumes:
        sizes.extend(1.0 for _ in SUBVOLUMES)
    level_sizes = dict(zip(parameters.filtrations, sizes * len(parameters.views), strict=True))
    levels = ragged(shared["bars"]).values
    bar_counts = dense(shared["bar_counts"])
    barcodes = iter(Ragged(np.where(levels == NEVER, np.inf, levels), offsets_of(bar_counts.ravel())))
    return [{name: [next(barcodes) * size] for name, size in level_sizes.items()} for _ in bar_counts]
