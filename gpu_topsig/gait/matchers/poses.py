"""Adds the pose of the whole body to the comparison of its bands, for the matchers that learn nothing.

Bands outvote one another, which forgives a bag. But they would also forgive a raised arm, which tells two actions
apart. So a coarse map of the whole body is compared too. Its gap is squared: the small one that clothes make then
counts for little, and the large one between actions for much.
"""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.backend.devices import to_host
from gpu_topsig.columns import Columns, dense
from gpu_topsig.gait.matchers.bands import ERROR, ROUNDING, BandMatcher, blur_matrix

POSE_WEIGHT = 200
POSE_BLUR = 1.2  # downward, in cells
POOL = 2  # the rows, and the columns, of a map that make one of its pose


class PoseAndBandMatcher(BandMatcher):
    """Adds `POSE_WEIGHT * (1 - cosine) ** 2` between poses. Its encoded rows gain "pose", of length 1."""

    parts: Sequence[str] = (*BandMatcher.parts, "pose")

    def encode(self, prepared: Columns) -> Columns:
        return super().encode(prepared) | {"pose": self.device.upload(_poses(dense(prepared["maps"])))}

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        gaps = _pose_gaps(first, second)
        gaps[gaps < ROUNDING] = 0
        return super().distances(first, second) + POSE_WEIGHT * gaps**2

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray:
        gaps = (_pose_gaps(first, second) - np.float32(ERROR)).clip(0, None)
        return super().lower_bounds(first, second) + POSE_WEIGHT * gaps**2

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        differences = to_host(rows["pose"]).astype(float) - to_host(probe["pose"])
        gaps = (differences**2).sum(axis=1) / 2
        return np.column_stack([super().shares(probe, rows), POSE_WEIGHT * gaps**2])


def _poses(maps: np.ndarray) -> np.ndarray:
    """Each map's pose (row, entry), over all channels. Maps are square roots, so it is their squares that are added."""
    count, rows, _columns, _channels = maps.shape
    by_row = blur_matrix(rows, POSE_BLUR, POOL) @ np.einsum("nrck,nrck->nrc", maps, maps)
    energy = by_row.reshape(count, -1, POOL).sum(axis=2)
    energy += np.finfo(np.float32).tiny  # so that even a blank map has a pose
    return np.sqrt(energy / energy.sum(axis=1, keepdims=True))


def _pose_gaps(first: Columns, second: Columns) -> np.ndarray:
    """1 - cosine (first, second)."""
    return to_host(1 - dense(first["pose"]) @ dense(second["pose"]).T)
