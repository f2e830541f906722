"""The papers' comparisons, for any method that stores a fixed array of count vectors for each sequence.

The array's last dimension runs along a vector. A distance is a sum over vectors, and is divided among the
positions along the first dimension.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from gpu_topsig.backend.devices import to_host
from gpu_topsig.columns import Columns, dense
from gpu_topsig.recognition.matchers.base import DistanceMatcher, class_means
from gpu_topsig.topology import angles
from gpu_topsig.topology.distances import cosines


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


def unit_vectors(vectors: np.ndarray) -> np.ndarray:
    """The vectors along the last dimension, each scaled to length 1, in float64. A zero vector stays as it is."""
    vectors = np.asarray(vectors, float)
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
