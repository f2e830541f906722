"""Learns, band by band, how one person's maps differ, and discounts those differences.

Given many classes, it keeps only the directions that part their means (linear discriminant analysis), which carries
across views. Given few, those directions would say little about anyone else, so it keeps all, and only whitens.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from gpu_topsig.columns import Columns, dense
from gpu_topsig.errors import InputError
from gpu_topsig.gait.matchers.bands import BAND_EDGES, BANDS, STRIPS, BandMatcher, scale_bands
from gpu_topsig.recognition.matchers.base import KEY, class_means

MANY_CLASSES = 24
MOST_DIRECTIONS = 128  # that are kept for a band
SHRINKAGE = 0.3  # of the covariance within classes, toward a multiple of the identity
FLOOR = 1e-6  # an extra entry in each strip, which gives a band at the very centre a direction

# The strips that each band covers. A projection is also learned for each pair of neighbouring bands.
NARROW = [slice(start, stop) for start, stop in pairwise(BAND_EDGES)]
WIDE = [slice(upper.start, lower.stop) for upper, lower in pairwise(NARROW)]


class LearnedBandMatcher(BandMatcher):
    """A `BandMatcher` in a space that is fitted to labelled maps.

    For each band n, its state has "centre_n", and either "directions_n" to project on, or the "axes_n" along which
    members of a class differ, with the "gains_n" that whiten them.
    """

    learns = True
    sharpness = 30
    version = 2  # version 1 of the same names learned from whole vectors

    _encoded: dict[int, np.ndarray] | None = None  # by key, since the last `fit`

    def fit(self, training: Columns, classes: np.ndarray) -> None:
        maps = dense(training["maps"])
        projects = classes.max() + 1 >= MANY_CLASSES
        state = {}
        for number, features in enumerate(_band_features(maps, NARROW + WIDE if projects else NARROW)):
            centre = features.mean(axis=0)
            means = class_means(features, classes).astype(np.float32)
            residuals = features - means[classes]
            state[f"centre_{number}"] = centre
            if projects:
                state[f"directions_{number}"] = _discriminants(means - centre, residuals)
            else:
                state[f"axes_{number}"], state[f"gains_{number}"] = _whitening(residuals)
        self.state = state
        self._encoded = None

    def encode(self, prepared: Columns) -> Columns:
        """An evaluation meets the same rows in many splits, so those that have keys are encoded once."""
        if KEY not in prepared:
            return super().encode(prepared)
        if self._encoded is None:
            self._encoded = {}
        keys = dense(prepared[KEY]).tolist()
        new = [row for row, key in enumerate(keys) if key not in self._encoded]
        if new:
            strips = self.strips(dense(prepared["maps"])[new])
            self._encoded.update(zip((keys[row] for row in new), strips, strict=True))
        return {"strips": self.device.upload(np.array([self._encoded[key] for key in keys]))}

    def __copy__(self) -> "LearnedBandMatcher":
        """Keys mean something within one evaluation only, and each evaluation takes its own copy."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _encoded=None)
        return twin

    def strips(self, maps: np.ndarray) -> np.ndarray:
        try:
            strips = self._projected(maps) if self._projects else self._whitened(maps)
        except (KeyError, TypeError, ValueError) as error:  # the state may have come from a file
            raise InputError("This matcher is damaged: its arrays do not suit its parameters.") from error
        if not np.isfinite(strips).all():
            raise InputError("This matcher is damaged: its arrays are not all numbers.")
        return scale_bands(strips, self.band_edges)

    @property
    def band_edges(self) -> Sequence[int]:
        """A projected band is one strip."""
        return range(len(NARROW + WIDE) + 1) if self._projects else BAND_EDGES

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        """The term of a pair of bands is divided equally between them."""
        terms = super().shares(probe, rows)
        shares = terms[:, :BANDS]
        if self._projects:
            halves = terms[:, BANDS:] / 2
            shares[:, :-1] += halves
            shares[:, 1:] += halves
        return shares

    @property
    def _projects(self) -> bool:
        return "directions_0" in self.state

    def _projected(self, maps: np.ndarray) -> np.ndarray:
        size = self.state["directions_0"].shape[1]
        strips = np.full((len(maps), len(NARROW + WIDE), size + 1), FLOOR, np.float32)
        for number, features in enumerate(_band_features(maps, NARROW + WIDE)):
            features -= self.state[f"centre_{number}"]
            strips[:, number, :-1] = features @ self.state[f"directions_{number}"]
        return strips

    def _whitened(self, maps: np.ndarray) -> np.ndarray:
        size = maps[0].size // STRIPS
        strips = np.full((len(maps), STRIPS, size + 1), FLOOR, np.float32)
        for number, features in enumerate(_band_features(maps, NARROW)):
            axes = self.state[f"axes_{number}"]
            features -= self.state[f"centre_{number}"]
            features -= (features @ axes.T * (1 - self.state[f"gains_{number}"])) @ axes
            strips[:, NARROW[number], :-1] = features.reshape(len(maps), -1, size)
        return strips


