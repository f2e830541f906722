"""Two ways to learn, from labelled vectors, a space in which the vectors of one class lie close together.

Each `fit_` function gives plain arrays by name, and the function after it applies them to new vectors.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from gpu_topsig.recognition.matchers.base import class_means

SHRINKAGE = 0.7  # of the covariance within classes, toward a multiple of the identity, before whitening
MOST_AXES = 128  # that are whitened, or that are projected on
COMPONENTS = 200  # principal components that a kernel is computed from
LANDMARKS = 1000  # training vectors that a kernel compares every other with
KERNEL_DECAY = 0.35  # for a squared distance that is the training vectors' mean from their centre
JITTER = 1e-4  # keeps the landmarks' kernel matrix invertible, even if two are the same


def share_within(parts: Sequence[np.ndarray], classes: np.ndarray) -> float:
    """The share of variance that lies within classes, for vectors (row, feature) that are given in parts."""
    sizes = np.bincount(classes)
    total = sum(float(vectors.var(axis=0).sum()) for vectors in parts) * len(classes)
    between = sum(sizes @ np.square(class_means(part, classes) - part.mean(axis=0)).sum(axis=1) for part in parts)
    spare_rows = len(classes) - len(sizes)
    if spare_rows == 0 or total == 0:
        return 0.0
    return float((total - between) / spare_rows / (total / len(classes)))


def fit_whitening(vectors: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
    """Find the main axes along which members of a class differ, and the gain along each that evens that out."""
    residuals = vectors - class_means(vectors, classes).astype(np.float32)[classes]
    lengths, axes = principal_axes(residuals, MOST_AXES)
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
    lengths, components = principal_axes(vectors - centre, COMPONENTS)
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
    kept = min(len(means) - 1, MOST_AXES)
    between = lengths[:kept] ** 2 / len(means)  # where the variance within classes is 1
    return solve_triangular(root.T, axes[:, :kept] * np.sqrt(between / (between + 1)))


def principal_axes(vectors: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The greatest singular values of the vectors, and their axes (axis, feature)."""
    from sklearn.utils.extmath import randomized_svd

    _, lengths, axes = randomized_svd(vectors, min(*vectors.shape, most), n_iter=2, random_state=0)
    return lengths, axes


def _kernel(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """exp(-squared distance) (point, landmark)."""
    exponents = 2 * points @ landmarks.T
    exponents -= np.einsum("nf,nf->n", points, points)[:, None]
    exponents -= np.einsum("nf,nf->n", landmarks, landmarks)
    return np.exp(exponents, out=exponents)
