"""The scene behind the person, a coarse pass through a video that finds what moves, and close-ups of that."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import islice, pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy import float32

from gpu_topsig.backend.kernels import kernel
from gpu_topsig.backend.primitives import Array
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.masks.boxes import Box, separate_things
from gpu_topsig.masks.tracking import MAX_THINGS, Compressed, Thing, Tracker
from gpu_topsig.readers.video.frames import Frame, Window, contrast, moved_box, placing, small_window, spread_out, warp

# The coarse pass
STRETCH = 400  # frames that share one background model, and so are held together: about a quarter of a minute
EMPTY_STEP = 4  # one frame in so many is taken from the start of a video of the empty scene
MAX_CHANGED = 0.4  # of a frame's pixels; more means that the background model does not explain the frame
MAX_MOVING = 0.05  # of the pixels, from one frame to the next, unless the camera could not be followed
EDGE_FLICKER = 0.25  # the share of the contrast around a pixel by which it may change without moving
MIN_THING = 0.04  # of the picture's shorter side

# The second pass
FIGURE_ROWS = 144  # a larger figure is looked at in so many rows, and its outline is then enlarged
MARGIN = 0.12  # of the window around the figure, in its heights

# Stabilisation
CORNERS = 60  # they are kept apart, so that a person's busy clothes cannot outvote the scene
MIN_AGREEING = 12  # corners
AGREEMENT = 0.6  # pixels by which a corner may miss where the camera would put it
STILL = 0.2  # pixels that the camera may move unnoticed
MAX_SHIFT = 0.15  # of the picture's size, before a new key frame is taken
MAX_FAILURES = 8  # frames that cannot be matched, as in a flash, before a new key frame is taken
EXPOSURE_STEP = 8  # exposure is judged from one row and column in so many

# The background model
SAMPLES = 21  # frames from which it is learnt
UNKNOWN = 0  # in a sample, a pixel that is out of view or behind someone
MIN_CLEAR = 3  # samples in which nothing is in a pixel's way. With fewer, all the samples count
NOISE = 12  # levels of a colour by which any pixel may differ: compression smears whatever moves
UNREST = 4  # a pixel may also differ by this many times what it usually does, as leaves in the wind do,
SLIP = 0.1  # and by this share of the contrast around it, since no camera is stabilised exactly
MIN_SHADE = 0.55  # soft shade leaves at least this share of the scene's brightness
HUE_NOISE = 5.0  # a darkened pixel keeps the scene's hue to within so many levels,
HUE_SHARE = 0.06  # and this share of its own brightness

SAME, SHADED, DARKENED, OTHER = range(4)  # the kinds of pixel. What is darkened is dark clothes or a hard shadow


class Camera(NamedTuple):
    """Its state in one frame."""

    to_scene: np.ndarray  # the matrix from the picture's points to the scene's
    gains: np.ndarray  # of red, green and blue
    is_still: bool = False  # whether it was seen to be where it was in the frame before


class CoarseFrame(NamedTuple):
    """What is known of one frame. Places are in the pixels of the whole picture."""

    camera: Camera
    things: list[Thing]  # what differs from the scene
    is_explained: bool  # whether most of it is the scene
    movement: Compressed  # of the small picture: what differs from the frame before,
    shade: Compressed  # and what looks like shade


@dataclass
class CoarsePass:
    """What is known of a video."""

    shape: tuple[int, int]
    window: Window  # the small picture
    empty_scene: list[tuple[Frame, Camera]]  # samples of the user's background, if there is one
    frames: list[CoarseFrame] = field(default_factory=list)
    stretches: list[range] = field(default_factory=list)
    tracker: Tracker = field(default_factory=Tracker)

    @property
    def is_steady(self) -> bool:
        """Whether the camera is mostly still, or is followed so well that little of the picture changes."""
        unexplained = [0 if frame.camera.is_still else frame.movement.unpack().mean() for frame in self.frames]
        return bool(np.median(unexplained) < MAX_MOVING)

    def drift(self, boxes: Mapping[int, Box]) -> dict[int, tuple[float, float]]:
        """How far the camera has moved the scene behind a thing, added up from each of its frames to the next."""
        drift = dict.fromkeys(boxes, (0.0, 0.0))
        for before, number in pairwise(boxes):
            back = np.linalg.solve(self.frames[before].camera.to_scene, self.frames[number].camera.to_scene)
            centre = boxes[number].centre
            drift[number] = tuple(np.add(drift[before], moved_box(Box(*centre, *centre), back).centre) - centre)
        return drift


def coarse_pass(video: Iterable[Frame], first: Frame, background: Iterable[Frame] | None) -> CoarsePass:
    """Go through a video at a small size. The scene is the `background`, or else is learnt."""
    window = small_window(first.shape)
    empty = list(islice(background or (), 0, 2 * SAMPLES, EMPTY_STEP))
    if background and not empty:
        raise EmptySequenceError("The background has no frames.")
    if empty and empty[0].shape != first.shape:
        sizes = [f"{columns} x {rows}" for rows, columns in (first.shape, empty[0].shape)]
        raise InputError(f"The video is {sizes[0]} pixels, but its background is {sizes[1]}.")
    stabiliser = Stabiliser([*empty, first][0], window)
    coarse = CoarsePass(first.shape, window, [(frame, stabiliser.place(frame)[1]) for frame in empty])
    held = []
    for frame in video:
        held.append(stabiliser.place(frame))
        if 2 * len(held) >= 3 * STRETCH:  # so the last stretch is not too short to learn from
            _add_stretch(coarse, held[:STRETCH])
            del held[:STRETCH]
    _add_stretch(coarse, held)
    return coarse


def _add_stretch(coarse: CoarsePass, stretch: list[tuple[np.ndarray, Camera]]) -> None:
    window, samples = coarse.window, coarse.empty_scene
    if not samples:
        usual = np.median([camera.gains for _, camera in stretch], axis=0)  # not the first frame's: it may fade in
        stretch = [(picture, camera._replace(gains=camera.gains / usual)) for picture, camera in stretch]
        samples = [(Frame.of_rgb(picture, window), camera) for picture, camera in spread_out(stretch, SAMPLES)]
    model = BackgroundModel([window] * len(samples), [camera for _, camera in samples], coarse.shape)
    for sample in samples:
        model.learn_from(*sample)
    before = None
    for unevened, camera in stretch:
        picture = cv2.transform(unevened, np.diag(1 / camera.gains))
        kinds, _ = compare(picture, model.behind(window, camera))
        is_explained = bool(np.count_nonzero(kinds != SAME) < MAX_CHANGED * kinds.size)
        things = _things_in((kinds >= DARKENED).view(np.uint8), picture, window) if is_explained else []
        now = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), camera.to_scene @ window.to_picture
        movement = _movement(*now, *(before or now))
        coarse.tracker.add(len(coarse.frames), things)
        coarse.frames.append(CoarseFrame(camera, things, is_explained, movement, Compressed(kinds == SHADED)))
        before = now
    coarse.stretches.append(range(len(coarse.frames) - len(stretch), len(coarse.frames)))


def _movement(grey: np.ndarray, to_scene: np.ndarray, before: np.ndarray, before_to_scene: np.ndarray) -> Compressed:
    """It owes nothing to the empty scene, so it is evidence on the masks."""
    stabilised = warp(before, np.linalg.solve(before_to_scene, to_scene), grey.shape, extend=True)
    change = cv2.min(cv2.absdiff(grey, stabilised), cv2.absdiff(grey, before))  # stabilisation may itself slip
    return Compressed(cv2.addWeighted(change, 1, contrast(grey), -EDGE_FLICKER, 0) > NOISE)


def _things_in(solid: np.ndarray, picture: np.ndarray, window: Window) -> list[Thing]:
    mask = cv2.morphologyEx(cv2.medianBlur(solid, 3), cv2.MORPH_CLOSE, np.ones((5, 3), np.uint8))
    boxes = [box for box in separate_things(mask)[:MAX_THINGS] if box.size >= MIN_THING * min(window.shape)]
    colours = [cv2.mean(picture[box.pixels], mask[box.pixels])[:3] for box in boxes]
    return [Thing(moved_box(box, window.to_picture), colour) for box, colour in zip(boxes, colours, strict=True)]


def close_ups(
    video: Iterable[Frame], coarse: CoarsePass, boxes: Mapping[int, Box]
) -> Iterator[tuple[int, tuple[np.ndarray, np.ndarray, Box]]]:
    """A second pass, only near the boxes. It gives each frame's number, a part of it, the scene there, and its box."""
    frames = enumerate(video)
    scale = max(1.0, float(np.median([box.size for box in boxes.values()])) / FIGURE_ROWS)
    for stretch in coarse.stretches:
        near = {n: boxes[n].grown(2 + MARGIN * boxes[n].height).rounded() for n in stretch if n in boxes}
        if not near:
            continue
        windows = {number: Window(box.within(Box.of_picture(coarse.shape)), scale) for number, box in near.items()}
        model = BackgroundModel(list(windows.values()), [coarse.frames[n].camera for n in windows], coarse.shape)
        for sample in coarse.empty_scene:
            model.learn_from(*sample)
        samples = spread_out([n for n in stretch if coarse.frames[n].is_explained], SAMPLES)
        parts = {}
        for number, frame in frames:
            camera, things, *_ = coarse.frames[number]
            if number in samples and not coarse.empty_scene:
                model.learn_from(frame, camera, [thing.box for thing in things])
            if number in windows:
                parts[number] = frame.evened(camera.gains).through(windows[number])
            if number == stretch[-1]:
                break
        for number, window in windows.items():
            yield number, (parts.pop(number), model.behind(window, coarse.frames[number].camera), window.box)


