"""Gradient energy: each frame's squared gradient in eight directions, added over time in the cells of the body's grid.

It is the located signature's closest rival. Both count local shapes of the outline in the same cells, and both are
blurred and matched alike, so the difference between them is what topology adds.
"""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, Int, Pointer, tail
from gpu_topsig.columns import Columns
from gpu_topsig.gait.baselines.maps import MapMatcher
from gpu_topsig.gait.body_grid import GRID_COLUMNS, GRID_ROWS, BodyGrid
from gpu_topsig.gait.matchers.band_learning import LearnedBandMatcher
from gpu_topsig.gait.matchers.located import fixed_maps, maps_to_learn_from
from gpu_topsig.gait.matchers.poses import PoseAndBandMatcher

DIRECTIONS = 8  # from rightward, turning downward
STEEPEST = 4  # Sobel's operator gives -4 to 4 on a binary picture
SLOPES = 2 * STEEPEST + 1
FLAT = STEEPEST * SLOPES + STEEPEST  # gradients are numbered by their downward slope, and then their rightward one
MARGIN = 2  # of blank pixels, so that the gradient just outside the figure counts too


class _OfGradients(MapMatcher):
    """Its channels are the directions."""

    def map_of(self, stack: np.ndarray, grid: BodyGrid) -> np.ndarray:
        _frames, rows, columns = stack.shape
        padded = np.pad(stack, [(0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)]).view(np.int8)
        cell_rows = grid.cell_rows(np.arange(-MARGIN, rows + MARGIN))
        cell_columns = grid.cell_columns(np.arange(-MARGIN, columns + MARGIN) - grid.centres[0])
        counts = count_gradients(np.ascontiguousarray(padded), cell_rows, cell_columns)
        return counts @ _energy_of_gradients()

    def mirrored_channels(self) -> Sequence[int]:
        return [(DIRECTIONS // 2 - direction) % DIRECTIONS for direction in range(DIRECTIONS)]


class GradientEnergy(_OfGradients, PoseAndBandMatcher):
    """Blurred square roots of the energy, compared band by band."""

    name = "gradient"

    def maps(self, stored: Columns) -> np.ndarray:
        return fixed_maps(super().maps(stored))


class LearnedGradientEnergy(_OfGradients, LearnedBandMatcher):
    """The same, under the learner that located signatures have."""

    name = "gradient-learned"
    version = 3  # version 2 learned from finer maps

    def maps(self, stored: Columns) -> np.ndarray:
        return maps_to_learn_from(super().maps(stored))


@kernel
def count_gradients(frames: Array, cell_rows: Array, cell_columns: Array) -> Array:
    """How often each Sobel gradient occurs in each cell: (cell row, cell column, gradient)."""
    counts = np.zeros((GRID_ROWS, GRID_COLUMNS, SLOPES * SLOPES), np.float32)
    frame_count, rows, columns = frames.shape
    gradients = np.empty(columns - 2, np.int8)
    for frame in range(frame_count):
        for row in range(1, rows - 1):
            _number_gradients(tail(frames, (frame * rows + row - 1) * columns), columns, gradients)
            for column in range(columns - 2):
                if gradients[column] != FLAT:
                    counts[cell_rows[row], cell_columns[column + 1], gradients[column]] += 1
    return counts


@step
def _number_gradients(above: Pointer, columns: Int, gradients: Array) -> None:
    """Write the gradient's number for each inner pixel of the row below this one. The CPU vectorises this loop."""
    here = tail(above, columns)
    below = tail(here, columns)
    for left in range(columns - 2):
        middle = left + 1
        right = left + 2
        falling = below[right] - above[left]
        rising = above[right] - below[left]
        rightward = falling + rising + 2 * (here[right] - here[left])
        downward = falling - rising + 2 * (below[middle] - above[middle])
        gradients[left] = FLAT + SLOPES * downward + rightward


def _energy_of_gradients() -> np.ndarray:
    """For each gradient and direction: the square of the slope along it, where it goes up."""
    downward, rightward = np.indices((SLOPES, SLOPES)).reshape(2, -1, 1) - STEEPEST
    angles = 2 * np.pi * np.arange(DIRECTIONS) / DIRECTIONS
    slopes = rightward * np.cos(angles) + downward * np.sin(angles)
    return (slopes.clip(0) ** 2).astype(np.float32)
