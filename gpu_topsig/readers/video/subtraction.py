"""Chooses the person, outlines them by background subtraction, and judges the masks by other evidence."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from gpu_topsig.backend.kernels import kernel
from gpu_topsig.backend.primitives import Array
from gpu_topsig.errors import EmptySequenceError
from gpu_topsig.masks.boxes import Box, box_of
from gpu_topsig.masks.tracking import ESTABLISHED, Detection, Followed, Track, other_people, prominence
from gpu_topsig.readers.excerpts import LEAST_QUALITY
from gpu_topsig.readers.video.background import NOISE, OTHER, SAME, SHADED, CoarsePass, close_ups, compare
from gpu_topsig.readers.video.frames import SQUARE, Frame, contrast, moved_box, placing, spread_out, warp

# Choosing the person
SWING_FRAMES = 15  # places are averaged over so many, so that a limb's swing does not count as travel
MIN_TRAVEL = 0.5  # in heights
FAR_TRAVEL = 1.5  # no limb goes so far without its body
MAX_CROSSINGS = 2.5  # of a shorter way. More is a swing
PASSER_BY = 4  # someone who is this many times less prominent than something on the spot is not the subject

# Outlining. Lengths are in heights of the figure, or of the window around it.
EDGE_SHARE = 0.35  # a blurred edge is cut where it has this share of the contrast beside it
SHARP = 1.22  # the factor by which brightness changes within two pixels at an edge. A soft shadow's changes less
DEEP = 0.85  # with less than this share of the scene's light, a shadow or a reflection may have another hue
GAP = 0.2  # what fades like a shadow is clothes if it fills a gap no taller than this,
SHINS = 0.75  # and is no further down than this
MAX_HOLE = 0.05  # the side of the largest hole that is taken for clothes of the scene's colour
FLAT = 0.1  # a shadow on the ground is no taller than this,
FOOT = 0.2  # and is longer than this, which a foot is not
APART = 0.03  # a piece is no part of the figure if it is further than this to the side, or twice as far up or down
LEEWAY = 0.035  # how far outward the outline may be snapped to an edge

# Judging
MAX_OUTLINE = 5.3  # in sizes. A longer outline has gaps where clothes match the scene, or takes in other things
USUAL_FRAMES = 45  # a figure's area is compared with that in so many frames around,
USUAL_AREA = 1.35  # and may be larger or smaller by this factor
SLENDER = 4.5  # a whole person is at least so many of their mean widths tall, and a trunk is not
JUDGED_FRAMES = 24  # in which the movement is compared with the masks
FAINT = 24  # levels. Where a figure differs from the scene by less, other parts of it are likely to be missed,
GREY_WEIGHT = 2  # and so many times more if there is no colour to tell clothes from the scene

_BACKGROUND = "put a video of the empty scene beside this one, as background.mp4"
_SEGMENTER = "set segmenter to the model that `topsig segmenter` fetches"
NOBODY = f"Nothing moves. If someone is small in the video, set region. If they are still, {_SEGMENTER}."
CAMERA_MOVES = f"The camera moves too much, or much of the picture keeps changing. Use a tripod, or {_SEGMENTER}."
WRONG_BACKGROUND = f"The background does not match the video. Film both from one place in one light, or {_SEGMENTER}."
WAYS_ON = f"If the figure stays in one place, {_BACKGROUND}. If other things move, set region. Or {_SEGMENTER}."
ON_THE_SPOT = f"What moves most stays in one place. It may be a person, a tree or a shaky video's black bars. {WAYS_ON}"


class Outline(NamedTuple):
    """The person in one frame."""

    detection: Detection
    on_edges: float  # the share of the outline with more contrast than the scene has
    shadow: float  # the moment of what has the scene's hue about the figure's middle. Limbs cancel out over a stride
    length: float  # of the outline, with holes and stray pieces but not streaks, in sizes of the figure
    faint: float  # the share that barely differs from the scene, or looks like shade
    moved: float  # the share on which a watershed disagrees with the subtraction


def subtract(video: Iterable[Frame], coarse: CoarsePass, least_quality: int, alone: bool) -> Followed:
    """The person in each frame that shows them well. Unless they are wanted `alone`, all else that moves is kept."""
    track, others = choose_person(coarse)
    boxes = {number: thing.box for number, thing in track.things.items()}
    if not alone:
        things = {number: frame.things for number, frame in enumerate(coarse.frames) if frame.things}
        boxes = {number: Box.around(thing.box for thing in things[number]) for number in things}
    found = ((number, _outline(*close_up, alone)) for number, close_up in close_ups(video, coarse, boxes))
    outlines = {number: outline for number, outline in found if outline}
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


def _outline(close_up: np.ndarray, behind: np.ndarray, box: Box, alone: bool) -> Outline | None:
    kinds, amounts = compare(close_up, behind)
    scene = cv2.cvtColor(behind, cv2.COLOR_RGBA2RGB)
    grey, scene_grey = (cv2.cvtColor(one, cv2.COLOR_RGB2GRAY) + np.float32(NOISE) for one in (close_up, scene))
    figure = _figure(kinds, amounts, grey / scene_grey)
    contours, _ = cv2.findContours(figure, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)  # tidying would hide this evidence
    rough = _body(figure) if alone else figure
    if not (size := box_of(rough).size):
        return None
    mask, moved = _snapped(rough, cv2.absdiff(close_up, scene), leeway=1 + int(LEEWAY * size))
    detection = Detection.of(cv2.resize(255 * mask, (int(box.width), int(box.height))) > 127, box.left, box.top)
    whole, dark = cv2.moments(rough), cv2.moments(rough & (kinds != OTHER))
    shadow = (dark["m10"] - dark["m00"] * whole["m10"] / whole["m00"]) / whole["m00"] / size
    length = sum(cv2.arcLength(one, closed=True) for one in contours if min(cv2.boundingRect(one)[2:]) > 2) / size
    is_grey = cv2.meanStdDev(close_up[::8, ::8] - grey[::8, ::8, None])[1].max() < 1  # a codec may tint all alike
    faint = cv2.mean(np.maximum((amounts < FAINT) * np.uint8(GREY_WEIGHT if is_grey else 1), kinds == SHADED), rough)[0]
    return Outline(detection, _on_edges(rough, close_up, scene), shadow, length, faint, moved)


def _figure(kinds: np.ndarray, amounts: np.ndarray, light: np.ndarray) -> np.ndarray:
    """Bytes, which are 1 on the figure. `light` is each pixel's brightness, as a share of the scene's."""
    threshold = cv2.convertScaleAbs(cv2.dilate(amounts, SQUARE, iterations=2), alpha=EDGE_SHARE)
    differs = (kinds != SAME) & (amounts >= threshold)
    edged = differs & ~cv2.transpose(_fades(cv2.transpose(kinds), cv2.transpose(light))).view(bool)
    sure = edged & (kinds != SHADED)
    # Shade with edges all round is clothes where it is most of a row, since a shadow is no wider than its caster.
    pale = edged & (kinds == SHADED) & ~_fades(kinds, light).view(bool)
    pale[pale.sum(axis=1, dtype=np.int16) <= sure.sum(axis=1, dtype=np.int16)] = False
    solid = cv2.medianBlur((sure | pale).view(np.uint8), 3)
    # Clothes may fade too, but a shadow does not lie between the figure's parts, unless those are a leg and a foot.
    above_shins = np.s_[: int(SHINS * len(solid))]
    solid[above_shins] |= (_morphed(solid, cv2.MORPH_CLOSE, GAP, 0) & differs)[above_shins]
    solid |= _morphed(solid, cv2.MORPH_CLOSE, MAX_HOLE, 0) & _morphed(solid, cv2.MORPH_CLOSE, 0, MAX_HOLE)
    return cv2.medianBlur(cv2.morphologyEx(solid, cv2.MORPH_CLOSE, SQUARE), 3)


@kernel
def _fades(kinds: Array, light: Array) -> Array:
    """Bytes, which are 1 where a column leads to the scene through shade with no sharp edge, as from a shadow."""
    rows, columns = kinds.shape
    from_above, from_below = np.ones_like(kinds), np.ones_like(kinds)
    for step in range(1, rows - 1):
        for reached, row, before in ((from_above, step, step - 1), (from_below, rows - 1 - step, rows - step)):
            for column in range(columns):
                above, below, kind = light[row - 1, column], light[row + 1, column], kinds[row, column]
                is_shade = (kind != OTHER) | (light[row, column] < DEEP)
                is_soft = max(above, below) < SHARP * min(above, below)
                reached[row, column] = (kind == SAME) | (is_shade & is_soft & reached[before, column])
    return from_above | from_below


def _body(mask: np.ndarray) -> np.ndarray:
    """Without what lies flat on the ground and is longer than a foot, or is apart from the largest thick piece."""
    box = box_of(mask)
    flat = _morphed(mask, cv2.MORPH_TOPHAT, FLAT * box.size / len(mask), 0)
    for piece in cv2.findContours(flat, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        _, top, width, height = cv2.boundingRect(piece)
        if width > FOOT * box.size and top + height > box.bottom - FLAT * box.size:
            cv2.fillPoly(mask, [piece], (0,))
    joined = _morphed(cv2.morphologyEx(mask, cv2.MORPH_OPEN, SQUARE), cv2.MORPH_DILATE, 2 * APART, APART)
    pieces, _ = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return mask & cv2.fillPoly(np.zeros_like(mask), sorted(pieces, key=cv2.contourArea)[-1:], (1,))


def _snapped(mask: np.ndarray, difference: np.ndarray, leeway: int) -> tuple[np.ndarray, float]:
    """The mask, with its outline moved by a watershed to the steepest edges nearby, and the share that is flooded."""
    core, scene = cv2.erode(mask, SQUARE, iterations=2), cv2.erode(1 - mask, SQUARE, iterations=leeway)
    labels = cv2.watershed(cv2.GaussianBlur(difference, (3, 3), 0), (2 * core + scene).astype(np.int32))
    gained, lost = (labels == 2) > mask, (labels == 1) & mask
    moved = cv2.countNonZero(gained | lost) / max(1, cv2.countNonZero(gained | mask))
    # A limb or a gap that is too narrow to hold a seed is always flooded. It casts doubt, but stays as it was.
    by_core, by_scene = cv2.dilate(core, SQUARE, iterations=3), cv2.dilate(scene, SQUARE, iterations=leeway + 1)
    return mask + (gained & by_scene) - (lost & by_core), moved


def _morphed(mask: np.ndarray, operation: int, height: float, width: float) -> np.ndarray:
    """By a rectangle, whose sides are shares of the mask's rows. They are made odd, so that it has a middle."""
    rectangle = np.ones((int(height * len(mask)) | 1, int(width * len(mask)) | 1), np.uint8)
    return cv2.morphologyEx(mask, operation, rectangle, borderValue=(0,))


