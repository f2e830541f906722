"""A distance that learns how one person's sequences differ, and discounts those differences."""

import numpy as np

from gpu_topsig.backend.devices import to_host
from gpu_topsig.columns import Columns
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.matchers.base import class_means
from gpu_topsig.recognition.matchers.counts import SignatureMatcher

LEAST_SHRINKAGE = 0.01  # Ledoit and Wolf's estimate is 0 for a single pair, whose covariance has no inverse
ERROR = 1e-4  # more than float32 can be off by in a product of unit vectors


class Learned(SignatureMatcher):
    """1 - cosine between centred square roots of counts, whitened by the shrunk covariance within classes."""

    name = "learned"
    learns = True

    def prepare(self, stored: Columns) -> Columns:
        """Square roots even out the noise of counts. Those at half as many windows join them."""
        counts = np.asarray(stored[self.arrays[0]], np.float32)
        both = [counts, _halve_windows(counts)]
        roots = [np.sqrt(found / np.maximum(found.sum(axis=-1, keepdims=True), 1)) for found in both]
        return {"vectors": np.concatenate(roots, axis=-1)}

    def fit(self, training: Columns, classes: np.ndarray) -> None:
        from sklearn.covariance import ledoit_wolf_shrinkage

        features = training["vectors"].reshape(len(classes), -1).astype(float)
        residuals = (features - class_means(features, classes)[classes])[np.bincount(classes)[classes] > 1]
        axes, gains = np.zeros((0, features.shape[1])), np.zeros(0)
        if residuals.any():
            shrinkage = max(ledoit_wolf_shrinkage(residuals, assume_centered=True), LEAST_SHRINKAGE)
            square = np.linalg.qr(residuals, mode="r") if len(residuals) > features.shape[1] else residuals
            _, lengths, axes = np.linalg.svd(square, full_matrices=False)
            relative = lengths**2 / (lengths**2).sum() * features.shape[1]
            gains = (1 + relative * (1 - shrinkage) / shrinkage) ** -0.5
        self.state = {"centre": features.mean(axis=0), "axes": axes, "gains": gains}

    def encode(self, prepared: Columns) -> Columns:
        xp, features = self.device.xp, prepared["vectors"].reshape(len(prepared["vectors"]), -1)
        centre, axes, gains = map(xp.asarray, self._checked_state(features.shape[1]))
        centred = xp.asarray(features) - centre
        whitened = centred + (centred @ axes.T * (gains - 1)) @ axes
        lengths = xp.maximum(xp.linalg.norm(whitened, axis=1, keepdims=True), 1e-30)
        return {"unit_vector": (whitened / lengths).astype(np.float32)}

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        return to_host((1 - first["unit_vector"] @ second["unit_vector"].T).clip(0, 2))

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray:
        return self.distances(first, second) - np.float32(ERROR)

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        one, others = to_host(probe["unit_vector"]).astype(float), to_host(rows["unit_vector"]).astype(float)
        shares = self.by_plane((one - others) ** 2 / 2)
        shares[~(one.any() & others.any(axis=1))] = 1 / len(self.parts)  # the centre itself has no direction
        return shares

    def _checked_state(self, size: int) -> list[np.ndarray]:
        arrays = [self.state.get(name, np.zeros(())) for name in ("centre", "axes", "gains")]
        shapes = [(size,), (arrays[2].size, size), (arrays[2].size,)]
        if [a.shape for a in arrays] != shapes or not all(a.dtype == float and np.isfinite(a).all() for a in arrays):
            raise InputError("This matcher is damaged: its arrays do not suit its parameters.")
        return arrays


def _halve_windows(counts: np.ndarray) -> np.ndarray:
    """Join windows in pairs: the bars alive at the start of the first, and those born in either."""
    born = np.add.reduceat(counts[..., 1::2], np.arange(0, counts.shape[-1] // 2, 2), axis=-1)
    return np.concatenate([counts[..., ::4], born], axis=-1)
