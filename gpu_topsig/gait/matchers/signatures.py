"""The comparisons of the papers' signatures. They are the shared matchers of counts, with mirror images added."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.columns import Columns, dense
from gpu_topsig.errors import InputError
from gpu_topsig.gait.alignment import GRID_COLUMNS, GRID_ROWS
from gpu_topsig.gait.matchers.bands import BandMatcher, PoseAndBandMatcher, blurred_roots
from gpu_topsig.gait.matchers.learning import LearnedBandMatcher
from gpu_topsig.gait.signatures import LOCATED_SIZES
from gpu_topsig.recognition.matchers import vectors as counts
from gpu_topsig.recognition.matchers import vectors as learned
from gpu_topsig.topology.cubical.events import CORNER_PLANES, CORNERS, KINDS
from gpu_topsig.topology.cubical.planes import mirror_order


class MirroredPlanes(counts.CountsMatcher):
    """Mirroring a figure exchanges each plane with its twin on the other side."""

    def mirror(self, prepared: Columns) -> Columns | None:
        order = mirror_order(self.parameters.planes)
        if order is None:
            return None
        return {name: dense(vectors)[:, order] for name, vectors in prepared.items()}


class Angle(MirroredPlanes, counts.Angle):
    """The sum of the angles between corresponding vectors, in degrees."""


class Cosine(MirroredPlanes, counts.Cosine):
    """The sum of 1 - cosine, which ranks as the papers' sum of cosines does."""


class Learned(MirroredPlanes, learned.Learned):
    """A distance that is fitted to labelled sequences. It is `learned` where there is no located signature."""


class LearnedSignature(Learned):
    """The same, under a name that reaches it where a store has located signatures too."""

    name = "signature-learned"


class _OfLocated(BandMatcher):
    """Its channels are the corners' kinds of events."""

    arrays: Sequence[str] = ("located",)

    def mirrored_channels(self) -> Sequence[int]:
        channels = np.arange(CORNERS * KINDS).reshape(CORNERS, KINDS)
        return channels[mirror_order(CORNER_PLANES)].ravel().tolist()


class Located(_OfLocated, PoseAndBandMatcher):
    """Blurred square roots of the counts, compared band by band."""

    name = "located"

    def maps(self, stored: Columns) -> np.ndarray:
        return fixed_maps(_counts(stored))


class LearnedLocated(_OfLocated, LearnedBandMatcher):
    """The same, in a space that is fitted to labelled sequences."""

    name = "learned"
    version = 3  # version 2 learned from other events, in finer maps

    def maps(self, stored: Columns) -> np.ndarray:
        return maps_to_learn_from(_counts(stored))


def fixed_maps(energy: np.ndarray) -> np.ndarray:
    """Heights on the body are steady, but a bag pulls the centroid sideways. So the blur is mostly across."""
    return blurred_roots(energy, down=0.4, across=1.25, pool=2)


def maps_to_learn_from(energy: np.ndarray) -> np.ndarray:
    """These are sharper across, since a learner finds out for itself which shifts to forgive."""
    return blurred_roots(energy, down=0.5, across=0.7, pool=2)


def _counts(stored: Columns) -> np.ndarray:
    """The counts (row, cell row, cell column, channel). They may have come from elsewhere, so they are checked."""
    counts = dense(stored["located"])
    shape = tuple(LOCATED_SIZES.values())
    if counts.shape[1:] != shape or not counts.min(initial=0) >= 0:
        raise InputError(f"A located signature is counts of shape {shape}. These have the shape {counts.shape[1:]}.")
    return counts.reshape(len(counts), GRID_ROWS, GRID_COLUMNS, CORNERS * KINDS)
