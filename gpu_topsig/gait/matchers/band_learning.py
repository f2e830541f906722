"""Learns, band by band, how one person's maps differ, and discounts those differences.

Given many classes, it keeps only what parts them, which carries across views. Given few, that would say little
about anyone else, so it keeps everything, and only whitens. `metrics` has both ways.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from gpu_topsig.columns import Columns, dense
from gpu_topsig.errors import InputError
from gpu_topsig.gait.masks import UNKNOWN
from gpu_topsig.gait.matchers import metrics
from gpu_topsig.gait.matchers.bands import BAND_EDGES, BANDS, STRIPS, BandMatcher, scale_bands
from gpu_topsig.recognition.matchers.base import KEY

MANY_CLASSES = 24
FACING_SAMPLE = 500  # training maps from which the way of facing is learned
CLEAR_FACING = 0.3  # of the usual asymmetry. With less, a map is not turned, and its mirror image is tried as well.
FLOOR = 1e-6  # an extra entry in each strip, which gives a direction to a band that is at the very centre


class LearnedBandMatcher(BandMatcher):
    """A `BandMatcher` in a space that is fitted to labelled maps.

    Its state has "facing", and each band's arrays under names such as "3/centre".
    """

    learns = True
    sharpness = 30
    version = 2  # version 1 of the same names learned from whole vectors

    _encoded: dict[int, np.ndarray] | None = None  # by key, since the last `fit`

    def fit(self, training: Columns, classes: np.ndarray) -> None:
        maps = dense(training["maps"])
        self.state = {"facing": self._fit_facing(maps)}
        fit_band = metrics.fit_projection if classes.max() + 1 >= MANY_CLASSES else metrics.fit_whitening
        for band, vectors in enumerate(_band_vectors(self._facing_forward(maps))):
            self.state |= {f"{band}/{name}": array for name, array in fit_band(vectors, classes).items()}
        self._encoded = None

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
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _encoded=None)
        return twin

    def strips(self, maps: np.ndarray) -> np.ndarray:
        transform = metrics.project if self._projects else metrics.whiten
        try:
            by_band = _band_vectors(self._facing_forward(maps))
            bands = [transform(vectors, self._fitted(band)) for band, vectors in enumerate(by_band)]
            entries = np.concatenate(bands, axis=1, dtype=np.float32).reshape(len(maps), self.band_edges[-1], -1)
        except (KeyError, TypeError, ValueError) as error:  # the state may have come from a file
            raise InputError("This matcher is damaged: its arrays do not suit its parameters.") from error
        if not np.isfinite(entries).all():
            raise InputError("This matcher is damaged: its arrays are not all numbers.")
        strips = np.pad(entries, [(0, 0), (0, 0), (0, 1)], constant_values=FLOOR)
        return scale_bands(strips, self.band_edges)

    @property
    def band_edges(self) -> Sequence[int]:
        """Whitening keeps a band's strips, but a projected band is one."""
        return range(BANDS + 1) if self._projects else BAND_EDGES

    @property
    def _projects(self) -> bool:
        return "0/directions" in self.state

    def _fit_facing(self, maps: np.ndarray) -> np.ndarray:
        """A vector whose product with a map is about 1 if it faces as most training maps do, and -1 for its image.

        What is learned from maps that face one way means nothing for those that face the other, so they are turned.
        """
        sample = maps[:: len(maps) // FACING_SAMPLE + 1]
        asymmetry = (sample - self._mirrored(sample)).reshape(len(sample), -1) / 2
        may_turn = self.method.may_face_either_way({"direction": np.array(UNKNOWN)}, self.parameters)
        if not (may_turn and asymmetry.any()):
            return np.zeros(asymmetry.shape[1], np.float32)
        _, [axis] = metrics.principal_axes(asymmetry, 1)
        facings = asymmetry @ axis
        return axis / np.copysign(np.sqrt(np.mean(facings**2)), facings.sum())

    def _facing_forward(self, maps: np.ndarray) -> np.ndarray:
        """The maps, with those that clearly face the other way mirrored."""
        away = maps.reshape(len(maps), -1) @ self.state["facing"] < -CLEAR_FACING
        if away.any():
            maps = maps.copy()
            maps[away] = self._mirrored(maps[away])
        return maps

    def _mirrored(self, maps: np.ndarray) -> np.ndarray:
        return dense(self.mirror({"maps": maps})["maps"])

    def _fitted(self, band: int) -> dict[str, np.ndarray]:
        prefix = f"{band}/"
        return {name.removeprefix(prefix): array for name, array in self.state.items() if name.startswith(prefix)}


def _band_vectors(maps: np.ndarray) -> Iterator[np.ndarray]:
    """For each band, its vectors (row, feature), which have length 1 or are zero."""
    strips = maps.reshape(len(maps), STRIPS, -1)
    for start, stop in pairwise(BAND_EDGES):
        vectors = strips[:, start:stop].reshape(len(maps), -1)
        lengths = np.sqrt(np.einsum("nf,nf->n", vectors, vectors))
        yield vectors / np.where(lengths > 0, lengths, 1)[:, None]
