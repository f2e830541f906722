"""The matchers for volume stores. None tries a mirror image, which would turn a forehand into a backhand."""

from gpu_topsig.columns import Columns
from gpu_topsig.recognition.matchers import learned, signatures


class _Unmirrored:
    def mirror(self, prepared: Columns) -> None:
        return None


class Cosine(_Unmirrored, signatures.Cosine):
    """The paper's sum of cosines."""


class Angle(_Unmirrored, signatures.Angle):
    """The sum of angles."""


class Learned(_Unmirrored, learned.Learned):
    """A distance fitted to labelled movements."""


MATCHERS = (Cosine, Angle, Learned)
