"""Matchers of one fixed array for each sequence: the papers' comparisons of counts, and a learned one.

The array's last dimension runs along a vector. A distance is a sum over vectors, and is divided among the
positions along the first dimension.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from gpu_topsig.backend.devices import to_host
from gpu_topsig.columns import Columns, dense
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.matchers.base import DistanceMatcher, class_means
from gpu_topsig.topology import angles
from gpu_topsig.topology.distances import cosines

MIN_SHRINKAGE = 0.01  # Ledoit and Wolf's estimate is 0 for a single pair, whose covariance has no inverse
MIN_LENGTH = 1e-30  # keeps a zero vector from being divided by zero
PRODUCT_ERROR = 1e-4  # more than float32 can be off by in a product of unit vectors


class CountsMatcher(DistanceMatcher):
    """The base of the matchers that compare count vectors. Its prepared rows are the one array "vectors"."""

    @cached_property
    def parts(self) -> Sequence[str]:
        """The names of the positions along the array's first dimension. An array of one vector is one part."""
        array = self.arrays[0]
        variables = self.method.shared_variables(self.parameters) | self.method.derived_variables(self.parameters)
        sizes = variables[array].sizes
        if len(sizes) < 2:
            return [array]
        dimension = next(iter(sizes))
        positions = self.method.coordinates(self.parameters).get(dimension, range(sizes[dimension]))
        return [str(position) for position in positions]

    def prepare(self, stored: Columns) -> Columns:
        return {"vectors": stored[self.arrays[0]]}

    def templates(self, gallery: Columns, classes: np.ndarray) -> Columns:
        return {"vectors": class_means(dense(gallery["vectors"]), classes)}

    def sum_by_part(self, terms: np.ndarray) -> np.ndarray:
        """Add up terms (row, term) that lie in the array's order, to give totals (row, part)."""
        return terms.reshape(len(terms), len(self.parts) or 1, -1).sum(axis=2)


class Angle(CountsMatcher):
    """The sum of the angles between corresponding vectors, in degrees."""

    name = "angle"
    degrees: ClassVar[bool] = True

    def encode(self, prepared: Columns) -> Columns:
        return angles.pack(dense(prepared["vectors"]), self.device)

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        return angles.summed_angles(first, second, self.device, degrees=self.degrees)

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray:
        """The distances in float32, less the most that rounding can have added."""
        error_per_vector = angles.ERROR_DEGREES if self.degrees else angles.ERROR_COSINE
        vector_count = dense(first["counts"]).shape[1]
        return self.distances(first, second) - np.float32(error_per_vector * vector_count)

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        [by_vector] = cosines(to_host(probe["counts"]), to_host(rows["counts"]))
        terms = np.degrees(np.arccos(by_vector)) if self.degrees else 1 - by_vector
        return self.sum_by_part(terms)

    def vectors(self, prepared: Columns) -> np.ndarray:
        """Only directions are compared, so each vector of counts is scaled to length 1."""
        counts = dense(prepared["vectors"])
        return unit_vectors(counts).reshape(len(counts), -1)


class Cosine(Angle):
    """The sum of 1 - cosine, which ranks as the papers' sum of cosines does, with the nearest lowest."""

    name = "cosine"
    degrees = False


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

    def spaces(self, prepared: Columns) -> dict[str, np.ndarray]:
        """The features (row, feature) that are whitened together, by the prefix of their arrays in the state."""
        vectors = dense(prepared["vectors"])
        return {"": vectors.reshape(len(vectors), -1)}

    def fit(self, training: Columns, classes: np.ndarray) -> None:
        has_classmates = np.bincount(classes)[classes] > 1
        self.state = {}
        for prefix, features in self.spaces(training).items():
            features = features.astype(float)
            residuals = features - class_means(features, classes)[classes]
            axes, gains = _whitening(residuals[has_classmates])
            self.state |= {f"{prefix}centre": features.mean(axis=0), f"{prefix}axes": axes, f"{prefix}gains": gains}

    def encode(self, prepared: Columns) -> Columns:
        """Every space gets the same length, so that a product of two rows is the mean of their cosines."""
        xp = self.device.xp
        spaces = self.spaces(prepared)
        encoded = []
        for prefix, features in spaces.items():
            centre, axes, gains = map(xp.asarray, self._checked_state(prefix, features.shape[1]))
            centred = xp.asarray(features) - centre
            along_axes = centred @ axes.T
            whitened = centred + (along_axes * (gains - 1)) @ axes
            lengths = xp.maximum(xp.linalg.norm(whitened, axis=1, keepdims=True), MIN_LENGTH)
            encoded.append((whitened / (lengths * len(spaces) ** 0.5)).astype(np.float32))
        return {"unit_vector": xp.concatenate(encoded, axis=1)}

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        cosines = dense(first["unit_vector"]) @ dense(second["unit_vector"]).T
        return to_host((1 - cosines).clip(0, 2))

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray:
        return self.distances(first, second) - np.float32(PRODUCT_ERROR)

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        """Between unit vectors, 1 - cosine is half the squared distance, which is a sum over their entries."""
        one = to_host(probe["unit_vector"]).astype(float)
        others = to_host(rows["unit_vector"]).astype(float)
        shares = self.sum_by_part((one - others) ** 2 / 2)
        # A row at the centre is a zero vector, which is 1 from every other.
        both_nonzero = one.any() & others.any(axis=1)
        shares[~both_nonzero] = 1 / shares.shape[1]
        return shares

    def _checked_state(self, prefix: str, feature_count: int) -> list[np.ndarray]:
        """The centre, the axes and the gains. They may have come from a file, so they are checked."""
        missing = np.zeros(())
        axis_count = self.state.get(f"{prefix}gains", missing).size
        shapes = {"centre": (feature_count,), "axes": (axis_count, feature_count), "gains": (axis_count,)}
        arrays = [self.state.get(prefix + name, missing) for name in shapes]
        right_shapes = [array.shape for array in arrays] == list(shapes.values())
        finite = all(array.dtype == float and np.isfinite(array).all() for array in arrays)
        if not (right_shapes and finite):
            raise InputError("This matcher is damaged: its arrays do not suit its parameters.")
        return arrays


def unit_vectors(vectors: np.ndarray) -> np.ndarray:
    """The vectors along the last dimension, each scaled to length 1, in float64. A zero vector stays as it is."""
    vectors = np.asarray(vectors, float)
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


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
    shrinkage = max(ledoit_wolf_shrinkage(residuals, assume_centered=True), MIN_SHRINKAGE)
    if row_count > feature_count:
        residuals = np.asarray(np.linalg.qr(residuals, mode="r"))  # a smaller matrix with the same axes
    _, singular_values, axes = np.linalg.svd(residuals, full_matrices=False)
    variances = singular_values**2
    relative_variances = variances / variances.sum() * feature_count
    gains = (1 + relative_variances * (1 - shrinkage) / shrinkage) ** -0.5
    return axes, gains
