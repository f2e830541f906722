"""The silhouettes that several calibrated cameras recorded together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpu_topsig.columns import Ragged
from gpu_topsig.geometry.cameras import Camera

ROW, START, STOP, RUN_FIELDS = range(4)  # a run of foreground along a row; it ends just before STOP


@dataclass(frozen=True)
class Footage:
    """Each camera's silhouettes of the same frames, as runs of foreground, which take far less room than pixels."""

    cameras: Sequence[Camera]
    runs: Sequence[Ragged]  # for each camera, a row of runs for each frame
    numbers: np.ndarray  # the frames' own numbers, ascending

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, frames: slice | np.ndarray) -> Footage:
        return Footage(self.cameras, [runs[frames] for runs in self.runs], self.numbers[frames])

    @property
    def has_foreground(self) -> np.ndarray:
        """Booleans (camera, frame): whether the mask has any foreground."""
        return np.array([runs.lengths > 0 for runs in self.runs])

    def sample(self, size: int) -> Footage:
        """At most `size` frames, evenly spread among those in which two cameras show something."""
        usable = np.flatnonzero(self.has_foreground.sum(axis=0) >= 2)
        stride = max(1, math.ceil(len(usable) / size))
        return self[usable[::stride]]

    def without(self, camera: int) -> Footage:
        """The same frames, from all the cameras but this one."""
        kept = [index for index in range(len(self.cameras)) if index != camera]
        return Footage([self.cameras[index] for index in kept], [self.runs[index] for index in kept], self.numbers)


def foreground_area(runs: Ragged) -> int:
    """How many pixels of foreground one camera's masks have in all."""
    return int((runs.values[:, STOP] - runs.values[:, START]).sum())
