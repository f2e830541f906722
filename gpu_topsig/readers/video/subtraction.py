"""Finds the person as what differs from the empty scene, or says why that cannot be done."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy.ndimage import uniform_filter1d

from gpu_topsig.errors import EmptySequenceError
from gpu_topsig.geometry.boxes import Box
from gpu_topsig.geometry.sightings import Sighting
from gpu_topsig.geometry.tracking import Track, count_people, prominence
from gpu_topsig.readers.video.frames import Frame, moved_box
from gpu_topsig.readers.video.outlines import Outliner
from gpu_topsig.readers.video.pendulums import pendulum_in
from gpu_topsig.readers.video.soundness import of_usual_size, of_whole_person
from gpu_topsig.readers.video.survey import Survey

SWING_FRAMES = 15  # places are averaged over so many, so that a limb's swing does not count as travel
LEAST_TRAVEL = 0.5  # in heights
FAR_TRAVEL = 1.2  # no limb goes so far without its body
WHOLE = 0.75  # a thing that has this share of the height of all that moves near it is no mere limb
MOST_CROSSINGS = 2.5  # of a short way, there and back. More is a swing
NEARBY_FRAMES = 60
LEAST_PRESENCE = 0.42
MOVING_CAMERA = 0.25  # of the picture's size

_SEGMENTER = "set segmenter to a model file"
NOBODY = (
    "Nothing moves in the video. If someone is small in it, set region. "
    f"If they keep still, give a background video of the empty scene, or {_SEGMENTER}."
)
CAMERA_MOVES = (
    "The camera moves too much, or the whole picture keeps changing, so the person cannot be told from the scene. "
    f"Film from one place, with a background video if they stay on the spot, or {_SEGMENTER}."
)
ON_THE_SPOT = (
    "The figure stays in one place, so it cannot be told from the scene. Put a video of the empty scene beside this "
    f"one, named background.avi or background.mp4, or {_SEGMENTER}."
)
WRONG_BACKGROUND = f"The background does not match the video. Film both from one place in one light, or {_SEGMENTER}."


def choose_track(survey: Survey) -> tuple[Track, int]:
    """The most prominent person, and how many were seen. Without a background, they must travel or swing."""
    if not survey.is_steadied:
        raise _cannot_tell(survey)
    tracks = [track for track in survey.tracker.tracks if len(track) > 1]
    if not tracks:
        raise EmptySequenceError(NOBODY)
    people = tracks if survey.background else [track for track in tracks if _travels(track, survey)]
    greatest = max(prominence(track, survey.shape) for track in tracks)
    chosen = max(people, key=lambda track: prominence(track, survey.shape), default=None)
    if chosen is not None and prominence(chosen, survey.shape) < greatest / 8:
        chosen = None  # a passer-by, far behind the subject
    is_brief = chosen is None or 2 * len(chosen) < len(survey.shots)  # it may be a piece of a pendulum
    if is_brief and (pendulum := pendulum_in(survey)):
        return pendulum, 1
    if chosen is None:
        raise _cannot_tell(survey)
    moving = [track for track in tracks if np.ptp(_path(track, survey), axis=0).max() > LEAST_TRAVEL * track.height]
    return chosen, count_people(moving, chosen)


def outline_track(video: Iterable[Frame], survey: Survey, track: Track, *, alone: bool) -> dict[int, Sighting]:
    """The person in each frame that shows them well. Unless they are wanted `alone`, all else that moves is kept."""
    if alone:
        boxes = {number: thing.box for number, thing in track.things.items()}
    else:
        shots = enumerate(survey.shots)
        boxes = {number: Box.around(thing.box for thing in shot.things) for number, shot in shots if shot.things}
    outlines = dict(Outliner(survey, boxes, alone).outlines(video))
    sightings = {number: outline.sighting for number, outline in outlines.items()}
    keep_sound = of_whole_person if alone else of_usual_size
    sound = keep_sound(sightings) if sightings else {}
    present = [number for number in sound if survey.background or outlines[number].presence >= LEAST_PRESENCE]
    if 2 * len(present) < len(boxes):
        raise _cannot_tell(survey)
    return {number: sightings[number] for number in present}


def _cannot_tell(survey: Survey) -> EmptySequenceError:
    if survey.background:
        return EmptySequenceError(WRONG_BACKGROUND)
    camera_moves = not survey.is_steadied or survey.camera_travel > MOVING_CAMERA
    return EmptySequenceError(CAMERA_MOVES if camera_moves else ON_THE_SPOT)


def _path(track: Track, survey: Survey) -> np.ndarray:
    """Where a thing is in the scene, as (sighting, across and down) in pixels."""
    numbers = list(track.things)
    middle = numbers[len(numbers) // 2]
    centres = [moved_box(track.things[number].box, survey.between(number, middle)).centre for number in numbers]
    return uniform_filter1d(centres, SWING_FRAMES, axis=0, mode="nearest")


def _travels(track: Track, survey: Survey) -> bool:
    """Whether a thing is all of someone who crosses the scene. Of someone on the spot, only the limbs are seen."""
    path = _path(track, survey)
    across, down = np.ptp(path, axis=0)
    if max(across, down) < LEAST_TRAVEL * track.height:
        return False
    height = _height_of_movement(track, survey)
    if max(across, down) > FAR_TRAVEL * height:
        return True
    swings = np.abs(np.diff(path[:, 0])).sum() > MOST_CROSSINGS * across
    return bool(across > LEAST_TRAVEL * height and track.height > WHOLE * height and not swings)


def _height_of_movement(track: Track, survey: Survey) -> float:
    """How tall all that moves near a track gets, taken together, during it and shortly before and after."""
    first = min(track.things)
    box = track.things[first].box
    heights = []
    for number in range(max(0, first - NEARBY_FRAMES), min(max(track.things) + NEARBY_FRAMES, len(survey.shots))):
        box = track.things[number].box if number in track.things else box
        reach = box.grown(box.size / 2)
        near = [other.box for other in survey.shots[number].things if other.box.share_in(reach) > 0]
        if near:
            heights.append(Box.around(near).height)
    return float(np.quantile(heights, 0.85))
