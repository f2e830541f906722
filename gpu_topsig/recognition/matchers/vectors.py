"""The matchers for embeddings: one vector of any real numbers for each sequence. They compute in float64."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.columns import Columns, dense
from gpu_topsig.recognition.matchers import learned
from gpu_topsig.recognition.matchers.counts import CountsMatcher, unit_vectors

ROUNDING = 1e-14  # a smaller share of the squared lengths is taken for 0, so that a vector is exactly 0 from itself


class Euclidean(CountsMatcher):
    """The length of the difference. A template is the mean."""

    name = "euclidean"
    parts: Sequence[str] = ()

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        others = dense(second["vectors"])
        centre = others.mean(axis=0, dtype=float)  # far from the origin, products would lose the differences
        rows = dense(first["vectors"]) - centre
        others = others - centre
        lengths = np.add.outer(np.einsum("nf,nf->n", rows, rows), np.einsum("nf,nf->n", others, others))
        squares = lengths - 2 * rows @ others.T
        squares[squares < ROUNDING * lengths] = 0
        return np.sqrt(squares)


class Cosine(CountsMatcher):
    """1 - cosine, from 0 to 2. Vectors are scaled to length 1 first, so that each counts equally in a template."""

    name = "cosine"
    parts: Sequence[str] = ()

    def prepare(self, stored: Columns) -> Columns:
        return {"vectors": unit_vectors(dense(stored[self.arrays[0]]))}

    def encode(self, prepared: Columns) -> Columns:
        return {"vectors": unit_vectors(dense(prepared["vectors"]))}

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        gaps = 1 - dense(first["vectors"]) @ dense(second["vectors"]).T
        gaps[gaps < ROUNDING] = 0
        return gaps


class Learned(learned.Learned):
    """1 - cosine between centred vectors, whitened by the shrunk covariance within classes."""

    parts: Sequence[str] = ()

    def prepare(self, stored: Columns) -> Columns:
        return {"vectors": stored[self.arrays[0]]}


MATCHERS = (Cosine, Euclidean, Learned)
