"""Aligned frames of one size, where every baseline starts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from gpu_topsig.backend.devices import CPU
from gpu_topsig.columns import Columns, Ragged, ragged, row_count, take
from gpu_topsig.gait.alignment import masks_to_stacks
from gpu_topsig.gait.parameters import PART_MEANING, PARTS, SCALE_MEANING, GaitParameters, MaskParameters, Part, Scale
from gpu_topsig.methods.parameters import Parameters, parameter
from gpu_topsig.recognition.matchers.base import Matcher

MASK_ARRAYS = ("boxes", "bits", "facts")
OVERSAMPLING = 4
FULL = OVERSAMPLING**2  # the value of a pixel that the figure covers
HEIGHT_MEANING = "The number of rows that the frames are scaled to, which is also their width."
HEIGHT_RANGE = (8, 128)


@dataclass(frozen=True)
class FrameOptions(Parameters):
    """The options that every baseline has."""

    height: int = parameter(64, HEIGHT_MEANING, within=HEIGHT_RANGE)
    scale: Scale = parameter("sequence", SCALE_MEANING, formerly="frame")
    part: Part = parameter("body", PART_MEANING)


AnyFrameOptions = TypeVar("AnyFrameOptions", bound=FrameOptions)


class FrameMatcher(Matcher[MaskParameters, AnyFrameOptions]):
    """Its prepared rows are "frames": for each sequence, bytes (frame, row, column) from 0 to `FULL`."""

    Options = FrameOptions

    @property
    def arrays(self) -> Sequence[str]:
        return MASK_ARRAYS

    def prepare(self, stored: Columns) -> Columns:
        return {"frames": Ragged.from_rows(list(aligned_frames(stored, self.options)))}

    def mirror(self, prepared: Columns) -> Columns:
        frames = ragged(prepared["frames"])
        return {"frames": Ragged(frames.values[..., ::-1], frames.offsets)}


def aligned_frames(stored: Columns, options: FrameOptions) -> Iterator[np.ndarray]:
    """Each sequence's frames, aligned and mirrored as for a signature.

    They are aligned at a larger size and then averaged down, so that a small frame keeps its outline.
    """
    kept_rows = options.height // PARTS[options.part]
    parameters = GaitParameters(height=OVERSAMPLING * options.height, scale=options.scale)
    for row in range(row_count(stored)):
        stacks, _grid = masks_to_stacks(take(stored, slice(row, row + 1)), parameters, CPU)
        frames = _shrink(_square(stacks.unpack(0)))
        yield frames[:, -kept_rows:]


def flatten(frames: np.ndarray) -> np.ndarray:
    """A row for each frame, with pixels from 0 to 1."""
    return frames.reshape(len(frames), -1) * np.float32(1 / FULL)


def _square(stack: np.ndarray) -> np.ndarray:
    """Pad or cut the sides, so that the centroids lie on the middle of a square frame."""
    _, side, columns = stack.shape
    masses = stack.sum(axis=(0, 1))
    column_centres = np.arange(columns) + 0.5
    centroid = round(masses @ column_centres / max(masses.sum(), 1))
    padded = np.pad(stack, [(0, 0), (0, 0), (side // 2, side // 2)])
    return padded[..., centroid : centroid + side]


def _shrink(stack: np.ndarray) -> np.ndarray:
    """Count the figure's pixels in each square of `OVERSAMPLING` a side."""
    runs = stack.view(f"u{OVERSAMPLING}")  # neighbouring booleans, read as one number
    across = np.bitwise_count(runs)
    frames, _, columns = across.shape
    squares = across.reshape(frames, -1, OVERSAMPLING, columns)
    return np.einsum("frsc->frc", squares)  # a sum that stays in bytes
