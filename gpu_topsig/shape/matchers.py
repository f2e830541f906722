"""The matchers of shapes: features of each direction, compared in the pose that brings two shapes nearest.

The features are functions on the circle or the sphere of directions, and are expanded in its harmonics. A turn mixes
only harmonics of one degree, so the products within each degree give two shapes' cosine in every pose at once.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, product
from math import isqrt
from typing import Literal

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from scipy.special import factorial, lpmv, ndtr

from gpu_topsig.columns import Columns, dense, offsets_of, ragged, row_count, take
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import FACTS
from gpu_topsig.methods.parameters import Parameters, parameter
from gpu_topsig.recognition.matchers.base import DistanceMatcher
from gpu_topsig.recognition.matchers.vectors import PRODUCT_ERROR, unit_vectors
from gpu_topsig.shape.arrays import even_directions
from gpu_topsig.shape.parameters import ShapeParameters
from gpu_topsig.topology.bars import require_intact

Pose = Literal["any", "fixed"]

# Heights and lengths are in root mean square radii.
GRID = np.linspace(-2.2, 2.2, 12, dtype=np.float32)
BLUR = 0.2
EULER_GRID = np.linspace(-2.2, 2.2, 24)
EULER_BLUR = 0.1
FULL_LENGTH = 0.3  # a bar weighs its length, up to this
USUAL_WIDTH = 3.0  # about that of a whole shape
# By the number of axes, the length that a bar needs to count. A volume's voxels make steps all over its surface, and
# their short bars would outweigh the shape's own.
MIN_LENGTH = {2: 0.0, 3: 0.1}

MAX_DEGREE = {2: 15, 3: 6}
TURN_STEPS = 8  # in half a turn of a volume
COSINES_AT_ONCE = 1 << 22
ROUNDING = 1e-5  # a cosine this near to 1 is taken for 1, so that a shape is exactly 0 from itself


@dataclass(frozen=True)
class PoseOptions(Parameters):
    """The options of both matchers."""

    pose: Pose = parameter(
        "any", "With any, a turned or mirrored shape is the same shape. With fixed, shapes are compared as they lie."
    )


@dataclass(frozen=True)
class _Ruler:
    """Takes one shape's stored heights to those of the `GRID`."""

    middles: np.ndarray  # (direction,)
    size: float


class ShapeMatcher(DistanceMatcher[ShapeParameters, PoseOptions]):
    """1 - cosine between two shapes' features in the best pose, plus their gap in size and place if those are kept.

    Its prepared rows are "features" of length 1, which are (harmonic, feature), or (direction, feature) in a fixed
    pose. Beside them are each shape's "axes", and its ruler's "middles" and "size".
    """

    Options = PoseOptions

    @abstractmethod
    def features(self, row: Columns, axes: int, ruler: _Ruler) -> np.ndarray:
        """The features (direction, feature) of one stored row."""

    def prepare(self, stored: Columns) -> Columns:
        require_intact(ragged(stored["bars"]), dense(stored["bar_counts"]))
        all_axes = dense(stored[FACTS])[:, 0]
        axes = _one_kind(all_axes)
        features, rulers = [], []
        for index in range(row_count(stored)):
            row = take(stored, [index])
            [top], [counts] = dense(row["top"]), dense(row["bar_counts"])
            first_bars = offsets_of(counts.sum(axis=1))[:-1]  # each direction's is born at the shape's bottom
            widths = top - ragged(row["bars"]).values[first_bars, 0]
            ruler = _Ruler(np.zeros_like(top), 1.0)
            if not self.parameters.normalise:
                ruler = _Ruler(top - widths / 2, float(widths.mean()) / USUAL_WIDTH or 1.0)
            found = self.features(row, axes, ruler)
            if self.options.pose == "any":
                found = _expansion(widths, axes) @ found
            features.append(unit_vectors(found.ravel()).reshape(found.shape).astype(np.float32))
            rulers.append(ruler)
        return {
            "features": np.array(features),
            "axes": all_axes,
            "middles": np.array([ruler.middles for ruler in rulers], float),
            "size": np.array([ruler.size for ruler in rulers]),
        }

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        axes = _one_kind(np.append(dense(first["axes"]), dense(second["axes"])))
        ours, theirs = dense(first["features"]), dense(second["features"])
        if self.options.pose == "any":
            gaps = 1 - _best_cosines(ours, theirs, axes, self.parameters.directions)
        else:
            gaps = 1 - ours.reshape(len(ours), -1) @ theirs.reshape(len(theirs), -1).T
        gaps[gaps < ROUNDING] = 0
        if not self.parameters.normalise:
            sizes = dense(first["size"]), dense(second["size"])
            gaps += np.log(np.divide.outer(*sizes)) ** 2
            if self.options.pose == "fixed":
                moves = cdist(first["middles"], second["middles"], "sqeuclidean") / self.parameters.directions
                gaps += moves / np.outer(*sizes)
        return gaps

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray:
        return self.distances(first, second) - np.float32(PRODUCT_ERROR)

    def vectors(self, prepared: Columns) -> np.ndarray:
        """A vector cannot be searched, so it holds what no pose changes: each feature's length in each degree."""
        features = dense(prepared["features"])
        if self.options.pose == "any":
            degrees = _degrees(_one_kind(dense(prepared["axes"])), self.parameters.directions)
            features = np.stack([np.linalg.norm(features[:, degree], axis=1) for degree in degrees], axis=1)
        parts = [features.reshape(len(features), -1)]
        if not self.parameters.normalise:
            parts.append(np.log(dense(prepared["size"]))[:, None])
            if self.options.pose == "fixed":
                parts.append(dense(prepared["middles"]))
        return np.hstack(parts, dtype=np.float32)


