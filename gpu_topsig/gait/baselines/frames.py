"""Aligned frames of one size, where every comparison method starts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from gpu_topsig.backend.devices import CPU
from gpu_topsig.columns import Columns, Ragged, dense, ragged
from gpu_topsig.gait.alignment import align
from gpu_topsig.gait.masks import RIGHTWARD, Masks
from gpu_topsig.gait.parameters import PARTS, MaskParameters, Part
from gpu_topsig.gait.pipeline import MASK_FACTS
from gpu_topsig.methods.parameters import Parameters, parameter
from gpu_topsig.recognition.matchers.base import Matcher

OVERSAMPLING = 4
FULL = OVERSAMPLING**2  # the value of a pixel that the figure covers
HEIGHT_MEANING = "The height of the whole figure in pixels, which is also the frame's width."
HEIGHT_RANGE = (8, 128)


@dataclass(frozen=True)
class FrameOptions(Parameters):
    """The options that every comparison method has."""

    height: int = parameter(64, HEIGHT_MEANING, within=HEIGHT_RANGE)
    part: Part = parameter("body", "Whether to keep the whole body, or only its lowest quarter, the legs.")


AnyFrameOptions = TypeVar("AnyFrameOptions", bound=FrameOptions)


class FrameMatcher(Matcher[MaskParameters, AnyFrameOptions]):
    """Its prepared rows are "frames": for each sequence, bytes (frame, row, column) from 0 to `FULL`."""

    Options = FrameOptions

    @property
    def arrays(self) -> Sequence[str]:
        return "boxes", "bits", "facts"

    def prepare(self, stored: Columns) -> Columns:
        sequences = list(aligned_frames(stored, self.options))
        return {"frames": Ragged.from_rows(sequences)}

    def mirror(self, prepared: Columns) -> Columns:
        frames = ragged(prepared["frames"])
        return {"frames": Ragged(frames.values[..., ::-1], frames.offsets)}


def aligned_frames(stored: Columns, options: FrameOptions) -> Iterator[np.ndarray]:
    """Each sequence's frames, aligned and mirrored as for a signature.

    They are aligned at a larger size and then averaged down, so that a small frame keeps its outline.
    """
    masks = Masks(ragged(stored["boxes"]), ragged(stored["bits"]))
    directions = dense(stored["facts"])[:, MASK_FACTS.index("direction")]
    mirrored = directions == RIGHTWARD
    large_height = OVERSAMPLING * options.height
    kept_rows = options.height // PARTS[options.part]
    for row in range(len(masks)):
        one = slice(row, row + 1)
        stack = align(masks[one], mirrored[one], large_height, "body", CPU).unpack(0)
        frames = _shrink(_square(stack))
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