class Stabiliser:
    """Is given frames in turn, and matches a small picture of each with a key frame. The `first` lays the scene out."""

    def __init__(self, first: Frame, window: Window) -> None:
        self._window = window
        self._take_key(first.through(window), Camera(np.eye(3), np.ones(3)))

    def _take_key(self, picture: np.ndarray, camera: Camera) -> None:
        self._key = camera
        self._key_grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        self._key_levels = _levels(picture, np.eye(3))
        spacing = math.sqrt(self._key_grey.size / CORNERS / 2)
        self._corners = cv2.goodFeaturesToTrack(self._key_grey, CORNERS, 1e-3, spacing, blockSize=5)
        self._from_key = np.eye(3)  # to the latest picture
        self._failures = 0

    def place(self, frame: Frame) -> tuple[np.ndarray, Camera]:
        """The next frame's small picture, and the camera's state in it."""
        picture = frame.through(self._window)
        ratios = (_levels(picture, self._from_key) / self._key_levels).reshape(-1, 3)
        gains = np.sort(ratios, axis=0)[len(ratios) // 2].astype(float)
        grey = cv2.convertScaleAbs(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), alpha=1 / gains.mean())
        correction = self._match(warp(grey, self._from_key, grey.shape, extend=True))
        self._failures = self._failures + 1 if correction is None else 0
        is_still = correction is not None and _farthest_move(correction, grey.shape) <= STILL
        if correction is not None and not is_still:
            self._from_key = self._from_key @ correction
        camera = Camera(self._key.to_scene @ np.linalg.inv(self._from_key), self._key.gains * gains, is_still)
        if self._failures >= MAX_FAILURES or _farthest_move(self._from_key, grey.shape) > MAX_SHIFT * max(grey.shape):
            self._take_key(picture, camera)
        return picture, camera._replace(to_scene=self._window.to_picture @ camera.to_scene @ self._window.from_picture)

    def _match(self, grey: np.ndarray) -> np.ndarray | None:
        """The matrix from the key frame's points to this picture's, or None if they cannot be matched."""
        if self._corners is None or len(self._corners) < MIN_AGREEING:
            return None
        found, _, _ = cv2.calcOpticalFlowPyrLK(
            self._key_grey, grey, self._corners, self._corners.copy(), winSize=(11, 11), maxLevel=2
        )
        if np.median(np.abs(found - self._corners).max(axis=2)) < STILL / 2:  # which spares a tripod the fitting
            return np.eye(3)
        matrix, agrees = cv2.findHomography(self._corners, found, cv2.RANSAC, AGREEMENT, maxIters=100)
        if matrix is None or agrees.sum() < max(MIN_AGREEING, len(found) / 3):
            return None
        # Before a bare wall the only corners are the person's, and they are close together.
        spans_picture = np.ptp(self._corners[agrees == 1][:, 0]) > grey.shape[1] / 2
        is_modest = _farthest_move(matrix, grey.shape) < 2 * MAX_SHIFT * max(grey.shape)
        return placing(0.5, 0.5) @ matrix @ placing(-0.5, -0.5) if spans_picture and is_modest else None


