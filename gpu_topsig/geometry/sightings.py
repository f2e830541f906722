"""One person's masks through a sequence, each kept only as large as the person."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gpu_topsig.geometry.boxes import Box, box_of, separate_things
from gpu_topsig.geometry.tracking import Thing, Track, Tracker, are_side_by_side, count_people, prominence


@dataclass(frozen=True)
class Sighting:
    """A mask, cut down to its foreground."""

    box: Box  # in whole pixels
    bits: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray, left: float = 0, top: float = 0) -> Sighting:
        """From a mask whose corner is at this place in the picture."""
        box = box_of(mask)
        return cls(box.moved(left, top), np.packbits(mask[box.pixels], axis=1))

    @property
    def mask(self) -> np.ndarray:
        """What is in the box, as booleans."""
        return np.unpackbits(self.bits, axis=1, count=int(self.box.width)).view(bool)

    @property
    def area(self) -> int:
        """How many pixels are foreground."""
        return int(np.bitwise_count(self.bits).sum())


@dataclass(frozen=True)
class Followed:
    """Going through it gives a mask of the whole picture for every frame, blank where the person was not seen."""

    shape: tuple[int, int]
    frames: int
    sightings: dict[int, Sighting]  # by frame, in order
    people: int = 1  # how many were seen
    # For each sighting, what to add to its place (across, down) to undo the camera's movement.
    drift: dict[int, tuple[float, float]] = field(default_factory=dict)
    quality: int = 100  # how well other evidence in a video bears the masks out

    def __len__(self) -> int:
        return self.frames

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.mask, range(self.frames))

    def mask(self, frame: int) -> np.ndarray:
        """One frame's mask."""
        mask = np.zeros(self.shape, bool)
        if frame in self.sightings:
            sighting = self.sightings[frame]
            mask[sighting.box.pixels] = sighting.mask
        return mask

    def stacked(self) -> np.ndarray:
        """Every frame's mask, as booleans (frame, row, column)."""
        masks = np.zeros((self.frames, *self.shape), bool)
        for frame, sighting in self.sightings.items():
            masks[frame][sighting.box.pixels] = sighting.mask
        return masks


class Crowd:
    """Is given each frame's mask of any number of people, and then picks out one of them."""

    def __init__(self) -> None:
        self.tracker = Tracker()
        self._sightings: list[dict[Box, Sighting]] = []
        self._shape = (0, 0)

    def add(self, mask: np.ndarray) -> None:
        """Take the next frame's mask."""
        rows, columns = mask.shape
        self._shape = (max(rows, self._shape[0]), max(columns, self._shape[1]))
        boxes = separate_things(mask)
        self.tracker.add(len(self._sightings), [Thing(box) for box in boxes])
        self._sightings.append({box: Sighting.of(mask[box.pixels], box.left, box.top) for box in boxes})

    @property
    def has_several(self) -> bool:
        """Whether another lasting thing, of a like height, is ever beside the most prominent one."""
        if not self.tracker.tracks:
            return False
        track = self._most_prominent()
        return any(are_side_by_side(track, other) for other in self.tracker.tracks if other is not track)

    def _most_prominent(self) -> Track:
        return max(self.tracker.tracks, key=lambda track: prominence(track, self._shape))

    def follow_one(self) -> Followed:
        """The most prominent person."""
        frames = len(self._sightings)
        if not self.tracker.tracks:
            return Followed(self._shape, frames, {}, people=0)
        track = self._most_prominent()
        sightings = {frame: self._sightings[frame][thing.box] for frame, thing in track.things.items()}
        return Followed(self._shape, frames, sightings, count_people(self.tracker.tracks, track))
