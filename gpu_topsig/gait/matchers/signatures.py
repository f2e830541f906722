"""The comparisons of the papers' signatures. They are the shared matchers of counts, with mirror images added."""

from gpu_topsig.columns import Columns, dense
from gpu_topsig.recognition.matchers import counts, learned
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
