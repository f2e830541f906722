"""The parameters of the volume method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal, TypeAlias

from gpu_topsig.errors import InputError
from gpu_topsig.methods.parameters import FootageParameters, parameter
from gpu_topsig.topology.cubical.planes import PLANES, directions

Up: TypeAlias = Literal["auto", "z", "-z", "y", "-y", "x", "-x"]
Cut: TypeAlias = Literal["auto", "motion", "never"]

AUTO: Final = "auto"
UNITS = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}  # in metres
MAX_CAMERAS = 64
MAX_VIEWS = 360
PAPER_PLANES = tuple(plane for plane in PLANES if plane != "top")
SUBVOLUMES = tuple(f"time-{row}{column}" for row in "123" for column in "123")


@dataclass(frozen=True)
class VolumeParameters(FootageParameters):
    """How a recording becomes a signature for each of its movements."""

    invert: bool = parameter(False, "Whether the masks are dark on a light background. Video ignores it.")
    voxel: float = parameter(0.04, "The side of a voxel, in metres.", within=(0.001, 1))
    units: str = parameter(
        AUTO,
        "The recording's unit of length: m, dm, cm, mm, in, ft, or its length in metres, as text. "
        "auto chooses whichever of m, cm and mm makes the figure the size of a person.",
    )
    up: Up = parameter(AUTO, "The recording's axis that points up. auto infers it from the cameras or the figure.")
    seen_by: int | None = parameter(
        None,
        "How many cameras must see a voxel. By default, half of those that show any foreground, and at least two.",
        within=(2, MAX_CAMERAS),
    )
    cut: Cut = parameter(
        AUTO,
        "How to cut a recording into movements. auto follows its movements.csv if it has one, and otherwise "
        "its motion. motion ignores that file. never keeps the recording whole.",
    )
    rate: float = parameter(
        25.0, "Frames a second, for cutting by motion. It is not read from videos.", within=(1, 1000)
    )
    spacing: float = parameter(1.5, "The least time between the peaks of two movements, in seconds.", within=(0.1, 60))
    views: tuple[float, ...] = parameter(
        (0.0,),
        "Where the viewer stands for each projection, in degrees anticlockwise from above. "
        "0 is on the x axis if z is up, on z if y is, and on y if x is.",
    )
    planes: tuple[str, ...] = parameter(
        PAPER_PLANES,
        "The planes from which distance is measured. The default is the paper's choice, all but top. "
        "The gudhi engine also takes any direction rightward:upward:0, such as 2:1:0.",
    )
    subvolumes: bool = parameter(
        False, "Whether also to filter the stack's 3 x 3 parts along time, as time-11 (top left) to time-33."
    )
    windows: int = parameter(10, "The number of windows in which bars are counted.", within=(1, 1024))

    def __post_init__(self) -> None:
        super().__post_init__()
        check_planes(self.planes)
        _check_views(self.views)
        if self.units != AUTO:
            metres_per(self.units)

    @property
    def filtrations(self) -> list[str]:
        """A name for each barcode of a movement. With several views, each name ends in its view's angle."""
        names = list(self.planes)
        if self.subvolumes:
            names.extend(SUBVOLUMES)
        if len(self.views) == 1:
            return names
        return [f"{name}@{view:g}" for view in self.views for name in names]


def metres_per(units: str) -> float:
    """The length of a unit in metres. `units` is its name, or that length as text."""
    try:
        metres = UNITS.get(units) or float(units)
    except ValueError:
        metres = math.nan
    if not 0 < metres < math.inf:
        raise InputError(f"units must be {AUTO}, {', '.join(UNITS)} or a length in metres, not {units!r}.")
    return metres


def check_planes(planes: Sequence[str]) -> None:
    """Refuse any plane that is unknown, or is not parallel to time."""
    for plane, (_, _, later) in zip(planes, directions(planes), strict=True):
        if later:
            raise InputError(f"Plane {plane!r} is not parallel to time. To filter along time, set subvolumes=true.")


def _check_views(views: Sequence[float]) -> None:
    # Angles are compared as they are written in the barcodes' names.
    different = {f"{view % 360:g}" for view in views if math.isfinite(view)}
    if len(different) < len(views) or not 1 <= len(views) <= MAX_VIEWS:
        raise InputError(f"views must be 1 to {MAX_VIEWS} different angles in degrees, not {list(views)}.")
