"""The parameters of the gait method, and of the ingest that can go before it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from gpu_topsig.errors import InputError
from gpu_topsig.masks.passes import PASS_GAP
from gpu_topsig.methods.parameters import LAST_FRAME, FootageParameters, Settings, parameter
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
    pass_gap: int = parameter(
        PASS_GAP,
        "A recording is split into passes wherever nobody is in view for so many frames. With 0 it is never split.",
        within=(0, LAST_FRAME),
    )

    @property
    def excerpt(self) -> Excerpt:
        """What to look at."""
        return Excerpt(self.start, self.stop, self.region)

    @property
    def reading(self) -> Reading:
        """What the readers need to know."""
        return Reading(self.pickle, self.excerpt, self.segmenter, self.least_quality, self.pass_gap)


@dataclass(frozen=True)
class ClipParameters(MaskParameters):
    """How passes are cut further."""

    clip_frames: int | None = parameter(
        None,
        "Cut each pass into clips of so many usable frames. Those left over at its end are not used, and a shorter "
        "pass is one clip. By default, passes stay whole.",
        within=(2, LAST_FRAME),
    )
    clip_step: int | None = parameter(
        None,
        "The usable frames from the start of one clip to the start of the next. By default it is clip_frames, so that "
        "clips do not overlap.",
        within=(1, LAST_FRAME),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.clip_step and not self.clip_frames:
            raise InputError(f"clip_step is {self.clip_step}, but there are no clips. Set clip_frames too.")


@dataclass(frozen=True)
class GaitParameters(ClipParameters):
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
