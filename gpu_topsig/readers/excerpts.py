"""The part of a sequence that the parameters `start`, `stop` and `region` say to look at."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.masks.boxes import Box

LEAST_QUALITY = 60  # out of 100; by default, nothing of a sequence that scores lower is used


@dataclass(frozen=True)
class Excerpt:
    """Some of the frames, and a part of the picture."""

    start: int = 0
    stop: int | None = None
    region: tuple[int, ...] = ()  # left, top, width and height, or nothing for the whole picture

    def __post_init__(self) -> None:
        if self.stop is not None and self.stop <= self.start:
            raise InputError(f"stop must be after start, but they are {self.stop} and {self.start}.")
        is_box = len(self.region) == 4 and min(self.region[:2]) >= 0 and min(self.region[2:]) > 0
        if self.region and not is_box:
            raise InputError(
                f"region must be left, top, width and height in pixels, not {list(self.region)}. "
                "It is a tuple in Python, and region=[0,100,640,380] in the shell."
            )

    @property
    def frames(self) -> slice:
        """The frames to keep."""
        return slice(self.start, self.stop)

    def box_in(self, shape: tuple[int, ...]) -> Box:
        """What the region covers of a picture of this shape."""
        picture = Box.of_picture(shape)
        if not self.region:
            return picture
        left, top, width, height = self.region
        box = Box(left, top, left + width, top + height).within(picture)
        if not box.area:
            raise InputError(f"region {list(self.region)} is outside the picture, which is {shape[1]} x {shape[0]}.")
        return box

    def of(self, pictures: Iterable[np.ndarray]) -> Iterable[np.ndarray]:
        """This part of some pictures. It can be gone through as often as they can."""
        return pictures if self == WHOLE else _Narrowed(pictures, self)


WHOLE = Excerpt()


@dataclass(frozen=True)
class _Narrowed:
    pictures: Iterable[np.ndarray]
    excerpt: Excerpt

    def __iter__(self) -> Iterator[np.ndarray]:
        for picture in islice(self.pictures, self.excerpt.start, self.excerpt.stop):
            yield picture[self.excerpt.box_in(picture.shape).pixels]
