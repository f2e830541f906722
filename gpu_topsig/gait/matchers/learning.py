"""Learns, band by band, how one person's maps differ, and discounts those differences.

There are two ways, and the training maps decide which are used. Whitening keeps every detail, and serves while
a class's maps are much alike. A projection keeps only what parts the classes. That carries across views, but it says
little about anyone else unless there were many classes to learn from. Where both are used, they count equally.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from gpu_topsig.backend.threads import map_in_threads
from gpu_topsig.columns import Columns, dense
from gpu_topsig.errors import InputError
from gpu_topsig.gait.cropping import UNKNOWN
from gpu_topsig.gait.matchers.bands import BAND_EDGES, STRIPS, BandMatcher, scale_bands, with_floor
from gpu_topsig.recognition.matchers.base import KEY, class_means

MANY_CLASSES = 24
# The share of variance that lies within classes is 0.4 to 0.65 for walks seen from one side, and 0.85 across views.
ALIKE_SHARE = 0.75
FLOOR = 1e-6  # an extra entry in each strip, which gives a direction to a band that is at the very centre
FACING_SAMPLE = 500  # training maps from which the way of facing is learned
CLEAR_FACING = 0.3  # of the usual asymmetry. With less, a map is not turned, and its mirror image is tried as well.

SHRINKAGE = 0.7  # of the covariance within classes, toward a multiple of the identity, before whitening
MAX_AXES = 128  # that are whitened, or that are projected on
COMPONENTS = 200  # principal components that a kernel is computed from
LANDMARKS = 1000  # training vectors that a kernel compares every other with
KERNEL_DECAY = 0.35  # for a squared distance that is the training vectors' mean from their centre
JITTER = 1e-4  # keeps the landmarks' kernel matrix invertible, even if two are the same


class LearnedBandMatcher(BandMatcher):
    """A `BandMatcher` in a space that is fitted to labelled maps.

    Its state has "facing", and each band's arrays under names such as "whitening/3/centre".
    """

    learns = True
    sharpness = 30
    version = 2  # version 1 of the same names learned from whole vectors

    _encoded: dict[int, np.ndarray] | None = None  # by key, since the last `fit`

    def fit(self, training: Columns, classes: np.ndarray) -> None:
        self._encoded = None
        self.state = {"facing": self._fit_facing(dense(training["maps"]))}
        bands = list(_band_vectors(self._facing_forward(dense(training["maps"]))))
        many_classes = classes.max() + 1 >= MANY_CLASSES
        ways = {}
        if many_classes:
            ways["projection"] = fit_projection
        if not many_classes or _share_within(bands, classes) < ALIKE_SHARE:
            ways["whitening"] = fit_whitening
        for way, fit_band in ways.items():
            for band, fitted in enumerate(map_in_threads(partial(fit_band, classes=classes), bands)):
                self.state |= {f"{way}/{band}/{name}": array for name, array in fitted.items()}

    def templates(self, gallery: Columns, classes: np.ndarray) -> Columns:
        return super().templates({"maps": self._facing_forward(dense(gallery["maps"]))}, classes)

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
        copied = object.__new__(type(self))
        vars(copied).update(vars(self), _encoded=None)
        return copied

    def strips(self, maps: np.ndarray) -> np.ndarray:
        try:
            bands = list(_band_vectors(self._facing_forward(maps)))
            ways = []
            if self._fitted("whitening", 0):
                ways.append(self._whitened(bands))
            if self._fitted("projection", 0):
                ways.append(self._projected(bands))
            strips = np.concatenate(ways, axis=2)
        except (KeyError, TypeError, ValueError) as error:  # the state may have come from a file
            raise InputError("This matcher is damaged: its arrays do not suit its parameters.") from error
        if not np.isfinite(strips).all():
            raise InputError("This matcher is damaged: its arrays are not all numbers.")
        return scale_bands(strips)

    def _whitened(self, bands: list[np.ndarray]) -> np.ndarray:
        whitened = self._apply("whitening", whiten, bands)
        return _unit_bands(np.hstack(whitened).reshape(len(bands[0]), STRIPS, -1))

    def _projected(self, bands: list[np.ndarray]) -> np.ndarray:
        """Each band's values lie in its first strip."""
        projected = self._apply("projection", project, bands)
        rows, values = projected[0].shape
        strips = np.zeros((rows, STRIPS, values), np.float32)
        strips[:, BAND_EDGES[:-1]] = np.stack(projected, axis=1)
        return _unit_bands(strips)

    def _apply(self, way: str, transform: Callable[..., np.ndarray], bands: list[np.ndarray]) -> list[np.ndarray]:
        """Transform each band's vectors by what was fitted to that band in this way."""
        return map_in_threads(lambda band: transform(bands[band], self._fitted(way, band)), range(len(bands)))

    def _fitted(self, way: str, band: int) -> dict[str, np.ndarray]:
        prefix = f"{way}/{band}/"
        return {name.removeprefix(prefix): array for name, array in self.state.items() if name.startswith(prefix)}

    def _fit_facing(self, maps: np.ndarray) -> np.ndarray:
        """A vector whose product with a map is about 1 if it faces as most training maps do, and -1 for its image.

        What is learned from maps that face one way means nothing for those that face the other, so they are turned.
        """
        sample = maps[:: len(maps) // FACING_SAMPLE + 1]
        asymmetry = (sample - self.mirrored(sample)).reshape(len(sample), -1) / 2
        may_turn = self.method.may_face_either_way({"direction": np.array(UNKNOWN)}, self.parameters)
        if not (may_turn and asymmetry.any()):
            return np.zeros(asymmetry.shape[1], np.float32)
        _, [axis] = _principal_axes(asymmetry, 1)
        facings = asymmetry @ axis
        return axis / np.copysign(np.sqrt(np.mean(facings**2)), facings.sum())

    def _facing_forward(self, maps: np.ndarray) -> np.ndarray:
        """The maps, with those that clearly face the other way mirrored."""
        # Not a matrix product, which is too small here for BLAS's threads.
        facings = np.einsum("nf,f->n", maps.reshape(len(maps), -1), self.state["facing"])
        away = facings < -CLEAR_FACING
        if away.any():
            maps = maps.copy()
            maps[away] = self.mirrored(maps[away])
        return maps


def _band_vectors(maps: np.ndarray) -> Iterator[np.ndarray]:
    """For each band, its vectors (row, feature), which have length 1 or are zero."""
    strips = maps.reshape(len(maps), STRIPS, -1)
    for start, stop in pairwise(BAND_EDGES):
        vectors = strips[:, start:stop].reshape(len(maps), -1)
        lengths = np.sqrt(np.einsum("nf,nf->n", vectors, vectors))
        yield vectors / np.where(lengths > 0, lengths, 1)[:, None]


def _unit_bands(strips: np.ndarray) -> np.ndarray:
    return scale_bands(with_floor(strips, FLOOR))


def _share_within(parts: Sequence[np.ndarray], classes: np.ndarray) -> float:
    """The share of variance that lies within classes, for vectors (row, feature) that are given in parts."""
    sizes = np.bincount(classes)
    total = sum(float(vectors.var(axis=0).sum()) for vectors in parts) * len(classes)
    between = sum(sizes @ np.square(class_means(part, classes) - part.mean(axis=0)).sum(axis=1) for part in parts)
    spare_rows = len(classes) - len(sizes)
    if spare_rows == 0 or total == 0:
        return 0.0
    return float((total - between) / spare_rows / (total / len(classes)))


# Each `fit_` function gives plain arrays by name, and the function after it applies them to new vectors.


def fit_whitening(vectors: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
    """Find the main axes along which members of a class differ, and the gain along each that evens that out."""
    residuals = vectors - class_means(vectors, classes).astype(np.float32)[classes]
    lengths, axes = _principal_axes(residuals, MAX_AXES)
    squares = np.einsum("nf,nf->f", residuals, residuals)
    # Most cells far from the body are always empty, and do not count.
    mean_square = squares[squares > 0].mean() if squares.any() else 1
    ridge = mean_square * SHRINKAGE / (1 - SHRINKAGE)
    return {"centre": vectors.mean(axis=0), "axes": axes, "gains": (1 + lengths**2 / ridge) ** -0.5}


def whiten(vectors: np.ndarray, fitted: Mapping[str, np.ndarray]) -> np.ndarray:
    """The centred vectors, shrunk along the fitted axes."""
    centred = vectors - fitted["centre"]
    along_axes = centred @ fitted["axes"].T
    return centred - (along_axes * (1 - fitted["gains"])) @ fitted["axes"]


def fit_projection(vectors: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
    """Kernel discriminant analysis: find the functions of a vector that best part the classes' means.

    The kernel is Gaussian, and is taken against a sample of landmarks (Nystrom's method). It lets one function follow
    a feature of the body as it moves from view to view, which a linear one cannot.
    """
    from scipy.linalg import cholesky, solve_triangular

    centre = vectors.mean(axis=0)
    lengths, components = _principal_axes(vectors - centre, COMPONENTS)
    mean_square = float((lengths**2).sum()) / len(vectors) or 1.0
    components *= np.sqrt(KERNEL_DECAY / mean_square)
    points = (vectors - centre) @ components.T
    landmarks = points[np.random.default_rng(0).permutation(len(points))[:LANDMARKS]]

    # Dividing by this root gives features whose dot products are the kernel.
    root = cholesky(_kernel(landmarks, landmarks) + JITTER * np.eye(len(landmarks)), lower=True)
    similarities = _kernel(points, landmarks)
    typical = similarities.mean(axis=0)
    features = solve_triangular(root, (similarities - typical).T, lower=True).T
    directions = solve_triangular(root.T, discriminants(features, classes))
    return {
        "centre": centre,
        "components": components,
        "landmarks": landmarks,
        "typical": typical,
        "directions": directions.astype(np.float32),
    }


def project(vectors: np.ndarray, fitted: Mapping[str, np.ndarray]) -> np.ndarray:
    """The values (vector, function) of the fitted functions."""
    points = (vectors - fitted["centre"]) @ fitted["components"].T
    return (_kernel(points, fitted["landmarks"]) - fitted["typical"]) @ fitted["directions"]


def discriminants(features: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The directions (feature, direction) that best part the means of centred features, for the variation within.

    Each is whitened, and then weighted by the root of the share of its variance that lies between classes.
    """
    from scipy.linalg import cholesky, solve_triangular, svd

    means = class_means(features, classes)
    residuals = features - means[classes]
    within = residuals.T @ residuals / len(features)
    # As much as one more vector adds in all. So the more there are to learn from, the less it is shrunk.
    ridge = max(within.trace(), 1e-9) / len(features)
    root = cholesky(within + ridge * np.eye(len(within)), lower=True)
    axes, lengths, _ = svd(solve_triangular(root, means.T, lower=True), full_matrices=False)
    kept = min(len(means) - 1, MAX_AXES)
    between = lengths[:kept] ** 2 / len(means)  # where the variance within classes is 1
    return solve_triangular(root.T, axes[:, :kept] * np.sqrt(between / (between + 1)))


def _principal_axes(vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The greatest singular values of the vectors, and their axes (axis, feature)."""
    from sklearn.utils.extmath import randomized_svd

    _, lengths, axes = randomized_svd(vectors, min(*vectors.shape, count), n_iter=2, random_state=0)
    return lengths, axes


def _kernel(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """exp(-squared distance) (point, landmark)."""
    exponents = 2 * points @ landmarks.T
    exponents -= np.einsum("nf,nf->n", points, points)[:, None]
    exponents -= np.einsum("nf,nf->n", landmarks, landmarks)
    return np.exp(exponents, out=exponents)
