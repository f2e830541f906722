"""Matchers of embeddings. Each part is compared by itself, and a distance is the mean over the parts.

A plain vector is one part.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gpu_topsig.backend.devices import to_host
from gpu_topsig.columns import Columns, dense
from gpu_topsig.recognition.matchers.vectors import CountsMatcher, Learned, unit_vectors

ROUNDING = 1e-14  # a smaller share of the squared lengths is taken for 0, so that a vector is exactly 0 from itself


class EmbeddingMatcher(CountsMatcher):
    """Its prepared "vectors" are (row, part, channel), in the precision that they were given in."""

    @cached_property
    def parts(self) -> Sequence[str]:
        count = self.parameters.parts
        return [f"part_{number}" for number in range(count)] if count > 1 else ()

    def prepare(self, stored: Columns) -> Columns:
        vectors = dense(stored[self.arrays[0]])
        axis = self.parameters.part_axis
        return {"vectors": np.ascontiguousarray(vectors[:, None] if axis is None else vectors.swapaxes(1, axis))}


class EmbeddingEuclidean(EmbeddingMatcher):
    """The length of the difference, in float64. A template is the mean."""

    name = "euclidean"

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        rows, others = dense(first["vectors"]), dense(second["vectors"])
        total = np.zeros((len(rows), len(others)))
        for part in range(rows.shape[1]):
            total += _euclidean(rows[:, part], others[:, part])
        return total / rows.shape[1]

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        differences = np.subtract(dense(rows["vectors"]), dense(probe["vectors"]), dtype=float)
        return np.linalg.norm(differences, axis=2) / differences.shape[1]


class EmbeddingCosine(EmbeddingMatcher):
    """1 - cosine, from 0 to 2. Vectors are scaled to length 1 first, so that each counts equally in a template."""

    name = "cosine"

    def templates(self, gallery: Columns, classes: np.ndarray) -> Columns:
        return super().templates(self.encode(gallery), classes)

    def encode(self, prepared: Columns) -> Columns:
        vectors = dense(prepared["vectors"])
        units = np.empty(vectors.shape)
        for part in range(vectors.shape[1]):  # all at once would take three times the memory
            units[:, part] = unit_vectors(vectors[:, part])
        return {"vectors": units}

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        rows, others = dense(first["vectors"]), dense(second["vectors"])
        gaps = 1 - rows.reshape(len(rows), -1) @ others.reshape(len(others), -1).T / rows.shape[1]
        gaps[gaps < ROUNDING] = 0
        return gaps

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        return _cosine_shares(dense(probe["vectors"]), dense(rows["vectors"]))


class EmbeddingLearned(EmbeddingMatcher, Learned):
    """1 - cosine between centred vectors, whitened by the shrunk covariance within classes."""

    def spaces(self, prepared: Columns) -> dict[str, np.ndarray]:
        prefixes = [f"{part}_" for part in self.parts] or [""]
        return dict(zip(prefixes, dense(prepared["vectors"]).swapaxes(0, 1), strict=True))

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        sides = (to_host(side["unit_vector"]) for side in (probe, rows))
        return _cosine_shares(*(unit_vectors(side.reshape(len(side), self.parameters.parts, -1)) for side in sides))


EMBEDDING_MATCHERS = (EmbeddingCosine, EmbeddingEuclidean, EmbeddingLearned)


def _euclidean(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    centre = others.mean(axis=0, dtype=float)  # far from the origin, products would lose the differences
    rows, others = rows - centre, others - centre
    lengths = np.add.outer(np.einsum("nf,nf->n", rows, rows), np.einsum("nf,nf->n", others, others))
    squares = (-2 * rows) @ others.T
    squares += lengths
    lengths *= ROUNDING
    squares[squares < lengths] = 0
    return np.sqrt(squares, out=squares)


def _cosine_shares(probe: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Between unit vectors (row, part, channel), 1 - cosine is half the squared distance. Zeros are 1 from all."""
    gaps = ((rows - probe) ** 2).sum(axis=2) / 2
    return np.where(probe.any(axis=2) & rows.any(axis=2), gaps, 1) / rows.shape[1]
