"""Chooses the person, outlines them by background subtraction, and judges the masks by other evidence."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from gpu_topsig.errors import EmptySequenceError
from gpu_topsig.masks.boxes import Box, box_of
from gpu_topsig.masks.tracking import ESTABLISHED, Detection, Followed, Track, other_people, prominence
from gpu_topsig.readers.excerpts import LEAST_QUALITY
from gpu_topsig.readers.video.background import DARKENED, SAME, SAMPLES, SHADED, BackgroundModel, CoarsePass, compare
from gpu_topsig.readers.video.frames import SQUARE, Frame, Window, contrast, moved_box, placing, spread_out, warp

# Choosing the person
SWING_FRAMES = 15  # places are averaged over so many, so that a limb's swing does not count as travel
MIN_TRAVEL = 0.5  # in heights
FAR_TRAVEL = 1.5  # no limb goes so far without its body
MAX_CROSSINGS = 2.5  # of a shorter way. More is a swing
PASSER_BY = 4  # someone who is this many times less prominent than something on the spot is not the subject

# Outlining. Lengths are in heights of the figure.
FIGURE_ROWS = 192  # a larger figure is looked at in so many rows, and its outline is then enlarged
MARGIN = 0.12  # of the window around the figure
EDGE_SHARE = 0.35  # a blurred edge is cut where it has this share of the contrast beside it
GAP_PARTS = 6  # shade is taken for clothes where it fills a gap of at most one part in so many of the window's height
MAX_HOLE = 0.05  # the side of the largest hole that is taken for clothes of the scene's colour
DARK_DISCOUNT = 0.9  # what may be shadow counts so much less in finding the trunk
ASIDE = 0.06  # how far from the trunk's middle a shadow is beside it,
STRIDE = 0.3  # and how far it must be in a row that is all dark, since dark legs go so far

# Judging
MAX_OUTLINE = 5  # in sizes. A longer outline has gaps where clothes match the scene, or takes in other things
USUAL_FRAMES = 45  # a figure's area is compared with that in so many frames around,
USUAL_AREA = 1.35  # and may be larger or smaller by this factor
SLENDER = 4.5  # a whole person is at least so many of their mean widths tall, and a trunk is not
JUDGED_FRAMES = 24  # in which the movement is compared with the masks
FAINT = 24  # levels. Where a figure differs from the scene by less, other parts of it are likely to be missed,
GREY_WEIGHT = 2.5  # and so many times more if there is no colour to tell clothes from the scene and its shade

_BACKGROUND = "put a video of the empty scene beside this one, as background.mp4"
_SEGMENTER = "set segmenter to the model that `topsig segmenter` fetches"
NOBODY = f"Nothing moves. If someone is small in the video, set region. If they are still, {_SEGMENTER}."
CAMERA_MOVES = f"The camera moves too much, or much of the picture keeps changing. Use a tripod, or {_SEGMENTER}."
ON_THE_SPOT = f"The figure stays in one place, so it is taken for the scene. Either {_BACKGROUND}, or {_SEGMENTER}."
WRONG_BACKGROUND = f"The background does not match the video. Film both from one place in one light, or {_SEGMENTER}."
WAYS_ON = f"If the figure stays in one place, {_BACKGROUND}. If other things move, set region. Or {_SEGMENTER}."


class Outline(NamedTuple):
    """The person in one frame."""

    detection: Detection
    on_edges: float  # the share of the outline with more contrast than the scene has
    shadow: float  # the share that is darkened scene to the trunk's right, less that to its left
    length: float  # of the outline, holes and all, in sizes of the figure
    faint: float  # the share that barely differs from the scene or looks like shade, weighted if the picture is grey


def subtract(video: Iterable[Frame], coarse: CoarsePass, least_quality: int, alone: bool) -> Followed:
    """The person in each frame that shows them well. Unless they are wanted `alone`, all else that moves is kept."""
    track, others = choose_person(coarse)
    boxes = {number: thing.box for number, thing in track.things.items()}
    if not alone:
        things = {number: frame.things for number, frame in enumerate(coarse.frames) if frame.things}
        boxes = {number: Box.around(thing.box for thing in things[number]) for number in things}
    outlines = dict(_outlines(video, coarse, boxes))
    if not outlines:
        raise EmptySequenceError(NOBODY)
    detections, doubts = _judge(outlines, coarse, others, alone)
    quality = max(0, int(100 - (100 - LEAST_QUALITY) * np.linalg.norm(list(doubts.values()))))
    if quality < least_quality:
        fault = max(doubts, key=doubts.__getitem__)
        doubt = f"The figure is in doubt: {fault}. Its quality is {quality}, and least_quality is {least_quality}."
        raise EmptySequenceError(f"{doubt} {WAYS_ON}" if coarse.is_steady else CAMERA_MOVES)
    return Followed(coarse.shape, len(coarse.frames), detections, 1 + len(others), quality=quality)


def choose_person(coarse: CoarsePass) -> tuple[Track, list[Track]]:
    """The most prominent person, and the others who travel. Without a background, the person too must travel."""
    if 2 * sum(frame.is_explained for frame in coarse.frames) <= len(coarse.frames):
        raise EmptySequenceError(WRONG_BACKGROUND if coarse.empty_scene else CAMERA_MOVES)
    tracks = [track for track in coarse.tracker.tracks if len(track) >= min(ESTABLISHED, len(coarse.frames) / 2)]
    tracks.sort(key=lambda track: prominence(track, coarse.shape), reverse=True)
    travellers = [track for track in tracks if _travels(track, coarse)]
    for track in tracks if coarse.empty_scene else travellers:
        if PASSER_BY * prominence(track, coarse.shape) > prominence(tracks[0], coarse.shape):
            return track, other_people(travellers, track)
    reason = ON_THE_SPOT if coarse.tracker.tracks else NOBODY
    raise EmptySequenceError(reason if coarse.is_steady else CAMERA_MOVES)


def _travels(track: Track, coarse: CoarsePass) -> bool:
    """Whether a thing crosses the scene. Of someone on the spot only the limbs are seen, and those swing."""
    boxes = {number: thing.box for number, thing in track.things.items()}
    centres = [boxes[number].moved(*drift).centre for number, drift in coarse.drift(boxes).items()]
    path = uniform_filter1d(centres, SWING_FRAMES, axis=0, mode="nearest") / track.height
    reach = np.ptp(path, axis=0).max()
    swings = np.abs(np.diff(path, axis=0)).sum(axis=0).max() > MAX_CROSSINGS * reach
    return bool(reach > (FAR_TRAVEL if swings else MIN_TRAVEL))


def _outlines(video: Iterable[Frame], coarse: CoarsePass, boxes: Mapping[int, Box]) -> Iterator[tuple[int, Outline]]:
    """A second pass, only near the boxes. It gives the number of each frame with a figure there, and its outline."""
    frames = enumerate(video)
    scale = max(1.0, float(np.median([box.size for box in boxes.values()])) / FIGURE_ROWS)
    for stretch in coarse.stretches:
        near = {n: boxes[n].grown(2 + MARGIN * boxes[n].height).rounded() for n in stretch if n in boxes}
        if not near:
            continue
        windows = {number: Window(box.within(Box.of_picture(coarse.shape)), scale) for number, box in near.items()}
        close_ups, model = _close_ups(frames, stretch, windows, coarse)
        for number, window in windows.items():
            behind = model.behind(window, coarse.frames[number].camera)
            if outline := _outline(close_ups.pop(number), behind, window.box):
                yield number, outline


def _close_ups(
    frames: Iterator[tuple[int, Frame]], stretch: range, windows: Mapping[int, Window], coarse: CoarsePass
) -> tuple[dict[int, np.ndarray], BackgroundModel]:
    """What the windows show, and the scene behind them, which is learnt from where nobody is in the way."""
    model = BackgroundModel(list(windows.values()), [coarse.frames[number].camera for number in windows], coarse.shape)
    for sample in coarse.empty_scene:
        model.learn_from(*sample)
    samples = [] if coarse.empty_scene else spread_out([n for n in stretch if coarse.frames[n].is_explained], SAMPLES)
    close_ups = {}
    for number, frame in frames:
        camera, things, *_ = coarse.frames[number]
        if number in samples:
            model.learn_from(frame, camera, [thing.box for thing in things])
        if number in windows:
            close_ups[number] = frame.evened(camera.gains).through(windows[number])
        if number == stretch[-1]:
            break
    return close_ups, model


def _outline(close_up: np.ndarray, behind: np.ndarray, box: Box) -> Outline | None:
    kinds, amounts = compare(close_up, behind)
    mask = _figure(kinds, amounts)
    detection = Detection.of(cv2.resize(255 * mask, (int(box.width), int(box.height))) > 127, box.left, box.top)
    if not detection.area:
        return None
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    length = sum(cv2.arcLength(contour, closed=True) for contour in contours) / box_of(mask).size
    is_grey = np.ptp(close_up[::8, ::8], axis=2).std() < 1.5  # not its mean, since a codec may tint all alike
    faint = cv2.mean(((amounts < FAINT) | (kinds == SHADED)).view(np.uint8), mask)[0] * (GREY_WEIGHT if is_grey else 1)
    return Outline(detection, _on_edges(mask, close_up, behind), _shadow(mask, kinds), length, faint)


def _figure(kinds: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Bytes, which are 1 on the figure."""
    threshold = cv2.convertScaleAbs(cv2.dilate(amounts, SQUARE, iterations=2), alpha=EDGE_SHARE)
    differs = (kinds != SAME) & (amounts >= threshold)
    solid = cv2.medianBlur((differs & (kinds != SHADED)).view(np.uint8), 3)
    # Clothes may look like shade, but shade does not lie between the figure's parts, from above to below.
    column = np.ones((len(solid) // GAP_PARTS | 1, 1), np.uint8)  # of an odd length, so that it has a middle
    between = cv2.morphologyEx(solid, cv2.MORPH_CLOSE, column, borderValue=(0,))
    mask = cv2.medianBlur(cv2.morphologyEx(solid | (between & differs), cv2.MORPH_CLOSE, SQUARE), 3)
    contours, relations = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    largest_hole = (MAX_HOLE * box_of(mask).height) ** 2
    for index, contour in enumerate(contours):
        is_hole = relations[0, index, 3] >= 0  # it has a parent
        if is_hole and cv2.contourArea(contour) <= largest_hole:
            cv2.fillPoly(mask, [contour], (1,))
    return mask


def _on_edges(mask: np.ndarray, picture: np.ndarray, behind: np.ndarray) -> float:
    """It is under a half for a ghost: the place where someone stood so long that they were learnt as the scene."""
    in_frame, in_scene = (cv2.cvtColor(contrast(one), cv2.COLOR_RGB2GRAY) for one in (picture, behind))
    return cv2.mean((in_frame > in_scene).view(np.uint8), contrast(mask))[0]  # a vote, so bright railings cannot win


def _shadow(mask: np.ndarray, kinds: np.ndarray) -> float:
    """Dark limbs swing to both sides, and so cancel out over a stride. A hard shadow stays on one."""
    box = box_of(mask)
    dark = mask & ((kinds == SHADED) | (kinds == DARKENED))
    upper = slice(int(box.centre[1]) + 1)
    cumulative = (mask[upper] - DARK_DISCOUNT * dark[upper]).sum(axis=0).cumsum()
    from_trunk = np.arange(mask.shape[1]) - cumulative.searchsorted(cumulative[-1] / 2)
    row_has_light = (mask - dark).sum(axis=1, keepdims=True, dtype=np.int32) > ASIDE * box.height
    is_aside = np.where(row_has_light, abs(from_trunk) > ASIDE * box.height, abs(from_trunk) > STRIDE * box.height)
    return float((dark & is_aside).sum(axis=0, dtype=np.int32) @ np.sign(from_trunk) / np.count_nonzero(mask))


def _judge(
    outlines: Mapping[int, Outline], coarse: CoarsePass, others: list[Track], alone: bool
) -> tuple[dict[int, Detection], dict[str, float]]:
    """The detections that are sound, and the doubt that each possible fault casts on them all."""
    missed = _frames_missed({number: outline.detection for number, outline in outlines.items()}, coarse)
    whole = {number: one for number, one in outlines.items() if not _is_at_an_edge(one.detection.box, coarse)}
    if alone and 4 * len(whole) > len(outlines):  # in a tight picture, nobody is ever whole
        outlines = whole
    detections = {number: outline.detection for number, outline in outlines.items()}
    usual = of_usual_size(detections)
    ragged = {number for number in usual if alone and outlines[number].length >= MAX_OUTLINE}
    sound = {number: usual[number] for number in usual if outlines[number].on_edges > 0.5 and number not in ragged}
    on_edges = np.median([outline.on_edges for outline in outlines.values()])
    faint = np.mean([outline.faint for outline in outlines.values()])
    doubts = {
        "much that moves near it is left out": _doubt(_movement_explained(detections, coarse), sure=0.92, refused=0.8),
        "its outline does not lie on edges": _doubt(on_edges, sure=0.74, refused=0.66),
        "its size keeps changing": _doubt(len(usual) / len(outlines), sure=0.95, refused=0.75),
        "it is lost in many frames": _doubt(len(sound) / (len(outlines) + missed), sure=0.9, refused=0.6),
        "it is too like the scene, as in dark or grey video": _doubt(faint, sure=0.16, refused=0.22),
    }
    if alone:
        others_in_view = sum(number in other.things for other in others for number in outlines) / len(outlines)
        shadow = abs(np.mean([outline.shadow for outline in outlines.values()]))
        area = np.median([detection.area for detection in detections.values()])
        doubts["the scene is crowded"] = _doubt(others_in_view, sure=0.5, refused=1.5)
        doubts["a hard shadow seems to join it"] = _doubt(shadow, sure=0.07, refused=0.14)
        doubts["it is too small, or only a limb"] = _doubt(area, sure=600, refused=400)
    return sound, doubts


def _doubt(measure: float | np.floating, sure: float, refused: float) -> float:
    """It is 0 where a measure is `sure`, and 1 where that measure alone has the masks `refused`."""
    return max(0, float((sure - measure) / (sure - refused)))


def of_usual_size(detections: Mapping[int, Detection]) -> dict[int, Detection]:
    """Without the frames in which the figure is half hidden, or joined to something."""
    areas = np.array([detection.area for detection in detections.values()])
    usual = median_filter(areas, USUAL_FRAMES, mode="reflect")
    is_usual = np.maximum(areas, usual) < USUAL_AREA * np.minimum(areas, usual)
    return {number: detections[number] for number, kept in zip(detections, is_usual, strict=True) if kept}


def _is_at_an_edge(box: Box, coarse: CoarsePass) -> bool:
    return min(box.left, box.top) <= 0 or box.right >= coarse.shape[1] or box.bottom >= coarse.shape[0]


def _movement_near(detection: Detection, number: int, coarse: CoarsePass) -> np.ndarray:
    """Bytes of the small picture, which are 1 on or near a figure where it has changed since the frame before."""
    now, before, shape = coarse.frames[number], coarse.frames[max(number - 1, 0)], coarse.window.shape
    packed = [now.movement, now.shade | before.shade]
    movement, shade = np.unpackbits(packed, axis=1, count=np.prod(shape)).reshape(2, *shape)
    box = moved_box(detection.box, coarse.window.from_picture)
    # Shade beside the figure is a shadow. Above it, or below a mere trunk, it may be clothes that the mask lacks.
    is_whole = detection.box.height**2 > SLENDER * detection.area
    shadow_rows, _ = (box._replace(bottom=shape[0]) if is_whole else box).pixels
    movement[shadow_rows] &= ~shade[shadow_rows]
    near = np.zeros_like(movement)
    near[box.grown(box.size / 2).pixels] = 1
    return movement & near


def _movement_explained(detections: Mapping[int, Detection], coarse: CoarsePass) -> float:
    """The share of the movement near the figure that is on its mask or on the one before, in a typical frame."""
    shares, amounts = [1.0], [1]  # someone who keeps still leaves nothing to explain
    for number in spread_out([number for number in detections if number - 1 in detections], JUDGED_FRAMES):
        movement = _movement_near(detections[number], number, coarse)
        covered = np.zeros_like(movement)
        for one in (detections[number - 1], detections[number]):
            to_mask = placing(-one.box.left, -one.box.top) @ coarse.window.to_picture
            covered |= warp(one.mask.view(np.uint8), to_mask, covered.shape)
        amounts.append(int(movement.sum()))
        shares.append(np.count_nonzero(movement & cv2.dilate(covered, SQUARE)) / max(amounts[-1], 1))
    return float(np.quantile(shares, 0.5, weights=np.sqrt(amounts), method="inverted_cdf"))


def _frames_missed(detections: Mapping[int, Detection], coarse: CoarsePass) -> int:
    """Those between the detections, and those before or after in which the movement goes on, as a limb's does."""
    first, last = min(detections), max(detections)
    judged = spread_out(list(detections), JUDGED_FRAMES)
    usual = np.median([_movement_near(detections[number], number, coarse).sum() for number in judged])
    frames = last - first + 1 - len(detections)
    for end, beyond in (detections[first], range(first)), (detections[last], range(last + 1, len(coarse.frames))):
        if not _is_at_an_edge(end.box.grown(end.box.size / 4), coarse):
            frames += sum(2 * _movement_near(end, number, coarse).sum() > usual for number in beyond)
    return frames
