"""The baselines that add a sequence up over time: the gait energy image, and gradient energy.

The energy image is the mean aligned frame. Gradient energy is each frame's squared gradient in eight directions, added
in the cells of the body's grid. It is the located signature's closest rival: both count local shapes of the outline
in the same cells, and both are blurred and matched alike, so the difference between them is what topology adds.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from gpu_topsig.backend.bits import bit_at, lowest_position, without_lowest
from gpu_topsig.backend.devices import CPU
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ZERO, Array, Pointer, tail
from gpu_topsig.backend.threads import map_in_threads
from gpu_topsig.columns import Columns, dense, row_count, take
from gpu_topsig.gait.alignment import GRID_COLUMNS, GRID_ROWS, BodyGrid, masks_to_stacks
from gpu_topsig.gait.baselines.frames import (
    FULL,
    MASK_ARRAYS,
    FrameMatcher,
    FrameOptions,
    aligned_frames,
)
from gpu_topsig.gait.matchers.bands import BandMatcher, PoseAndBandMatcher, fixed_maps, maps_to_learn_from
from gpu_topsig.gait.matchers.learning import LearnedBandMatcher
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.methods.parameters import parameter
from gpu_topsig.recognition.matchers.base import DistanceMatcher, class_means
from gpu_topsig.recognition.matchers.vectors import Learned
from gpu_topsig.topology.cubical.stacks import Stacks

FINENESS = 2  # the pixels of an energy image along each side of a cell of the body's grid
ROWS_AT_ONCE = 16  # that a thread aligns

DIRECTIONS = 8  # from rightward, turning downward
STEEPEST = 4  # Sobel's operator gives -4 to 4 on a binary picture
SLOPES = 2 * STEEPEST + 1
FLAT = STEEPEST * SLOPES + STEEPEST  # gradients are numbered by their downward slope, and then their rightward one
MARGIN = 2  # of blank pixels, so that the gradient just outside the figure counts too


class ImageMatcher(FrameMatcher[FrameOptions], DistanceMatcher):
    """Its prepared rows are "vectors": an image (row, column) from 0 to 1."""

    parts: Sequence[str] = ("image",)

    def prepare(self, stored: Columns) -> Columns:
        images = [frames.mean(axis=0) / FULL for frames in aligned_frames(stored, self.options)]
        return {"vectors": np.array(images, np.float32)}

    def mirror(self, prepared: Columns) -> Columns:
        return {"vectors": dense(prepared["vectors"])[..., ::-1]}

    def templates(self, gallery: Columns, classes: np.ndarray) -> Columns:
        return {"vectors": class_means(dense(gallery["vectors"]), classes)}


class EnergyImage(ImageMatcher):
    """The Euclidean distance between energy images."""

    name = "gei"

    def encode(self, prepared: Columns) -> Columns:
        images = dense(prepared["vectors"])
        return {"pixels": images.reshape(len(images), -1).astype(float)}

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        from sklearn.metrics import euclidean_distances

        return euclidean_distances(first["pixels"], second["pixels"])

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        differences = dense(rows["pixels"]) - dense(probe["pixels"])
        return np.linalg.norm(differences, axis=1, keepdims=True)


class SavedEnergyImage(ImageMatcher, Learned):
    """Version 1 of `gei-learned`, which learned from the whole image. It reads the files that were saved from it."""

    name = "gei-learned"


@dataclass(frozen=True)
class MapOptions(FrameOptions):
    """By default, the very stacks that the located signature is computed from."""

    height: int = parameter(GaitParameters.height, "The number of rows that the frames are scaled to.", within=(8, 512))


class MapMatcher(BandMatcher):
    """Makes each sequence's map from its aligned stack, to be matched band by band as located signatures are."""

    Options = MapOptions
    arrays: Sequence[str] = MASK_ARRAYS

    @abstractmethod
    def map_of(self, stacks: Stacks, grid: BodyGrid, index: int) -> np.ndarray:
        """The map (cell row, column, channel) of one of the stacks."""

    def maps(self, stored: Columns) -> np.ndarray:
        parameters = GaitParameters(height=self.options.height, part=self.options.part, scale=self.options.scale)

        def maps_from(start: int) -> list[np.ndarray]:
            stacks, grid = masks_to_stacks(take(stored, slice(start, start + ROWS_AT_ONCE)), parameters, CPU)
            return [self.map_of(stacks, grid, index) for index in range(len(stacks))]

        return np.concatenate(map_in_threads(maps_from, range(0, row_count(stored), ROWS_AT_ONCE)), dtype=np.float32)


