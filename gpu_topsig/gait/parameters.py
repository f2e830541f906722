"""The parameters of the gait method, and of the ingest that can go before it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from gpu_topsig.methods.parameters import FootageParameters, Settings, parameter
from gpu_topsig.readers.excerpts import Excerpt
from gpu_topsig.readers.formats import Reading
from gpu_topsig.topology.cubical.planes import PLANES, directions

Part: TypeAlias = Literal["body", "legs"]
Scale: TypeAlias = Literal["sequence", "frame"]

PARTS: dict[Part, int] = {"body": 1, "legs": 4}  # each keeps the lowest 1/n of the rows
MIRROR_RULES = ("auto", "always", "never")  # any other value of `mirror` is the name of a label
_MIRROR_TRUTHS = {"true": "always", "false": "never"}
PART_MEANING = "Whether to keep the whole body, or only its lowest quarter, the legs."
SCALE_MEANING = (
    "sequence gives all frames one scale, which follows only slow changes of distance. The body then takes three "
    "quarters of the rows, and there is room for raised arms. frame scales each frame's figure to all the rows."
)


@dataclass(frozen=True)
class MaskParameters(FootageParameters):
    """How files become masks."""

    invert: bool = parameter(False, "Whether the figure is dark on a light background. Video ignores it.")
    pickle: str = parameter("", "Part of the name of the pickle to read, where a folder has several.")
    region: tuple[int, ...] = parameter(
        (), "The part of the picture to look at: its left, top, width and height, in pixels. By default, all of it."
    )

    @property
    def excerpt(self) -> Excerpt:
        """What to look at."""
        return Excerpt(self.start, self.stop, self.region)

    @property
    def reading(self) -> Reading:
        """What the readers need to know."""
        return Reading(self.pickle, self.excerpt, self.segmenter, self.least_quality)


@dataclass(frozen=True)
class GaitParameters(MaskParameters):
    """How masks become a signature."""

    height: int = parameter(128, "The number of rows that the frames are scaled to.", within=(8, 4096))
    scale: Scale = parameter("sequence", SCALE_MEANING, formerly="frame")
    part: Part = parameter("body", PART_MEANING)
    mirror: str = parameter(
        "auto",
        "When to mirror the figure: auto if it travels to the right, always (or true), or never (or false). "
        "A sweep also takes the name of a label, whose value is right or true where it should.",
    )
    planes: tuple[str, ...] = parameter(
        PLANES,
        "The planes from which distance is measured. Besides the default's, there are start, end, and any direction "
        "rightward:upward:later, such as 2:1:0.",
    )
    windows: int = parameter(24, "The number of windows of levels in which bars are counted.", within=(1, 1024))

    def __post_init__(self) -> None:
        super().__post_init__()
        directions(self.planes)

    @classmethod
    def coerce(cls, settings: Mapping[str, object]) -> Settings:
        """As for any parameters, but true and false in `settings` also stand for `mirror`'s always and never."""
        mirror = str(settings.get("mirror")).lower()
        if mirror in _MIRROR_TRUTHS:
            settings = {**settings, "mirror": _MIRROR_TRUTHS[mirror]}
        return super().coerce(settings)

    @property
    def mirror_label(self) -> str | None:
        """The label that decides mirroring, if one does."""
        return None if self.mirror in MIRROR_RULES else self.mirror
