"""Follows the things in a sequence from frame to frame, so that one person is never taken for another.

A `Tracker` sorts boxes into tracks. A `Crowd` uses one to pick a person out of masks, and gives them as `Followed`.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from gpu_topsig.masks.boxes import Box, box_of, separate_things

MAX_THINGS = 8  # the largest in each frame are followed
MAX_ABSENCE = 15  # frames for which a thing may be lost, unless it is behind another
RECENT = 12  # detections from which a thing's size and speed are taken
ESTABLISHED = 5  # detections after which a thing is more than a flicker
MAX_STEP = 0.6  # from where a thing was expected, in its own sizes
MAX_LONE_STEP = 2.0
MAX_COLOUR_CHANGE = 70.0  # a difference between mean colours that counts as much as such a step
IN_PLACE = 0.25  # the distance of two boxes that are all but the same
MIN_PERSON_FRAMES = 8
MIN_PERSON_HEIGHT = 0.3  # as a share of the height of the one who is followed
MIN_MERGED_HEIGHT = 0.4  # as a share of the height of a box in which several things have run together
CUT_OFF_WEIGHT = 0.25  # toward a thing's prominence, of a frame in which it touches the picture's edge


class Thing(NamedTuple):
    """Something in one frame."""

    box: Box
    colour: tuple[float, ...] = ()  # its mean colour, where that is known


@dataclass
class Track:
    """One thing, through the frames."""

    things: dict[int, Thing] = field(default_factory=dict)  # by frame, in order
    hidden: set[int] = field(default_factory=set)  # the frames in which it cannot be told from another
    last_frame: int = 0  # in which it was seen or hidden

    def __len__(self) -> int:
        return len(self.things)

    @property
    def boxes(self) -> np.ndarray:
        """(detection, edge), with the edges in the order of `Box`."""
        return np.array([thing.box for thing in self.things.values()], float)

    @property
    def height(self) -> float:
        """Its usual height."""
        return float(np.median([thing.box.height for thing in self.things.values()]))

    def during(self, frames: range) -> Track:
        """Its part in these frames, which are numbered from 0."""
        things = {frame - frames.start: thing for frame, thing in self.things.items() if frame in frames}
        hidden = {frame - frames.start for frame in self.hidden if frame in frames}
        return Track(things, hidden, self.last_frame - frames.start)

    def expected(self, frame: int) -> Thing:
        """Where it would be in a frame, if it kept its speed, and how it looked lately."""
        recent = list(islice(reversed(self.things.items()), RECENT))
        first_frame, first = recent[-1]
        last_frame, last = recent[0]
        ahead = (frame - last_frame) / max(last_frame - first_frame, 1)
        across = ahead * (last.box.centre[0] - first.box.centre[0])
        down = ahead * (last.box.centre[1] - first.box.centre[1])
        return Thing(last.box.moved(across, down), recent[len(recent) // 2][1].colour)


class Tracker:
    """Is given each frame's things in turn, and sorts them into `tracks`."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._active: list[Track] = []

    def add(self, frame: int, things: Sequence[Thing]) -> None:
        """Take a frame's things, with the largest first."""
        things = things[:MAX_THINGS]
        self._active = [track for track in self._active if frame - track.last_frame <= _patience(track)]
        expected = [track.expected(frame) for track in self._active]
        owners = _pair_off(expected, things, [len(track) for track in self._active])
        if len(things) == 1 and not owners:
            owners = self._lone_owner(frame, expected, things[0])
        self._add_recoloured(frame, expected, things, owners)
        started = []
        for index, thing in enumerate(things):
            others = set(owners.values()) - {owners.get(index)}
            inside = [
                track
                for place, track in enumerate(self._active)
                if place not in others and _is_much_of(track, expected[place].box, thing.box)
            ]
            if len(inside) > 1:
                for track in inside:
                    track.hidden.add(frame)
                    track.last_frame = frame
                continue
            if index in owners:
                track = self._active[owners[index]]
                track.things[frame] = thing
                track.last_frame = frame
            else:
                started.append(Track({frame: thing}, last_frame=frame))
        self.tracks += started
        self._active += started

    def during(self, frames: range) -> Tracker:
        """The tracks in these frames, which are numbered from 0."""
        part = Tracker()
        overlapping = [one for one in self.tracks if min(one.things) < frames.stop and one.last_frame >= frames.start]
        part.tracks = list(filter(len, (track.during(frames) for track in overlapping)))
        return part

    def _lone_owner(self, frame: int, expected: Sequence[Thing], thing: Thing) -> dict[int, int]:
        """With nothing else to be taken for, a thing may have gone further since the last frame, as in a bounce."""
        is_alone = len(self._active) == 1 and frame - 1 in self._active[0].things
        return {0: 0} if is_alone and _distance(expected[0], thing, MAX_LONE_STEP) < 1 else {}

    def _add_recoloured(
        self, frame: int, expected: Sequence[Thing], things: Sequence[Thing], owners: dict[int, int]
    ) -> None:
        """A thing that nobody owns, just where one has gone missing, is that one in another light."""
        for (index, thing), (place, track) in product(enumerate(things), enumerate(self._active)):
            are_free = index not in owners and place not in owners.values() and frame - 1 in track.things
            if are_free and _distance(Thing(expected[place].box), Thing(thing.box)) < IN_PLACE:
                owners[index] = place