class LearnedEnergyImage(LearnedBandMatcher, MapMatcher):
    """Energy images under the learner that located signatures have, so that the two compare fairly."""

    name = "gei-learned"

    def map_of(self, stacks: Stacks, grid: BodyGrid, index: int) -> np.ndarray:
        """The image, with the pixels that lie one above the other in a cell as its channels."""
        import cv2

        pixel = grid.cell_size / FINENESS  # in the stack's rows
        image = cv2.GaussianBlur(stacks.unpack(index).mean(axis=0, dtype=np.float32), (0, 0), pixel / 3)
        top, left = grid.corner(index)
        # OpenCV puts whole coordinates at the middles of pixels.
        to_stack = np.array([[pixel, 0, left + (pixel - 1) / 2], [0, pixel, top + (pixel - 1) / 2]])
        size = FINENESS * GRID_COLUMNS, FINENESS * GRID_ROWS
        image = cv2.warpAffine(image, to_stack, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        return image.reshape(GRID_ROWS, FINENESS, -1).transpose(0, 2, 1)

    def mirrored_channels(self) -> Sequence[int]:
        return range(FINENESS)


class _OfGradients(MapMatcher):
    """Its channels are the directions."""

    def map_of(self, stacks: Stacks, grid: BodyGrid, index: int) -> np.ndarray:
        _frames, rows, columns = stacks.shapes[index].tolist()
        words = stacks[index : index + 1].words.reshape(-1, rows, columns)
        padded = np.zeros((len(words), rows + 2 * MARGIN, columns + 2 * MARGIN), np.uint64)
        padded[:, MARGIN:-MARGIN, MARGIN:-MARGIN] = words
        cell_rows = grid.cell_rows(np.arange(-MARGIN, rows + MARGIN))
        cell_columns = grid.cell_columns(np.arange(-MARGIN, columns + MARGIN) - grid.centres[index])
        return count_gradients(padded, cell_rows, cell_columns) @ _energy_of_gradients()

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
def count_gradients(words: Array, cell_rows: Array, cell_columns: Array) -> Array:
    """How often each Sobel gradient occurs in each cell, as (cell row, cell column, gradient), in packed frames."""
    counts = np.zeros((GRID_ROWS, GRID_COLUMNS, SLOPES * SLOPES), np.float32)
    layers, rows, columns = words.shape
    for layer in range(layers):
        for row in range(1, rows - 1):
            for column in range(1, columns - 1):
                pixel = tail(words, (layer * rows + row) * columns + column)
                of_cell = tail(counts, (cell_rows[row] * GRID_COLUMNS + cell_columns[column]) * SLOPES * SLOPES)
                _count_pixel(tail(pixel, -columns), pixel, tail(pixel, columns), of_cell)
    return counts


@step
def _count_pixel(above: Pointer, here: Pointer, below: Pointer, counts: Pointer) -> None:
    """Only the frames in which some opposite neighbours differ can have a gradient."""
    frames = (above[-1] ^ below[1]) | (above[0] ^ below[0]) | (above[1] ^ below[-1]) | (here[-1] ^ here[1])
    while frames != ZERO:
        frame = lowest_position(frames)
        frames = without_lowest(frames)
        falling = bit_at(below[1], frame) - bit_at(above[-1], frame)
        rising = bit_at(above[1], frame) - bit_at(below[-1], frame)
        rightward = falling + rising + 2 * (bit_at(here[1], frame) - bit_at(here[-1], frame))
        downward = falling - rising + 2 * (bit_at(below[0], frame) - bit_at(above[0], frame))
        counts[FLAT + SLOPES * downward + rightward] += 1


@cache
def _energy_of_gradients() -> np.ndarray:
    """For each gradient and direction: the square of the slope along it, where it goes up."""
    downward, rightward = np.indices((SLOPES, SLOPES)).reshape(2, -1, 1) - STEEPEST
    angles = 2 * np.pi * np.arange(DIRECTIONS) / DIRECTIONS
    slopes = rightward * np.cos(angles) + downward * np.sin(angles)
    return (slopes.clip(0) ** 2).astype(np.float32)
