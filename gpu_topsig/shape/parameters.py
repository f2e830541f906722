"""The parameters of the shape method."""

import math
from dataclasses import dataclass
from typing import Literal

from gpu_topsig.errors import InputError
from gpu_topsig.methods.parameters import Parameters, parameter
from gpu_topsig.topology.cubical.octants import VoxelKind


@dataclass(frozen=True)
class ShapeParameters(Parameters):
    """How a picture or a scan becomes a mask, and how that is swept."""

    # Not "threshold", which a store's query takes for a distance.
    grey_threshold: float | None = parameter(
        None, "The grey level that parts the shape from its ground. A light shape is all that lies above it."
    )
    label_value: int | None = parameter(
        None, "The value that the shape has in a segmentation with several. In a palette, it is the colour's index."
    )
    foreground: Literal["auto", "light", "dark"] = parameter(
        "auto",
        "Whether the shape has the higher levels or the lower. With auto, a picture's ground is whichever runs along "
        "its edge. An array of zeros and ones is always taken as it is.",
    )
    spacing: tuple[float, ...] = parameter(
        (), "The distance between voxels along each axis, such as [2.5,1,1], in place of what the files say."
    )
    directions: int = parameter(128, "How many evenly spread directions to sweep from.", within=(1, 4096))
    voxels: VoxelKind = parameter(
        "cubes", "With points, voxels join only through faces. With cubes, they join at edges and corners too."
    )
    normalise: bool = parameter(
        True,
        "Whether heights are taken from the shape's centroid, in units of its root mean square radius. "
        "Otherwise they are in the file's own coordinates, so that size and position count.",
    )
    levels: int = parameter(64, "At how many heights to keep the Euler characteristic.", within=(2, 1024))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.grey_threshold is not None and not math.isfinite(self.grey_threshold):
            raise InputError(f"grey_threshold must be finite, not {self.grey_threshold}.")
        if self.label_value is not None and (self.grey_threshold is not None or self.foreground != "auto"):
            raise InputError("label_value picks the shape by itself. Give no grey_threshold or foreground with it.")
        if len(self.spacing) not in (0, 2, 3) or not all(0 < step < math.inf for step in self.spacing):
            raise InputError(
                f"spacing must be two or three distances above zero, not {list(self.spacing)}. "
                "Write spacing=[2.5,1,1] in a shell, and spacing=(2.5, 1, 1) in Python."
            )
