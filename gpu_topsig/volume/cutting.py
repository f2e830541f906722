"""Cuts a recording into movements: where its list says, or where the centre of mass accelerates."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.geometry.movements import find_movements
from gpu_topsig.volume.readers.movement_lists import MOVEMENTS_FILE, ListedMovement
from gpu_topsig.volume.voxels import Voxels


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
