"""Aligned frames of one size, where every comparison method starts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpu_topsig.backend.devices import CPU
from gpu_topsig.columns import Columns, Ragged
from gpu_topsig.gait.alignment import align
from gpu_topsig.gait.masks import RIGHTWARD, Masks
from gpu_topsig.gait.parameters import PARTS
from gpu_topsig.gait.pipeline import MASK_FACTS
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.recognition.matchers.base import Matcher

OVERSAMPLING = 4
FULL = OVERSAMPLING**2  # the value of a pixel that the figure covers


@dataclass(frozen=True)
class FrameOptions(Parameters):
    height: int = 64  # of the whole figure, and the frame's width too
    part: str = "body"

    def __post_init__(self) -> None:
        self.require_range("height", 8, 128)
        self.require_choice("part", PARTS)


class FrameMatcher(Matcher):
    """Its prepared rows are "frames": for each sequence, bytes (frame, row, column) from 0 to `FULL`."""

    Options = FrameOptions

    @property
    def arrays(self) -> Sequence[str]:
        return "boxes", "bits", "facts"

    def prepare(self, stored: Columns) -> Columns:
        return {"frames": Ragged.from_rows(list(aligned_frames(stored, self.options)))}

    def mirror(self, prepared: Columns) -> Columns:
        return {"frames": Ragged(prepared["frames"].values[..., ::-1], prepared["frames"].offsets)}


def aligned_frames(stored: Columns, options: FrameOptions) -> Iterator[np.ndarray]:
    """Aligned and mirrored as for a signature, then averaged down, so that a small frame keeps its outline."""
    masks, side = Masks(stored["boxes"], stored["bits"]), OVERSAMPLING * options.height
    mirrored = stored["facts"][:, MASK_FACTS.index("direction")] == RIGHTWARD
    for row in range(len(masks)):
        stack = align(masks[row : row + 1], mirrored[row : row + 1], side, "body", CPU).unpack(0)
        yield _shrink(_square(stack))[:, -(options.height // PARTS[options.part]) :]


def flatten(frames: np.ndarray) -> np.ndarray:
    """A row for each frame, with pixels from 0 to 1."""
    return frames.reshape(len(frames), -1) * np.float32(1 / FULL)


def _square(stack: np.ndarray) -> np.ndarray:
    """Pad or cut the sides, so that the centroids lie on the middle of a square frame."""
    side, masses = stack.shape[1], stack.sum(axis=(0, 1))
    centre = round(masses @ (np.arange(len(masses)) + 0.5) / max(masses.sum(), 1))
    return np.pad(stack, [(0, 0), (0, 0), (side // 2, side // 2)])[..., centre : centre + side]


def _shrink(stack: np.ndarray) -> np.ndarray:
    across = np.bitwise_count(stack.view(f"u{OVERSAMPLING}"))  # neighbouring booleans, read as one number
    return np.einsum("frsc->frc", across.reshape(len(stack), -1, OVERSAMPLING, across.shape[2]))