def _levels(picture: np.ndarray, from_key: np.ndarray) -> np.ndarray:
    """A few of the pixels, where the key frame has them. None is 0, so that they can be divided by."""
    shape = [math.ceil(size / EXPOSURE_STEP) for size in picture.shape[:2]]
    return warp(picture, from_key @ placing(0, 0, EXPOSURE_STEP), tuple(shape), extend=True) + np.float32(1)


def _farthest_move(matrix: np.ndarray, shape: tuple[int, ...]) -> float:
    """How far a matrix moves any edge of a picture, in pixels."""
    picture = Box.of_picture(shape)
    return max(abs(new - old) for new, old in zip(moved_box(picture, matrix), picture, strict=True))


class BackgroundModel:
    """The empty scene behind some windows, each with its camera. It is the median of samples, which come first."""

    def __init__(self, windows: Sequence[Window], cameras: Sequence[Camera], shape: tuple[int, int]) -> None:
        middle = cameras[len(cameras) // 2].to_scene
        to_middle = np.linalg.inv(middle)
        boxes = (moved_box(one.box, to_middle @ camera.to_scene) for one, camera in zip(windows, cameras, strict=True))
        picture = Box.of_picture(shape)
        covered = Box.around(boxes).grown(-1e-6).within(picture.grown(picture.size))
        self._canvas = Window(covered.rounded(), windows[0].scale)
        self._to_canvas = np.linalg.inv(middle @ self._canvas.to_picture)
        self._samples: list[np.ndarray] = []
        self._cleared: list[np.ndarray] = []

    def learn_from(self, frame: Frame, camera: Camera, in_the_way: Iterable[Box] = ()) -> None:
        """Take a frame as a sample."""
        from_picture = self._to_canvas @ camera.to_scene
        sample = frame.evened(camera.gains).view_on_black(np.linalg.inv(from_picture), self._canvas.shape)
        self._samples.append(sample)
        self._cleared.append(sample.copy())
        for box in in_the_way:
            self._cleared[-1][moved_box(box.grown(box.height / 20), from_picture).pixels] = UNKNOWN

    def behind(self, window: Window, camera: Camera) -> np.ndarray:
        """Bytes (row, column, 4): red, green, blue, and how much further than noise a frame may differ from them."""
        to_canvas = self._to_canvas @ camera.to_scene @ window.to_picture
        if window.shape == self._canvas.shape and np.abs(to_canvas - np.eye(3)).max() < 1e-6:
            return self._layers
        return warp(self._layers, to_canvas, window.shape, extend=True)

    @cached_property
    def _layers(self) -> np.ndarray:
        clear_counts = sum((sample[:, :, 0] != UNKNOWN).view(np.uint8) for sample in self._cleared)
        is_seldom_clear = np.less(clear_counts, MIN_CLEAR).view(np.uint8)
        for sample, whole in zip(self._cleared, self._samples, strict=True):
            cv2.copyTo(whole, is_seldom_clear, sample)
        colours = median(np.stack(self._cleared))
        for sample in self._cleared:  # each becomes its departure from the median, where it is known
            np.multiply(cv2.add(cv2.absdiff(sample, colours), (1, 1, 1, 0)), sample != UNKNOWN, out=sample)
        usual = reduce(cv2.max, cv2.split(median(np.stack(self._cleared))))
        grey = cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY)
        # Departures of a few levels are the sensor's, which NOISE allows for.
        tolerance = cv2.addWeighted(cv2.blur(usual, (3, 3)), UNREST, contrast(grey), SLIP, -3 * UNREST)
        tolerance[grey == UNKNOWN] = 255
        return np.dstack([colours, tolerance])


