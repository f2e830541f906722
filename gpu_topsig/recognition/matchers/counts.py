"""The papers' comparisons, for any method whose signature is vectors of counts (sequence, ..., plane, ..., entry)."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from gpu_topsig.backend.devices import to_host
from gpu_topsig.columns import Columns
from gpu_topsig.recognition.matchers.base import DistanceMatcher, class_means
from gpu_topsig.topology import angles
from gpu_topsig.topology.distances import cosines


class SignatureMatcher(DistanceMatcher):
    """Its prepared rows are the one array "vectors". A distance is shared among its planes."""

    @property
    def parts(self) -> Sequence[str]:  # type: ignore[override]
        return self.method.coordinates(self.parameters)["plane"]

    def prepare(self, stored: Columns) -> Columns:
        return {"vectors": stored[self.arrays[0]]}

    def templates(self, gallery: Columns, classes: np.ndarray) -> Columns:
        return {"vectors": class_means(gallery["vectors"], classes)}

    def by_plane(self, terms: np.ndarray) -> np.ndarray:
        """Totals (row, plane) of terms that lie in the order of the signature's entries."""
        leading = list(self._sizes.values())[: self._plane_axis - 1]
        return terms.reshape(len(terms), math.prod(leading), len(self.parts), -1).sum(axis=(1, 3))

    @cached_property
    def _sizes(self) -> Mapping[str, int]:
        return self.method.derived_variables(self.parameters)[self.arrays[0]].sizes

    @property
    def _plane_axis(self) -> int:
        return 1 + list(self._sizes).index("plane")


class Angle(SignatureMatcher):
    """The sum of the angles between like vectors, in degrees."""

    name = "angle"
    degrees: ClassVar[bool] = True

    def encode(self, prepared: Columns) -> Columns:
        return angles.pack(prepared["vectors"], self.device)

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        return angles.summed_angles(first, second, self.device, degrees=self.degrees)

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray:
        error = angles.ERROR_DEGREES if self.degrees else angles.ERROR_COSINE
        return self.distances(first, second) - np.float32(error * first["counts"].shape[1])

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        found = cosines(to_host(probe["counts"]), to_host(rows["counts"]))[0]
        return self.by_plane(np.degrees(np.arccos(found)) if self.degrees else 1 - found)


class Cosine(Angle):
    """The sum of 1 - cosine, which ranks as the papers' sum of cosines does, with the nearest lowest."""

    name = "cosine"
    degrees = False
