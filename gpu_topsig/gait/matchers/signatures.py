"""The matchers of the located signature, and then those of the papers' signature."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.columns import Columns, dense
from gpu_topsig.errors import InputError
from gpu_topsig.gait.alignment import GRID_COLUMNS, GRID_ROWS
from gpu_topsig.gait.matchers.bands import BandMatcher, PoseAndBandMatcher, fixed_maps, maps_to_learn_from
from gpu_topsig.gait.matchers.learning import LearnedBandMatcher
from gpu_topsig.gait.signatures import LOCATED_SIZES
from gpu_topsig.recognition.matchers import vectors
from gpu_topsig.topology.cubical.events import CORNER_PLANES, CORNERS, KINDS
from gpu_topsig.topology.cubical.planes import mirror_order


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


def _counts(stored: Columns) -> np.ndarray:
    """The counts (row, cell row, cell column, channel). They may have come from elsewhere, so they are checked."""
    counts = dense(stored["located"])
    shape = tuple(LOCATED_SIZES.values())
    if counts.shape[1:] != shape or not counts.min(initial=0) >= 0:
        raise InputError(f"A located signature is counts of shape {shape}. These have the shape {counts.shape[1:]}.")
    return counts.reshape(len(counts), GRID_ROWS, GRID_COLUMNS, CORNERS * KINDS)


class MirroredPlanes(vectors.CountsMatcher):
    """Gives the shared matchers of counts a mirror image, which exchanges each plane with its counterpart."""

    def mirror(self, prepared: Columns) -> Columns | None:
        order = mirror_order(self.parameters.planes)
        if order is None:
            return None
        return {name: dense(column)[:, order] for name, column in prepared.items()}


class Angle(MirroredPlanes, vectors.Angle):
    """The sum of the angles between corresponding vectors, in degrees."""


class Cosine(MirroredPlanes, vectors.Cosine):
    """The sum of 1 - cosine, which ranks as the papers' sum of cosines does."""


class Learned(MirroredPlanes, vectors.Learned):
    """A distance that is fitted to labelled sequences. It is `learned` where there is no located signature."""


class LearnedSignature(Learned):
    """The same, under a name that reaches it where a store has located signatures too."""

    name = "signature-learned"