def median(stack: np.ndarray) -> np.ndarray:
    """Along the first axis, of the bytes that are not `UNKNOWN`. It is `UNKNOWN` where they all are."""
    medians = np.zeros(stack.shape[1:], np.uint8)
    half = (stack != UNKNOWN).view(np.uint8).sum(axis=0, dtype=np.uint8) // 2
    for bit in (128, 64, 32, 16, 8, 4, 2, 1):  # each is settled by counting, which is far quicker than sorting
        trial = medians | bit
        reaching = sum((sample >= trial).view(np.uint8) for sample in stack)
        medians |= np.greater(reaching, half).view(np.uint8) * bit
    return medians


@kernel
def compare(picture: Array, behind: Array) -> tuple[Array, Array]:
    """Each pixel's kind, and its greatest difference from the scene in red, green or blue, or 0 if it is the same."""
    rows, columns, _ = picture.shape
    kinds, amounts = np.empty(rows * columns, np.uint8), np.empty(rows * columns, np.uint8)
    seen, scene = picture.ravel(), behind.ravel()
    for pixel in range(len(kinds)):  # it has no branch, and single precision, so that the CPU vectorises it
        red, green, blue = float32(seen[3 * pixel]), float32(seen[3 * pixel + 1]), float32(seen[3 * pixel + 2])
        old_red, old_green, old_blue = scene[4 * pixel], scene[4 * pixel + 1], scene[4 * pixel + 2]
        amount = max(abs(red - old_red), abs(green - old_green), abs(blue - old_blue))
        differs = amount > float32(NOISE) + scene[4 * pixel + 3]
        power = red * red + green * green + blue * blue
        product = red * old_red + green * old_green + blue * old_blue
        dimming = product / (float32(old_red) ** 2 + float32(old_green) ** 2 + float32(old_blue) ** 2 + float32(1))
        off_hue = power - dimming * product  # the squared distance from any multiple of the scene's colour
        is_other = (dimming >= 1) | (off_hue > (float32(HUE_NOISE) + float32(HUE_SHARE) * np.sqrt(power)) ** 2)
        kinds[pixel] = differs * (OTHER if is_other else SHADED if dimming >= float32(MIN_SHADE) else DARKENED)
        amounts[pixel] = differs * np.int32(amount)
    return kinds.reshape(rows, columns), amounts.reshape(rows, columns)
