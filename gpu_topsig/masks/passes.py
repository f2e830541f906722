"""Splits a recording into *passes*, at the long stretches in which nobody is in view."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import Generic, TypeVar

import numpy as np

from gpu_topsig.errors import EmptySequenceError
from gpu_topsig.masks.tracking import MIN_PERSON_FRAMES, Crowd, Detection, Followed, Refused, Track

Item = TypeVar("Item")

PASS_GAP = 40  # frames. The longest absence within a walk of CASIA-B or CASIA-C is 30
BLINK = 3  # frames for which a figure may be lost, and yet count as lasting


def find_passes(seen: np.ndarray, gap: int, clock: np.ndarray | None = None) -> list[range]:
    """The frames of each pass, from the ascending frames in which something is `seen`. A `gap` of 0 never splits.

    `clock` has every frame's time, in frames, where some are missing. A flicker is too brief to be a person. It
    neither makes a pass nor joins two, and only a lone pass keeps those that are near it.
    """
    if len(seen) == 0:
        return []
    times = seen if clock is None else clock[seen]
    everything = [range(seen[0], seen[-1] + 1)]
    if gap == 0 or times[-1] + 1 - times[0] - len(seen) < gap:
        return everything
    appearances = _split_at_absences(np.arange(len(seen)), times, min(gap, BLINK + 1))
    lasting = [one for one in appearances if len(one) >= MIN_PERSON_FRAMES]
    if not lasting:
        return everything
    passes = _split_at_absences(np.concatenate(lasting), times, gap)
    if len(passes) == 1:
        passes = [one for one in _split_at_absences(np.arange(len(seen)), times, gap) if passes[0][0] in one]
    return [range(seen[one[0]], seen[one[-1]] + 1) for one in passes]


def _split_at_absences(indices: np.ndarray, times: np.ndarray, absence: int) -> list[np.ndarray]:
    return np.split(indices, 1 + np.flatnonzero(np.diff(times[indices]) > absence))


def require_usable(passes: Sequence[object]) -> None:
    """Refuse a recording if each of its passes is refused."""
    refusals = [one for one in passes if isinstance(one, Refused)]
    if len(refusals) == len(passes):
        reason = refusals[0].reason
        raise EmptySequenceError(f"None of its {len(passes):,} passes can be used. Of the first: {reason}")


# Following one person in each pass


def follow_passes(people: Iterable[Track], frames: int, gap: int, follow: Callable[[range], Followed]) -> Followed:
    """Share a recording's frames among the passes that these `people` make, and `follow` someone in each share."""
    seen = sorted({frame for track in people for frame in (*track.things, *track.hidden)})
    spans = find_passes(np.array(seen, int), gap)
    if len(spans) < 2:
        return follow(range(frames))
    cuts = [0, *((before.stop + after.start) // 2 for before, after in pairwise(spans)), frames]
    passes: list[Followed | Refused] = []
    for span, (start, stop) in zip(spans, pairwise(cuts), strict=True):
        try:
            followed = follow(range(start, stop))
        except EmptySequenceError as error:
            passes.append(Refused(span, str(error)))
            continue
        for one in followed.passes or [followed]:  # a closer look may split a share further
            is_empty = isinstance(one, Followed) and not one.detections
            passes.append(Refused(span, "No figure is found.") if is_empty else _delayed(one, start, frames))
    return _joined(passes)


def _delayed(one: Followed | Refused, start: int, frames: int) -> Followed | Refused:
    """A pass of a share that begins at `start`, as one of the whole recording's `frames`."""
    if isinstance(one, Refused):
        return one._replace(frames=range(start + one.frames.start, start + one.frames.stop))
    return replace(one, frames=frames, detections={start + number: found for number, found in one.detections.items()})


def follow_in_masks(masks: Iterable[np.ndarray], alone: bool, gap: int = 0) -> Followed:
    """The most prominent person of each pass. Unless they are wanted `alone`, the masks are kept whole."""
    crowd = Crowd()
    everyone = {}
    for number, mask in enumerate(masks):
        crowd.add(mask)
        if not alone and mask.any():
            everyone[number] = Detection.of(mask)
    followed = follow_passes(crowd.people, len(crowd), gap, lambda frames: crowd.during(frames).follow_one())
    return followed if alone else replace(followed, detections=everyone)


def for_each_pass(followed: Followed, change: Callable[[Followed], Followed]) -> Followed:
    """The recording, with a change made to each of its passes alone."""
    if not followed.passes:
        return change(followed)
    return _joined([one if isinstance(one, Refused) else change(one) for one in followed.passes])


def _joined(passes: Sequence[Followed | Refused]) -> Followed:
    require_usable(passes)
    usable = [one for one in passes if isinstance(one, Followed)]
    detections = {number: detection for one in usable for number, detection in one.detections.items()}
    return Followed(usable[0].shape, usable[0].frames, detections, passes=tuple(passes))


@dataclass(frozen=True)
class Reel(Generic[Item]):
    """Some of the frames of a recording that can only be read from its start.

    Its parts carry on from where the earlier ones stopped, so going through each in turn reads the recording once.
    """

    recording: Iterable[Item]
    frames: range = range(0)
    _paused: dict[Iterator[Item], int] = field(default_factory=dict)  # readers, and the frames that they have given

    def part(self, frames: range) -> Reel[Item]:
        """These frames of the recording."""
        return replace(self, frames=frames)

    def __iter__(self) -> Iterator[Item]:
        behind = [reader for reader, given in self._paused.items() if given <= self.frames.start]
        reader = max(behind, key=self._paused.__getitem__) if behind else iter(self.recording)
        given = self._paused.pop(reader, 0)
        for number, item in enumerate(islice(reader, self.frames.stop - given), given):
            self._paused[reader] = number + 1
            if number >= self.frames.start:
                yield item
