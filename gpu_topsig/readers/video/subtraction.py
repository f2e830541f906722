"""Finds the person as what differs from the empty scene, and judges the masks by evidence that did not make them."""

from collections.abc import Iterable, Mapping

import cv2
import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from gpu_topsig.errors import EmptySequenceError
from gpu_topsig.masks.boxes import Box
from gpu_topsig.masks.tracking import ESTABLISHED, Detection, Followed, Track, count_people, prominence
from gpu_topsig.readers.excerpts import LEAST_QUALITY
from gpu_topsig.readers.video.frames import Frame, moved_box, placing, warp
from gpu_topsig.readers.video.outlines import Outline, outlines
from gpu_topsig.readers.video.scene import SQUARE
from gpu_topsig.readers.video.survey import Survey, spread_out

SWING_FRAMES = 15  # places are averaged over so many, so that a limb's swing does not count as travel
LEAST_TRAVEL = 0.5  # in heights
FAR_TRAVEL = 1.5  # no limb goes so far without its body
MOST_CROSSINGS = 2.5  # of a shorter way. More is a swing
PASSER_BY = 4  # someone who is this many times less prominent than something on the spot is not the subject
USUAL_FRAMES = 45  # a figure's area is compared with that in so many frames around,
USUAL_AREA = 1.35  # and may be larger or smaller by this factor
SLENDER = 4.5  # a whole person is at least so many of their mean widths tall, and a trunk is not
LONGEST_OUTLINE = 5  # in sizes. A longer one has gaps where clothes match the scene, or takes in other things
JUDGED_FRAMES = 24  # in which the movement is compared with the masks

_BACKGROUND = "put a video of the empty scene beside this one, as background.mp4"
_SEGMENTER = "set segmenter to the model that `topsig segmenter` fetches"
NOBODY = f"Nothing moves. If someone is small in the video, set region. If they are still, {_SEGMENTER}."
CAMERA_MOVES = f"The camera moves too much, or the whole picture keeps changing. Use a tripod, or {_SEGMENTER}."
ON_THE_SPOT = f"The figure stays in one place, so it is taken for the scene. Either {_BACKGROUND}, or {_SEGMENTER}."
WRONG_BACKGROUND = f"The background does not match the video. Film both from one place in one light, or {_SEGMENTER}."
WAYS_ON = f"If the figure stays in one place, {_BACKGROUND}. If other things move, set region. Or {_SEGMENTER}."


def subtract(video: Iterable[Frame], survey: Survey, least_quality: int, alone: bool) -> Followed:
    """The person in each frame that shows them well. Unless they are wanted `alone`, all else that moves is kept."""
    track, others = choose_track(survey)
    if alone:
        boxes = {number: thing.box for number, thing in track.things.items()}
    else:
        boxes = {n: Box.around(box for box, _ in shot.things) for n, shot in enumerate(survey.shots) if shot.things}
    found = dict(outlines(video, survey, boxes))
    if not found:
        raise EmptySequenceError(NOBODY)
    detections, quality, fault = _judge(found, survey, others, alone)
    if quality < least_quality:
        doubt = f"The figure is in doubt: {fault}. Its quality is {quality}, and least_quality is {least_quality}."
        raise EmptySequenceError(f"{doubt} {WAYS_ON}" if survey.is_steady else CAMERA_MOVES)
    return Followed(survey.shape, len(survey.shots), detections, 1 + len(others), quality=quality)


def choose_track(survey: Survey) -> tuple[Track, list[Track]]:
    """The most prominent person, and the others who travel. Without a background, the person too must travel."""
    if 2 * sum(shot.is_explained for shot in survey.shots) <= len(survey.shots):
        raise EmptySequenceError(WRONG_BACKGROUND if survey.background else CAMERA_MOVES)
    tracks = [track for track in survey.tracker.tracks if len(track) >= min(ESTABLISHED, len(survey.shots) / 2)]
    tracks.sort(key=lambda track: prominence(track, survey.shape), reverse=True)
    travellers = [track for track in tracks if _travels(track, survey)]
    for track in tracks if survey.background else travellers:
        if PASSER_BY * prominence(track, survey.shape) > prominence(tracks[0], survey.shape):
            return track, [other for other in travellers if count_people([other], track) > 1]
    raise EmptySequenceError((ON_THE_SPOT if survey.tracker.tracks else NOBODY) if survey.is_steady else CAMERA_MOVES)


def _travels(track: Track, survey: Survey) -> bool:
    """Whether a thing crosses the scene. Of someone on the spot only the limbs are seen, and those swing."""
    boxes = {number: thing.box for number, thing in track.things.items()}
    centres = [boxes[number].moved(*drift).centre for number, drift in survey.drift(boxes).items()]
    path = uniform_filter1d(centres, SWING_FRAMES, axis=0, mode="nearest") / track.height
    reach = np.ptp(path, axis=0).max()
    swings = np.abs(np.diff(path, axis=0)).sum(axis=0).max() > MOST_CROSSINGS * reach
    return bool(reach > (FAR_TRAVEL if swings else LEAST_TRAVEL))