def _on_edges(mask: np.ndarray, picture: np.ndarray, scene: np.ndarray) -> float:
    """It is under a half for a ghost: the place where someone stood so long that they were learnt as the scene."""
    in_frame, in_scene = (cv2.cvtColor(contrast(one), cv2.COLOR_RGB2GRAY) for one in (picture, scene))
    return cv2.mean((in_frame > in_scene).view(np.uint8), contrast(mask))[0]  # a vote, so bright railings cannot win


def _judge(
    outlines: Mapping[int, Outline], coarse: CoarsePass, others: list[Track], alone: bool
) -> tuple[dict[int, Detection], dict[str, float]]:
    """The detections that are sound, and the doubt that each possible fault casts on them all."""
    missed = max(outlines) - min(outlines) + 1 - len(outlines)
    for edge, place in enumerate(Box.of_picture(coarse.shape)) if alone else ():
        whole = {number: outline for number, outline in outlines.items() if outline.detection.box[edge] != place}
        outlines = whole if 4 * len(whole) > len(outlines) else outlines  # in a tight picture, nobody is ever whole
    detections = {number: outline.detection for number, outline in outlines.items()}
    ragged = {number for number, outline in outlines.items() if alone and outline.length >= MAX_OUTLINE}
    sound = {n: one for n, one in of_usual_size(detections).items() if outlines[n].on_edges > 0.5 and n not in ragged}
    judged = [outlines[number] for number in sound or outlines]
    shadow, faint, moved = np.mean([(one.shadow, one.faint, one.moved) for one in judged], axis=0)
    evidence = {  # each measure, where it casts no doubt, and where it alone has the masks refused
        "much that moves near it is left out": (_movement_explained(detections, coarse), 0.92, 0.8),
        "its outline does not lie on edges": (np.median([one.on_edges for one in outlines.values()]), 0.72, 0.62),
        "its outline is unsure, as with blur, pale clothes or a reflection": (moved, 0.04, 0.085),
        "it is lost in many frames, or its size keeps changing": (len(sound) / (len(outlines) + missed), 0.9, 0.6),
        "it is too like the scene, as in dark or grey video": (faint, 0.1, 0.26),
    }
    if alone:
        others_in_view = sum(number in other.things for other in others for number in outlines) / len(outlines)
        evidence["the scene is crowded"] = others_in_view, 0.5, 1.5
        evidence["a hard shadow seems to join it"] = abs(shadow), 0.008, 0.02
        evidence["it is too small, or only a limb"] = np.median([one.area for one in detections.values()]), 600, 400
    return sound, {fault: max(0, (sure - seen) / (sure - refused)) for fault, (seen, sure, refused) in evidence.items()}