def _patience(track: Track) -> int:
    return min(MAX_ABSENCE, 1 + len(track))


def _is_much_of(track: Track, expected: Box, found: Box) -> bool:
    """Whether a thing that was being followed should now make up a large part of what was found."""
    is_tall = expected.height > MIN_MERGED_HEIGHT * found.height
    return len(track) >= ESTABLISHED and is_tall and expected.share_in(found) > 0.5


def _pair_off(expected: Sequence[Thing], found: Sequence[Thing], lengths: Sequence[int]) -> dict[int, int]:
    """For each found thing that was expected, which one it is. Established tracks choose first."""
    pairs = sorted(
        (lengths[place] < ESTABLISHED, _distance(old, new), place, index)
        for place, old in enumerate(expected)
        for index, new in enumerate(found)
    )
    owners: dict[int, int] = {}
    for _, distance, place, index in pairs:
        if distance < 1 and index not in owners and place not in owners.values():
            owners[index] = place
    return owners


def _distance(old: Thing, new: Thing, max_step: float = MAX_STEP) -> float:
    """From 0 for the same place, size and colour. At 1 they are different things."""
    step = math.dist(old.box.centre, new.box.centre) / (max_step * max(old.box.size, new.box.size))
    growth = math.log(new.box.size / old.box.size)
    return math.hypot(step, growth, math.dist(old.colour, new.colour) / MAX_COLOUR_CHANGE)


def prominence(track: Track, shape: tuple[int, ...]) -> float:
    """How large a thing is, for how long, in a picture of this shape. It counts for little while it is cut off."""
    left, top, right, bottom = track.boxes.T
    is_whole = (left > 0) & (top > 0) & (right < shape[1]) & (bottom < shape[0])
    return float(((bottom - top) ** 2 * np.where(is_whole, 1, CUT_OFF_WEIGHT)).sum())


def other_people(tracks: Sequence[Track], followed: Track) -> list[Track]:
    """The tracks that last long enough, and are large enough, to be people like the one who is followed."""
    min_height = MIN_PERSON_HEIGHT * followed.height
    others = [track for track in tracks if track is not followed and len(track) >= MIN_PERSON_FRAMES]
    return [track for track in others if track.height >= min_height]


def _are_side_by_side(track: Track, other: Track) -> bool:
    """Whether two things of a like height are clear of each other for a while, as pieces of one figure are not."""
    together = [(thing.box, other.things[frame].box) for frame, thing in track.things.items() if frame in other.things]
    shared = [(box.within(second), box.height) for box, second in together]
    apart = sum(-part.width > height / 8 or -part.height > 2 * height for part, height in shared)
    return apart >= ESTABLISHED and 2 * other.height > track.height


