"""One person's masks from a video, by whichever way suits it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

from gpu_topsig.errors import EmptySequenceError
from gpu_topsig.geometry.boxes import Box
from gpu_topsig.geometry.quality import LEAST_QUALITY
from gpu_topsig.geometry.sightings import Crowd, Followed, Sighting
from gpu_topsig.geometry.tracking import Thing, Tracker, prominence
from gpu_topsig.readers.video.following import Follower
from gpu_topsig.readers.video.frames import Frame, moved_box
from gpu_topsig.readers.video.replaying import Replayed
from gpu_topsig.readers.video.segmenters import Function, Model, SegmentingFunction, open_segmenter
from gpu_topsig.readers.video.soundness import of_whole_person
from gpu_topsig.readers.video.subtraction import choose_track, outline_track
from gpu_topsig.readers.video.survey import CLOSER, STRETCH, Survey, empty_scene, small_window, survey

# In a video of masks
GREEN = 1  # the channel that is read
MID_GREY = 127
DARK_BELOW = 64
WHITE_ABOVE = 191


def find_person(
    video: Iterable[Frame],
    background: Iterable[Frame] | None = None,
    segmenter: str = "",
    least_quality: int = LEAST_QUALITY,
    *,
    alone: bool = True,
) -> Followed:
    """Follow the most prominent person. Unless they are wanted `alone`, others may be left in the masks.

    `background` shows the empty scene, and `segmenter` is a name from `name_segmenter`. A video of masks needs neither.
    """
    video = Replayed(video)
    first = next(iter(video), None)
    if first is None:
        raise EmptySequenceError("The video has no frames, or none from start to stop.")
    if _shows_masks(video):
        return _from_masks((frame.rgb()[:, :, GREEN] > MID_GREY for frame in video), alone)
    empty = empty_scene(background, first.shape) if background else None
    seen = survey(video, first.shape, empty)
    if segmenter:
        followed = _by_segmenter(video, seen, open_segmenter(segmenter), alone)
    else:
        if seen.is_too_coarse:
            seen = survey(video, first.shape, empty, CLOSER)
        track, people = choose_track(seen)
        followed = Followed(seen.shape, len(seen.shots), outline_track(video, seen, track, alone=alone), people)
    return replace(followed, drift=_drift(followed.sightings, seen)) if seen.is_steadied else followed


def _by_segmenter(video: Iterable[Frame], seen: Survey, segmenter: Model | SegmentingFunction, alone: bool) -> Followed:
    if isinstance(segmenter, Model):
        followed = _by_model(video, seen, segmenter)
    else:
        function = Function(segmenter)
        followed = _from_masks((function.mask(frame.rgb()) for frame in video), alone)
        if function.has_erred:
            followed = _from_masks((function.mask(frame.rgb()) for frame in video), alone)
    if not followed.sightings:
        raise EmptySequenceError("The segmenter finds nobody. If the person is small in the picture, set region.")
    return replace(followed, sightings=of_whole_person(followed.sightings)) if alone else followed


def _by_model(video: Iterable[Frame], seen: Survey, model: Model) -> Followed:
    guide = None
    people = 1
    with suppress(EmptySequenceError):
        guide, people = choose_track(seen)
    sightings = dict(Follower(model, guide).sightings(video))
    if guide and 2 * len(sightings) < len(guide):  # what moved was not a person
        guide = None
        people = 1
        sightings = dict(Follower(model, None).sightings(video))
    if sightings and not guide:
        sightings = _of_one_person(sightings, seen.shape)
    return Followed(seen.shape, len(seen.shots), sightings, people)


def _of_one_person(sightings: Mapping[int, Sighting], shape: tuple[int, int]) -> dict[int, Sighting]:
    """A search that follows a loss may have found someone else."""
    tracker = Tracker()
    for number, sighting in sightings.items():
        tracker.add(number, [Thing(sighting.box)])
    track = max(tracker.tracks, key=lambda track: prominence(track, shape))
    return {number: sightings[number] for number in track.things}


def _from_masks(masks: Iterator[np.ndarray], alone: bool) -> Followed:
    crowd = Crowd()
    everyone = {}
    for number, mask in enumerate(masks):
        crowd.add(mask)
        if not alone and mask.any():
            everyone[number] = Sighting.of(mask)
    followed = crowd.follow_one()
    return followed if alone else replace(followed, sightings=everyone)


def _drift(sightings: Mapping[int, Sighting], seen: Survey) -> dict[int, tuple[float, float]]:
    """How far the camera has moved the scene behind the person, added up from each sighting to the next."""
    drift = dict.fromkeys(sightings, (0.0, 0.0))
    for before, number in pairwise(sightings):
        across, down = sightings[number].box.centre
        earlier = moved_box(Box(across, down, across, down), seen.between(number, before))
        drift[number] = (drift[before][0] + earlier.left - across, drift[before][1] + earlier.top - down)
    return drift


def _shows_masks(video: Iterable[Frame]) -> bool:
    """Whether a video is already white figures on black, give or take their edges."""
    has_figure = False
    for frame in islice(video, STRETCH):
        if 2 * (frame.through(small_window(frame.shape)).max(axis=2) < DARK_BELOW).mean() < 1:
            return False
        picture = frame.rgb()[::2, ::2]  # not averaged, which would make edges grey
        rows, columns, _ = picture.shape
        dark = (picture.max(axis=2) < DARK_BELOW).sum()
        white = (picture.min(axis=2) > WHITE_ABOVE).sum()
        in_between = rows * columns - dark - white
        if in_between > white / 4 + 4:
            return False
        has_figure |= white > 0
    return has_figure