def of_usual_size(detections: Mapping[int, Detection]) -> dict[int, Detection]:
    """Without the frames in which the figure is half hidden, or joined to something."""
    areas = np.array([detection.area for detection in detections.values()])
    usual = median_filter(areas, USUAL_FRAMES, mode="reflect")
    is_usual = np.maximum(areas, usual) < USUAL_AREA * np.minimum(areas, usual)
    return {number: detections[number] for number, kept in zip(detections, is_usual, strict=True) if kept}


def _movement_explained(detections: Mapping[int, Detection], coarse: CoarsePass) -> float:
    """The share of the movement near the figure that is on its mask or on the one before, in a typical frame."""
    shares, amounts = [1.0], [1]  # someone who keeps still leaves nothing to explain
    for number in spread_out([number for number in detections if number - 1 in detections], JUDGED_FRAMES):
        now, before, shape = coarse.frames[number], coarse.frames[number - 1], coarse.window.shape
        movement, shade = now.movement.unpack(), now.shade.unpack() | before.shade.unpack()
        box = moved_box(detections[number].box, coarse.window.from_picture)
        # Shade beside the figure is a shadow. Above it, or below a mere trunk, it may be clothes that the mask lacks.
        is_whole = detections[number].box.height ** 2 > SLENDER * detections[number].area
        shadow_rows, _ = (box._replace(bottom=shape[0]) if is_whole else box).pixels
        movement[shadow_rows] &= ~shade[shadow_rows]
        covered = np.zeros_like(movement)
        for one in (detections[number - 1], detections[number]):
            to_mask = placing(-one.box.left, -one.box.top) @ coarse.window.to_picture
            covered |= warp(one.mask.view(np.uint8), to_mask, shape)
        near = box.grown(box.size / 2).pixels
        amounts.append(int(movement[near].sum()))
        shares.append(np.count_nonzero(cv2.dilate(covered, SQUARE)[near] * movement[near]) / max(amounts[-1], 1))
    return float(np.quantile(shares, 0.5, weights=np.sqrt(amounts), method="inverted_cdf"))