class Persistence(ShapeMatcher):
    """Square roots of a persistence image, over birth and death, for each direction and dimension."""

    name = "persistence"

    def features(self, row: Columns, axes: int, ruler: _Ruler) -> np.ndarray:
        [top], [counts] = dense(row["top"]), dense(row["bar_counts"])
        barcode = np.repeat(np.arange(counts.size), counts.ravel())
        direction, dimension = np.divmod(barcode, counts.shape[1])
        bars = ragged(row["bars"]).values
        endless = np.isinf(bars[:, 1])
        ended = np.minimum(bars, top[direction, None])
        births, deaths = ((ended - ruler.middles[direction, None]) / ruler.size).T
        weights = ((deaths - births - MIN_LENGTH[axes]) / FULL_LENGTH).clip(0, 1)
        # A speck's or a pinhole's bar is endless too. Over all directions, though, a piece is born half of its width
        # before the middle, on average, and a hole as far after it. So endless bars weigh their mean width.
        for order in np.unique(dimension[endless]):
            chosen = endless & (dimension == order)
            weights[chosen] *= min(1, 2 * abs(births[chosen].mean()) / USUAL_WIDTH)

        kept = weights > 0
        born, dead = _bumps(births[kept]) * weights[kept, None], _bumps(deaths[kept])
        starts = offsets_of(np.bincount(barcode[kept], minlength=counts.size)).tolist()
        images = np.array([born[start:stop].T @ dead[start:stop] for start, stop in pairwise(starts)])
        triangles = images[:, *np.triu_indices(len(GRID))].reshape(*counts.shape, -1)
        return np.sqrt(triangles[:, :axes]).reshape(len(counts), -1)


class Euler(ShapeMatcher):
    """Square roots of the blurred Euler curves, with their signs. They know nothing of which death ends which birth."""

    name = "euler"

    @property
    def arrays(self) -> Sequence[str]:
        return (*self.method.compared, "euler", "reach")

    def features(self, row: Columns, axes: int, ruler: _Ruler) -> np.ndarray:
        [curves], [reach] = dense(row["euler"]), dense(row["reach"])
        levels = (np.linspace(-reach, reach, curves.shape[1]) - ruler.middles[:, None]) / ruler.size
        smooth_steps = ndtr((EULER_GRID - levels[..., None]) / EULER_BLUR)
        blurred = np.einsum("dl,dlg->dg", np.diff(curves, prepend=0), smooth_steps)
        return np.sign(blurred) * np.sqrt(abs(blurred))


MATCHERS = (Persistence, Euler)


def _one_kind(axes: np.ndarray) -> int:
    if (axes != axes[0]).any():
        raise InputError(
            "Pictures and volumes cannot be compared with each other. Keep each kind in a store of its own, "
            "or choose one with the filter axes=2 or axes=3."
        )
    return int(axes[0])


def _bumps(heights: np.ndarray) -> np.ndarray:
    """A Gaussian (height, grid point) about each height. Those beyond the grid count at its ends."""
    return np.exp(-0.5 * ((heights.clip(GRID[0], GRID[-1])[:, None] - GRID) / BLUR) ** 2)


