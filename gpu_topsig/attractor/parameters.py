"""The parameters of the attractor method."""

from dataclasses import dataclass
from typing import Literal

from gpu_topsig.attractor.motion import SkeletonName
from gpu_topsig.errors import InputError
from gpu_topsig.methods.parameters import Parameters, parameter

MIN_POINTS = 4  # the fewest that can make a loop
MAX_POINTS = 4000  # the most that `topology.rips` takes, which is slow to import
RATES = (0.001, 1_000_000)
DURATIONS = (0, 1_000_000)

# The parameters that say what a file does not, and then all that turn a clip into series. The others make diagrams.
FILE_PARAMETERS = ("skeleton", "coordinates", "min_confidence", "time_axis", "variable", "person")
SERIES_PARAMETERS = ("joints", "frame", "scale", "rate", "input_rate", "max_gap", "mend_legs", "up", *FILE_PARAMETERS)


@dataclass(frozen=True)
class AttractorParameters(Parameters):
    """How a clip becomes series, and how each series becomes diagrams."""

    joints: tuple[str, ...] = parameter(
        ("auto",),
        "The joints to use: all, or their names, in which case and a prefix such as Anna: do not count. "
        "With auto, a skeleton gives those of the 17 standard joints that it has, and any other clip gives all.",
    )
    frame: Literal["body", "world"] = parameter(
        "body", "Whether positions are seen from between the hips (body), or keep the file's axes (world)."
    )
    scale: Literal["body", "none"] = parameter(
        "body",
        "Whether the unit of length is the leg or the body's size (body), or is metres where the file states "
        "its unit and else the file's own (none).",
    )
    rate: float = parameter(30.0, "The samples a second that every clip is resampled to.", within=RATES)
    input_rate: float | None = parameter(
        None,
        "The frames a second of files that state none. Without it, a format has its usual rate, or else is at rate.",
        within=RATES,
    )
    max_gap: float = parameter(
        0.25, "The longest gap that is filled, in seconds. A joint with a longer one is left out.", within=DURATIONS
    )
    mend_legs: bool = parameter(
        True, "Whether a left and a right leg that a tracker has exchanged are put back.", formerly=False
    )
    dimension: int = parameter(3, "The dimension of the delay embedding.", within=(1, 32))
    delay: float = parameter(
        0.1, "The delay of the embedding in seconds, which is rounded to whole samples.", within=DURATIONS
    )
    temporal_links: bool = parameter(
        False,
        "Whether the edge from each point to the next enters at 0, as in the paper. That leaves H0 a single bar.",
        formerly=True,
    )
    max_points: int = parameter(
        1000,
        "The most points in an embedding. A longer one keeps every k-th point, for the least k that fits.",
        within=(MIN_POINTS, MAX_POINTS),
    )
    up: Literal["auto", "x", "y", "z"] = parameter(
        "auto", "The file's vertical axis. With auto, it is found from the poses."
    )
    skeleton: SkeletonName = parameter(
        "auto", "The standard order of joints that have only numbers. With auto, only a format can tell it."
    )
    coordinates: Literal["auto", "xyz", "xy"] = parameter(
        "auto",
        "Whether joints are in space (xyz) or in a picture (xy), where a file does not say. "
        "A further value is a confidence. With auto, it is found from the values.",
    )
    min_confidence: float = parameter(
        0.3, "A joint in a picture is a gap where its confidence is less than this.", within=(0, 100)
    )
    time_axis: int | None = parameter(
        None,
        "Which axis of an array is time, counting from 0. Without it, it is found from the values.",
        within=(-3, 3),
    )
    variable: str = parameter("", "The variable that holds the clip, in a .npz or .mat file that has several arrays.")
    person: int | None = parameter(
        None,
        "Whom to follow in a file that shows several people: 1 moves most, 2 is next, and so on. "
        "Without it, one must clearly move most.",
        within=(1, 1000),
    )

    def __post_init__(self) -> None:
        if not self.joints:
            raise InputError("joints must be auto, all, or a list of names.")
        super().__post_init__()
        if self.delay_samples < 1:
            raise InputError(f"A delay of {self.delay:g} s is less than one sample at a rate of {self.rate:g} Hz.")

    @property
    def delay_samples(self) -> int:
        """The delay as the nearest whole number of samples."""
        return int(self.delay * self.rate + 0.5)