def of_usual_size(detections: Mapping[int, Detection]) -> dict[int, Detection]:
    """Without the frames in which the figure is half hidden, or joined to something."""
    areas = np.array([detection.area for detection in detections.values()])
    usual = median_filter(areas, USUAL_FRAMES, mode="reflect")
    is_usual = np.maximum(areas, usual) < USUAL_AREA * np.minimum(areas, usual)
    return {number: detections[number] for number, kept in zip(detections, is_usual, strict=True) if kept}


def _judge(
    found: Mapping[int, Outline], survey: Survey, others: list[Track], alone: bool
) -> tuple[dict[int, Detection], int, str]:
    """The detections that are sound, their quality from 0 to 100, and the fault that lowers it most."""
    missed = _frames_missed({number: outline.detection for number, outline in found.items()}, survey)
    whole = {number: outline for number, outline in found.items() if not _is_at_an_edge(outline.detection.box, survey)}
    found = whole if alone and 4 * len(whole) > len(found) else found  # in a tight picture, nobody is ever whole
    detections = {number: outline.detection for number, outline in found.items()}
    usual = of_usual_size(detections)
    longest = LONGEST_OUTLINE if alone else np.inf
    sound = {n: usual[n] for n in usual if found[n].on_edges > 0.5 and found[n].length < longest}
    # For each fault: a measure, the value at which it alone refuses the masks, and the value that leaves no doubt.
    faults = {
        "much that moves near it is left out": (_movement_explained(detections, survey), 0.8, 0.92),
        "its outline does not lie on edges": (np.median([one.on_edges for one in found.values()]), 0.64, 0.72),
        "its size keeps changing": (len(usual) / len(found), 0.75, 0.95),
        "it is lost in many frames": (len(sound) / (len(found) + missed), 0.6, 0.9),
    }
    if alone:
        company = sum(number in other.things for other in others for number in found) / len(found)
        faults["the scene is crowded"] = (company, 1.5, 0.5)
        faults["a hard shadow seems to join it"] = (abs(np.mean([one.shadow for one in found.values()])), 0.14, 0.07)
        faults["it is too small, or only a limb"] = (np.median([one.area for one in detections.values()]), 400, 600)
    doubts = {fault: max(0, (sure - value) / (sure - refused)) for fault, (value, refused, sure) in faults.items()}
    quality = 100 - (100 - LEAST_QUALITY) * np.linalg.norm(list(doubts.values()))
    return sound, max(0, int(quality)), max(doubts, key=doubts.__getitem__)


def _is_at_an_edge(box: Box, survey: Survey) -> bool:
    return min(box.left, box.top) <= 0 or box.right >= survey.shape[1] or box.bottom >= survey.shape[0]


def _movement_near(detection: Detection, number: int, survey: Survey) -> np.ndarray:
    """Bytes of the small picture, which are 1 on or near a figure where it has changed since the frame before."""
    shot, before, shape = survey.shots[number], survey.shots[max(number - 1, 0)], survey.window.shape
    movement, shade = np.unpackbits([shot.movement, shot.shade | before.shade], 1, np.prod(shape)).reshape(2, *shape)
    box = moved_box(detection.box, survey.window.from_picture)
    # Shade beside the figure is a shadow. Above it, or below a mere trunk, it may be clothes that the mask lacks.
    is_whole = detection.box.height**2 > SLENDER * detection.area
    shadow_rows, _ = (box._replace(bottom=shape[0]) if is_whole else box).pixels
    movement[shadow_rows] &= ~shade[shadow_rows]
    near = np.zeros_like(movement)
    near[box.grown(box.size / 2).pixels] = 1
    return movement & near


def _movement_explained(detections: Mapping[int, Detection], survey: Survey) -> float:
    """The share of the movement near the figure that is on its mask or on the one before, in a typical frame."""
    shares, amounts = [1.0], [1]  # someone who keeps still leaves nothing to explain
    for number in spread_out([number for number in detections if number - 1 in detections], JUDGED_FRAMES):
        movement = _movement_near(detections[number], number, survey)
        covered = np.zeros_like(movement)
        for one in (detections[number - 1], detections[number]):
            to_mask = placing(-one.box.left, -one.box.top) @ survey.window.to_picture
            covered |= warp(one.mask.view(np.uint8), to_mask, covered.shape)
        amounts.append(int(movement.sum()))
        shares.append(np.count_nonzero(movement & cv2.dilate(covered, SQUARE)) / max(amounts[-1], 1))
    return float(np.quantile(shares, 0.5, weights=np.sqrt(amounts), method="inverted_cdf"))


def _frames_missed(detections: Mapping[int, Detection], survey: Survey) -> int:
    """Those between the detections, and those before or after in which the movement goes on, as a limb's does."""
    first, last = min(detections), max(detections)
    judged = spread_out(list(detections), JUDGED_FRAMES)
    usual = np.median([_movement_near(detections[number], number, survey).sum() for number in judged])
    frames = last - first + 1 - len(detections)
    for end, beyond in (detections[first], range(first)), (detections[last], range(last + 1, len(survey.shots))):
        if not _is_at_an_edge(end.box.grown(end.box.size / 4), survey):
            frames += sum(2 * _movement_near(end, number, survey).sum() > usual for number in beyond)
    return frames