@dataclass(frozen=True)
class Detection:
    """A mask, cut down to its foreground."""

    box: Box  # in whole pixels
    bits: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray, left: float = 0, top: float = 0) -> Detection:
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


class Compressed:
    """A mask that is kept for every frame of a video. If it is nearly blank, it takes nearly no memory."""

    __slots__ = ("_content", "_shape")

    def __init__(self, mask: np.ndarray) -> None:
        self._content = zlib.compress(np.packbits(mask).tobytes(), 1)
        self._shape = mask.shape

    def unpack(self) -> np.ndarray:
        """Bytes, which are 1 where it is set."""
        bits = np.frombuffer(zlib.decompress(self._content), np.uint8)
        return np.unpackbits(bits, count=math.prod(self._shape)).reshape(self._shape)


class Refused(NamedTuple):
    """A pass that cannot be used."""

    frames: range  # in which someone was in view
    reason: str


@dataclass(frozen=True)
class Followed:
    """Going through it gives a mask of the whole picture for every frame, blank where the person was not seen."""

    shape: tuple[int, int]
    frames: int
    detections: dict[int, Detection]  # by frame, in order
    people: int = 1  # how many were seen
    # For each detection, what to add to its place (across, down) to undo the camera's movement.
    drift: dict[int, tuple[float, float]] = field(default_factory=dict)
    quality: int = 100  # how well other evidence in a video bears the masks out
    passes: tuple[Followed | Refused, ...] = ()  # if there are several, each with its own person

    def __len__(self) -> int:
        return self.frames

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self._draw(frame, np.zeros(self.shape, bool)) for frame in range(self.frames))

    @property
    def boxes(self) -> dict[int, Box]:
        """Where the person is, by frame."""
        return {frame: detection.box for frame, detection in self.detections.items()}

    def stacked(self) -> np.ndarray:
        """Every frame's mask, as booleans (frame, row, column)."""
        masks = np.zeros((self.frames, *self.shape), bool)
        for frame in self.detections:
            self._draw(frame, masks[frame])
        return masks

    def _draw(self, frame: int, blank: np.ndarray) -> np.ndarray:
        if detection := self.detections.get(frame):
            blank[detection.box.pixels] = detection.mask
        return blank


class Crowd:
    """Is given each frame's mask of any number of people, and then picks out one of them."""

    def __init__(self) -> None:
        self.tracker = Tracker()
        self._detections: list[dict[Box, Detection]] = []
        self._shape = (0, 0)

    def __len__(self) -> int:
        return len(self._detections)

    def during(self, frames: range) -> Crowd:
        """The crowd in these frames, which are numbered from 0."""
        part = copy(self)
        part.tracker = self.tracker.during(frames)
        part._detections = self._detections[frames.start : frames.stop]
        return part

    def add(self, mask: np.ndarray) -> None:
        """Take the next frame's mask."""
        rows, columns = mask.shape
        self._shape = (max(rows, self._shape[0]), max(columns, self._shape[1]))
        boxes = separate_things(mask)
        self.tracker.add(len(self._detections), [Thing(box) for box in boxes])
        self._detections.append({box: Detection.of(mask[box.pixels], box.left, box.top) for box in boxes})

    @property
    def has_several(self) -> bool:
        """Whether another lasting thing, of a like height, is ever beside the most prominent one."""
        if not self.tracker.tracks:
            return False
        track = self._most_prominent()
        return any(_are_side_by_side(track, other) for other in self.tracker.tracks if other is not track)

    @property
    def people(self) -> list[Track]:
        """The most prominent thing, and then the others that seem to be people."""
        if not self.tracker.tracks:
            return []
        track = self._most_prominent()
        return [track, *other_people(self.tracker.tracks, track)]

    def _most_prominent(self) -> Track:
        return max(self.tracker.tracks, key=lambda track: prominence(track, self._shape))

    def follow_one(self) -> Followed:
        """The most prominent person."""
        people = self.people
        things = people[0].things if people else {}
        detections = {frame: self._detections[frame][thing.box] for frame, thing in things.items()}
        return Followed(self._shape, len(self), detections, len(people))
