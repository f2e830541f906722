"""A distance that learns how the sequences of one class differ, and discounts those differences."""

import numpy as np

from gpu_topsig.backend.devices import to_host
from gpu_topsig.columns import Columns, dense
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.matchers.base import class_means
from gpu_topsig.recognition.matchers.counts import CountsMatcher

LEAST_SHRINKAGE = 0.01  # Ledoit and Wolf's estimate is 0 for a single pair, whose covariance has no inverse
LEAST_LENGTH = 1e-30  # keeps a zero vector from being divided by zero
ERROR = 1e-4  # more than float32 can be off by in a product of unit vectors


class Learned(CountsMatcher):
    """1 - cosine between centred square roots of counts, whitened by the shrunk covariance within classes.

    Its state is the features' "centre", the principal "axes" of their variation within classes, and the
    "gains" by which whitening scales each of those axes.
    """

    name = "learned"
    learns = True

    def prepare(self, stored: Columns) -> Columns:
        """Each vector is followed by the same counts in half as many windows."""
        counts = np.asarray(stored[self.arrays[0]], np.float32)
        if not (np.isfinite(counts).all() and counts.min(initial=0) >= 0):
            raise InputError("Signatures are counts. For other numbers, use `Collection.from_embeddings`.")
        fine = _root_proportions(counts)
        coarse = _root_proportions(_halve_windows(counts))
        return {"vectors": np.concatenate([fine, coarse], axis=-1)}

    def fit(self, training: Columns, classes: np.ndarray) -> None:
        features = _flat_features(training).astype(float)
        residuals = features - class_means(features, classes)[classes]
        has_classmates = np.bincount(classes)[classes] > 1
        axes, gains = _whitening(residuals[has_classmates])
        self.state = {"centre": features.mean(axis=0), "axes": axes, "gains": gains}

    def encode(self, prepared: Columns) -> Columns:
        xp = self.device.xp
        features = _flat_features(prepared)
        centre, axes, gains = map(xp.asarray, self._checked_state(features.shape[1]))
        centred = xp.asarray(features) - centre
        along_axes = centred @ axes.T
        whitened = centred + (along_axes * (gains - 1)) @ axes
        lengths = xp.maximum(xp.linalg.norm(whitened, axis=1, keepdims=True), LEAST_LENGTH)
        return {"unit_vector": (whitened / lengths).astype(np.float32)}

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        cosines = dense(first["unit_vector"]) @ dense(second["unit_vector"]).T
        return to_host((1 - cosines).clip(0, 2))

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray:
        return self.distances(first, second) - np.float32(ERROR)

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        """Between unit vectors, 1 - cosine is half the squared distance, which is a sum over their entries."""
        one = to_host(probe["unit_vector"]).astype(float)
        others = to_host(rows["unit_vector"]).astype(float)
        shares = self.sum_by_part((one - others) ** 2 / 2)
        # A row at the centre is a zero vector, which is 1 from every other.
        both_nonzero = one.any() & others.any(axis=1)
        shares[~both_nonzero] = 1 / shares.shape[1]
        return shares

    def _checked_state(self, feature_count: int) -> list[np.ndarray]:
        """The centre, the axes and the gains. They may have come from a file, so they are checked."""
        missing = np.zeros(())
        axis_count = self.state.get("gains", missing).size
        shapes = {"centre": (feature_count,), "axes": (axis_count, feature_count), "gains": (axis_count,)}
        arrays = [self.state.get(name, missing) for name in shapes]
        right_shapes = [array.shape for array in arrays] == list(shapes.values())
        finite = all(array.dtype == float and np.isfinite(array).all() for array in arrays)
        if not (right_shapes and finite):
            raise InputError("This matcher is damaged: its arrays do not suit its parameters.")
        return arrays


def _flat_features(prepared: Columns) -> np.ndarray:
    vectors = dense(prepared["vectors"])
    return vectors.reshape(len(vectors), -1)


def _root_proportions(counts: np.ndarray) -> np.ndarray:
    """Divide each vector by its total, and take square roots, which even out the noise of counts."""
    totals = counts.sum(axis=-1, keepdims=True)
    return np.sqrt(counts / np.maximum(totals, 1))


def _halve_windows(counts: np.ndarray) -> np.ndarray:
    """Join windows in pairs, to give the count alive at the start of the first, and the count born in either.

    A vector has two entries for each window: how many are alive at its start, and how many are born in it.
    """
    alive = counts[..., 0::2]
    born = counts[..., 1::2]
    pair_starts = np.arange(0, born.shape[-1], 2)
    born_in_pair = np.add.reduceat(born, pair_starts, axis=-1)
    return np.concatenate([alive[..., ::2], born_in_pair], axis=-1)


def _whitening(residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The principal axes (axis, feature) of the residuals, and the gain along each that whitens them."""
    from sklearn.covariance import ledoit_wolf_shrinkage

    row_count, feature_count = residuals.shape
    if not residuals.any():
        return np.zeros((0, feature_count)), np.zeros(0)
    shrinkage = max(ledoit_wolf_shrinkage(residuals, assume_centered=True), LEAST_SHRINKAGE)
    if row_count > feature_count:
        residuals = np.asarray(np.linalg.qr(residuals, mode="r"))  # a smaller matrix with the same axes
    _, singular_values, axes = np.linalg.svd(residuals, full_matrices=False)
    variances = singular_values**2
    relative_variances = variances / variances.sum() * feature_count
    gains = (1 + relative_variances * (1 - shrinkage) / shrinkage) ** -0.5
    return axes, gains
