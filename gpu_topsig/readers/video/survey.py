"""A first look at a whole video, at a small size: where the camera pointed, and what moved where."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import NamedTuple

import cv2
import numpy as np

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.masks.boxes import Box, separate_things
from gpu_topsig.masks.tracking import MAX_THINGS, Thing, Tracker
from gpu_topsig.readers.video.frames import Frame, Window, moved_box, small_window, spread_out, warp
from gpu_topsig.readers.video.scene import DARKENED, NOISE, SAME, SAMPLES, SHADED, Scene, compare, contrast
from gpu_topsig.readers.video.steadying import Camera, Steadier

STRETCH = 400  # frames that share one scene, and so are held together: about a quarter of a minute
MOST_CHANGED = 0.4  # of a frame's pixels; more means that the scene does not explain the frame
MOST_MOVING = 0.05  # of the pixels, from one frame to the next, unless the camera could not be followed
LEAST_THING = 0.04  # of the picture's shorter side


class Shot(NamedTuple):
    """What is known of one frame. Places are in the pixels of the whole picture."""

    camera: Camera
    things: list[Thing]  # what differs from the scene
    is_explained: bool  # whether most of it is the scene
    movement: np.ndarray  # packed bits of the small picture: what differs from the frame before,
    shade: np.ndarray  # and what looks like shade


@dataclass
class Survey:
    """What is known of a video."""

    shape: tuple[int, int]
    window: Window  # the small picture
    background: list[tuple[Frame, Camera]]  # samples of the empty scene, if the user gave it
    shots: list[Shot] = field(default_factory=list)
    stretches: list[range] = field(default_factory=list)
    tracker: Tracker = field(default_factory=Tracker)

    @property
    def is_steady(self) -> bool:
        """Whether little of the picture changes from frame to frame, once the camera's movement is undone."""
        return bool(np.median([np.unpackbits(shot.movement).mean() for shot in self.shots]) < MOST_MOVING)

    def drift(self, boxes: Mapping[int, Box]) -> dict[int, tuple[float, float]]:
        """How far the camera has moved the scene behind a thing, added up from each of its frames to the next."""
        drift = dict.fromkeys(boxes, (0.0, 0.0))
        for before, number in pairwise(boxes):
            back = np.linalg.solve(self.shots[before].camera.to_scene, self.shots[number].camera.to_scene)
            centre = boxes[number].centre
            drift[number] = tuple(np.add(drift[before], moved_box(Box(*centre, *centre), back).centre) - centre)
        return drift


def survey(video: Iterable[Frame], first: Frame, background: Iterable[Frame] | None) -> Survey:
    """Go through a video. The scene is the `background`, or else is learnt."""
    window = small_window(first.shape)
    empty = list(islice(background or (), 0, 2 * SAMPLES, 4))
    if background and not empty:
        raise EmptySequenceError("The background has no frames.")
    if empty and empty[0].shape != first.shape:
        sizes = [f"{columns} x {rows}" for rows, columns in (first.shape, empty[0].shape)]
        raise InputError(f"The video is {sizes[0]} pixels, but its background is {sizes[1]}.")
    steadier = Steadier([*empty, first][0].through(window))

    def shrink(frame: Frame) -> tuple[np.ndarray, Camera]:
        picture = frame.through(window)
        to_scene, gains = steadier.place(picture)
        return picture, Camera(window.to_picture @ to_scene @ window.from_picture, gains)

    found = Survey(first.shape, window, [(frame, shrink(frame)[1]) for frame in empty])
    held = []
    for frame in video:
        held.append(shrink(frame))
        if 2 * len(held) >= 3 * STRETCH:  # so the last stretch is not too short to learn from
            _survey_stretch(found, held[:STRETCH])
            del held[:STRETCH]
    _survey_stretch(found, held)
    return found


def _survey_stretch(found: Survey, stretch: list[tuple[np.ndarray, Camera]]) -> None:
    window = found.window
    if not found.background:  # a video may fade in, so the first frame's exposure is no standard
        usual = np.median([camera.gains for _, camera in stretch], axis=0)
        stretch = [(picture, camera._replace(gains=camera.gains / usual)) for picture, camera in stretch]
    samples = found.background or [(Frame.of_rgb(rgb, window), camera) for rgb, camera in spread_out(stretch, SAMPLES)]
    scene = Scene([window] * len(samples), [camera for _, camera in samples], found.shape)
    for sample in samples:
        scene.learn_from(*sample)
    before = None
    for unevened, camera in stretch:
        picture = cv2.transform(unevened, np.diag(1 / camera.gains))
        behind = scene.behind(window, camera)
        kinds, _ = compare(picture, behind)
        is_explained = bool(np.count_nonzero(kinds != SAME) < MOST_CHANGED * kinds.size)
        things = _things_in((kinds >= DARKENED).view(np.uint8), picture, window) if is_explained else []
        now = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), camera.to_scene @ window.to_picture
        shade = np.packbits(kinds == SHADED)
        found.tracker.add(len(found.shots), things)
        found.shots.append(Shot(camera, things, is_explained, _movement(*now, *(before or now)), shade))
        before = now
    found.stretches.append(range(len(found.shots) - len(stretch), len(found.shots)))


def _movement(grey: np.ndarray, to_scene: np.ndarray, before: np.ndarray, before_to_scene: np.ndarray) -> np.ndarray:
    """It owes nothing to the empty scene, so it is evidence on the masks."""
    steadied = warp(before, np.linalg.solve(before_to_scene, to_scene), grey.shape, extend=True)
    change = cv2.min(cv2.absdiff(grey, steadied), cv2.absdiff(grey, before))  # steadying may itself slip
    return np.packbits(cv2.addWeighted(change, 1, contrast(grey), -0.25, 0) > NOISE)


def _things_in(solid: np.ndarray, picture: np.ndarray, window: Window) -> list[Thing]:
    mask = cv2.morphologyEx(cv2.medianBlur(solid, 3), cv2.MORPH_CLOSE, np.ones((5, 3), np.uint8))
    boxes = [box for box in separate_things(mask)[:MAX_THINGS] if box.size >= LEAST_THING * min(window.shape)]
    colours = [cv2.mean(picture[box.pixels], mask[box.pixels])[:3] for box in boxes]
    return [Thing(moved_box(box, window.to_picture), colour) for box, colour in zip(boxes, colours, strict=True)]