def _band_features(maps: np.ndarray, bands: Sequence[slice]) -> Iterator[np.ndarray]:
    """For each band, a new array (row, feature) whose rows have length 1, or are zero."""
    strips = maps.reshape(len(maps), STRIPS, -1)
    squares = np.einsum("nse,nse->ns", strips, strips)
    for band in bands:
        lengths = np.sqrt(squares[:, band].sum(axis=1, keepdims=True))
        yield strips[:, band].reshape(len(maps), -1) / np.where(lengths > 0, lengths, 1)


def _ridge(residuals: np.ndarray) -> float:
    """What shrinkage adds to the diagonal of `residuals.T @ residuals`. Features that never vary do not count."""
    squares = np.einsum("nf,nf->f", residuals, residuals, dtype=float)
    mean_square = squares.sum() / np.count_nonzero(squares) if squares.any() else 1.0
    return float(mean_square * SHRINKAGE / (1 - SHRINKAGE))


def _discriminants(means: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The directions (feature, direction) that best part the centred means, for the variation within classes.

    Each is whitened, and then weighted by the root of the share of its variance that lies between classes.
    """
    used = residuals.any(axis=0) | means.any(axis=0)  # most cells far from the body are always empty
    directions = np.zeros((means.shape[1], min(len(means) - 1, MOST_DIRECTIONS)), np.float32)
    if not used.any():
        return directions
    rows_per_class = len(residuals) / len(means)
    means = means[:, used].astype(float)
    if len(means) > means.shape[1]:
        means = np.asarray(np.linalg.qr(means, mode="r"))  # fewer rows with the same scatter
    solved = _solve_within(residuals[:, used], means.T)
    separations, mixtures = np.linalg.eigh(means @ solved)
    best = np.argsort(-separations)[: directions.shape[1]]
    best = best[separations[best] > 1e-6 * separations.max()]  # the rest are rounding
    whitened = solved @ mixtures[:, best] / np.sqrt(separations[best])
    between = separations[best] * rows_per_class  # where the variance within classes is 1
    directions[used, : len(best)] = whitened * np.sqrt(between / (between + 1))
    return directions


def _solve_within(residuals: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Divide `targets` by the shrunk scatter of the residuals, through whichever of its two forms is the smaller."""
    from scipy.linalg import cho_factor, cho_solve

    ridge = _ridge(residuals)
    many_rows = len(residuals) >= residuals.shape[1]
    products = (residuals.T @ residuals if many_rows else residuals @ residuals.T).astype(float)
    products[np.diag_indices_from(products)] += ridge
    factor = cho_factor(products, overwrite_a=True, check_finite=False)
    if many_rows:
        return cho_solve(factor, targets, check_finite=False)
    explained = residuals.T @ cho_solve(factor, residuals @ targets, check_finite=False)  # Woodbury's identity
    return (targets - explained) / ridge


def _whitening(residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The main axes (axis, feature) of the residuals, and the gain along each that whitens their shrunk scatter."""
    from sklearn.utils.extmath import randomized_svd

    count = min(*residuals.shape, MOST_DIRECTIONS)
    if count == len(residuals):
        _, lengths, axes = np.linalg.svd(residuals, full_matrices=False)
    else:
        _, lengths, axes = randomized_svd(residuals, count, random_state=0)
    return axes, (1 + lengths**2 / _ridge(residuals)) ** -0.5