def _degrees(axes: int, directions: int) -> list[slice]:
    """Where each degree lies among the harmonics. There are only as many as the directions can tell apart well."""
    greatest = min(MAX_DEGREE[axes], (directions - 1) // 2 if axes == 2 else isqrt(2 * directions // 3) - 1)
    sizes = [1, *(2 if axes == 2 else 2 * degree + 1 for degree in range(1, greatest + 1))]
    return [slice(start, stop) for start, stop in pairwise(offsets_of(sizes).tolist())]


def _harmonics(degree: int, directions: np.ndarray) -> np.ndarray:
    """The real harmonics (..., harmonic) of one degree at unit vectors (..., axis). Each has a mean square of 1."""
    if degree == 0:
        return np.ones_like(directions[..., :1])
    angles = np.arctan2(directions[..., 1:2], directions[..., :1])
    if directions.shape[-1] == 2:
        return np.sqrt(2) * np.concatenate([np.cos(degree * angles), np.sin(degree * angles)], axis=-1)
    orders = np.arange(degree + 1)
    squares = (2 * degree + 1) * np.where(orders, 2, 1) * factorial(degree - orders) / factorial(degree + orders)
    legendre = np.sqrt(squares) * lpmv(orders, degree, directions[..., 2:].clip(-1, 1))
    return np.concatenate([legendre * np.cos(orders * angles), (legendre * np.sin(orders * angles))[..., 1:]], axis=-1)


def _expansion(widths: np.ndarray, axes: int) -> np.ndarray:
    """The matrix (harmonic, direction) that expands the features of a shape with these widths.

    A volume's search is coarse, so it is first laid along its principal axes, which align like shapes finely.
    """
    directions = even_directions(len(widths), axes)
    if axes == 3:
        spread = widths**2 - np.mean(widths**2)
        directions = directions @ np.linalg.eigh(directions.T * spread @ directions).eigenvectors
    count = len(_degrees(axes, len(widths)))
    return np.linalg.pinv(np.hstack([_harmonics(degree, directions) for degree in range(count)]))


def _poses(axes: int, directions: int) -> np.ndarray:
    """The turns (pose, axis, axis) to search, and their mirror images. Each one's inverse is among them."""
    if axes == 2:
        turns = np.array([[[cos, -sin], [sin, cos]] for cos, sin in even_directions(directions, axes)])
        return np.concatenate([turns, turns * [1, -1]])
    lattice = np.array(list(product(range(-TURN_STEPS, TURN_STEPS + 1), repeat=3)))
    in_ball = lattice[(lattice**2).sum(axis=1) <= TURN_STEPS**2]
    turns = Rotation.from_rotvec(in_ball * np.pi / TURN_STEPS).as_matrix()
    return np.concatenate([turns, -turns])


@cache
def _mixing(axes: int, directions: int) -> np.ndarray:
    """For each pose, the matrices by which it mixes the harmonics of each degree, flattened and side by side."""
    poses = _poses(axes, directions)
    matrices = []
    for degree in range(len(_degrees(axes, directions))):
        samples = even_directions(4 * degree + 1, axes)
        matrices.append(np.linalg.pinv(_harmonics(degree, samples)) @ _harmonics(degree, samples @ poses))
    return np.hstack([matrix.reshape(len(poses), -1) for matrix in matrices], dtype=np.float32)


def _best_cosines(first: np.ndarray, second: np.ndarray, axes: int, directions: int) -> np.ndarray:
    """The greatest cosine (first, second) over the poses, between expansions (row, harmonic, feature) of length 1."""
    mixing = _mixing(axes, directions)
    degrees = _degrees(axes, directions)
    best = np.empty((len(first), len(second)), np.float32)
    side = isqrt(COSINES_AT_ONCE // len(mixing))
    for top, left in product(range(0, len(first), side), range(0, len(second), side)):
        ours = first[top : top + side].transpose(1, 0, 2)
        theirs = second[left : left + side].transpose(1, 2, 0)
        tile = best[top : top + side, left : left + side]
        products = [(ours[degree, None] @ theirs[degree]).reshape(-1, tile.size) for degree in degrees]
        tile[:] = (mixing @ np.concatenate(products)).max(axis=0).reshape(tile.shape)
    return best
