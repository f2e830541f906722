"""A first look at a whole video, at a small size: where the camera pointed, and what moved where."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.geometry.boxes import Box, separate_things
from gpu_topsig.geometry.tracking import MAX_THINGS, Thing, Tracker
from gpu_topsig.readers.video.clothes import darkest_shade_in
from gpu_topsig.readers.video.differences import SAME, compare
from gpu_topsig.readers.video.frames import Frame, Window, moved_box, placing, warp
from gpu_topsig.readers.video.scene import SAME_EXPOSURE, SAMPLES, Scene, as_sample, exposure_of, in_view, median
from gpu_topsig.readers.video.steadying import Steadier

SMALL_PIXELS = 40_000
CLOSER = 3  # times, for a second survey of a video in which all that moves is small
LEAST_ROWS = 16  # of a small picture, that a thing must span to be followed well
STRETCH = 400  # frames that share one scene, and so are held together: about a quarter of a minute
CHECKED_FRAMES = 7  # in each stretch, for shadows and for clothes that look like them
MOST_CHANGED = 0.4  # of a frame's pixels; more means that the scene does not explain the frame
LEAST_THING = 0.04  # of the picture's shorter side, unless it is surveyed closer

_CLOSING = np.ones((5, 3), np.uint8)

Item = TypeVar("Item")


class Shot(NamedTuple):
    """What is known of one frame. Places are in the pixels of the whole picture."""

    to_scene: np.ndarray
    exposure: np.ndarray
    things: list[Thing]  # what differs from the scene
    is_explained: bool  # whether most of it is the scene
    darkest_shade: float  # of the scene's brightness. What is darker is a thing


@dataclass
class Survey:
    """What is known of a video."""

    shape: tuple[int, int]
    background: Frame | None  # the empty scene, if the user gave it
    shots: list[Shot] = field(default_factory=list)
    stretches: list[range] = field(default_factory=list)
    tracker: Tracker = field(default_factory=Tracker)
    unmatched: int = 0  # how many frames could not be matched with those before them

    @property
    def is_explained(self) -> bool:
        """Whether the scene explains most frames."""
        return 2 * sum(shot.is_explained for shot in self.shots) > len(self.shots)

    @property
    def is_steadied(self) -> bool:
        """Whether it is known how the camera moved."""
        return self.is_explained and 3 * self.unmatched < len(self.shots)

    @property
    def is_too_coarse(self) -> bool:
        """Whether nothing large moves, so that someone small may have been missed."""
        scale = small_window(self.shape).scale
        sizes = [thing.box.size for shot in self.shots for thing in shot.things[:1]]
        return scale > 1 and self.is_steadied and (not sizes or bool(np.median(sizes) < LEAST_ROWS * scale))

    @property
    def camera_travel(self) -> float:
        """The farthest that an edge of the picture has moved in the scene, as a share of the picture's size."""
        picture = Box.of_picture(self.shape)
        edges = np.array([moved_box(picture, shot.to_scene) for shot in self.shots])
        return float(np.ptp(edges, axis=0).max() / picture.size)

    def between(self, frame: int, other: int) -> np.ndarray:
        """The matrix from one frame's points to another's."""
        return np.linalg.solve(self.shots[other].to_scene, self.shots[frame].to_scene)


class _Small(NamedTuple):
    picture: np.ndarray
    to_scene: np.ndarray


def small_window(shape: tuple[int, int], zoom: int = 1) -> Window:
    """The whole of a picture, at the size that it is surveyed at."""
    return Window(Box.of_picture(shape), max(1, math.sqrt(math.prod(shape) / SMALL_PIXELS) / zoom))


def survey(video: Iterable[Frame], shape: tuple[int, int], background: Frame | None, zoom: int = 1) -> Survey:
    """Go through a video whose pictures have this shape. The scene is the `background`, or else is learnt."""
    window = small_window(shape, zoom)
    steadier = Steadier()
    found = Survey(shape, background)
    empty = [_shrink(background, window, steadier)] if background else []
    smalls = (_shrink(frame, window, steadier) for frame in video)
    for stretch in _in_stretches(smalls, STRETCH // zoom):
        scene, to_canvas = _learn_scene(empty or spread_out(stretch, SAMPLES))
        checked = spread_out(stretch, CHECKED_FRAMES)
        darkest_shade = darkest_shade_in(
            (small.picture, scene.view(to_canvas @ small.to_scene, window.shape)) for small in checked
        )
        first = len(found.shots)
        for frame, small in enumerate(stretch, first):
            shot = _examine(small, scene.view(to_canvas @ small.to_scene, window.shape), window, darkest_shade)
            found.shots.append(shot)
            found.tracker.add(frame, shot.things)
        found.stretches.append(range(first, len(found.shots)))
    found.unmatched = steadier.unmatched
    return found


def empty_scene(frames: Iterable[Frame], shape: tuple[int, int]) -> Frame:
    """One picture without noise, from the first frames of a background for a video of this shape."""
    pictures = [as_sample(frame.rgb(), SAME_EXPOSURE) for frame in islice(frames, 0, 2 * SAMPLES, 4)]
    if not pictures:
        raise EmptySequenceError("The background has no frames.")
    rows, columns, _ = pictures[0].shape
    if (rows, columns) != shape:
        raise InputError(f"The video is {shape[1]} x {shape[0]} pixels, but its background is {columns} x {rows}.")
    return Frame.of_rgb(median(np.stack(pictures)))


def spread_out(items: Sequence[Item], count: int) -> list[Item]:
    """At most so many of the items, evenly from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[round(place)] for place in places]


def _shrink(frame: Frame, window: Window, steadier: Steadier) -> _Small:
    picture = frame.through(window)
    return _Small(picture, steadier.place(picture))


def _in_stretches(frames: Iterable[_Small], length: int) -> Iterator[list[_Small]]:
    """The last stretch takes what is left over, so that none is too short to learn from."""
    held: list[_Small] = []
    for frame in frames:
        held.append(frame)
        if 2 * len(held) >= 3 * length:
            yield held[:length]
            del held[:length]
    if held:
        yield held


def _learn_scene(samples: Sequence[_Small]) -> tuple[Scene, np.ndarray]:
    """The scene on a canvas that holds all the samples, and the matrix from the scene's points to the canvas's."""
    shape = samples[0].picture.shape
    picture = Box.of_picture(shape)
    to_middle = np.linalg.inv(samples[len(samples) // 2].to_scene)
    covered = Box.around(moved_box(picture, to_middle @ sample.to_scene) for sample in samples)
    canvas = Window(covered.grown(-1e-6).within(picture.grown(picture.size)).rounded(), 1)
    to_canvas = placing(-canvas.box.left, -canvas.box.top) @ to_middle
    laid_out = []
    for sample in samples:
        to_picture = np.linalg.inv(to_canvas @ sample.to_scene)
        colours = warp(sample.picture, to_picture, canvas.shape, extend=True)
        laid_out.append((colours, in_view(shape, to_picture, canvas.shape)))
    rough = median(np.stack([as_sample(colours, SAME_EXPOSURE, known) for colours, known in laid_out]))
    evened = []
    for colours, known in laid_out:
        exposure = exposure_of(as_sample(colours, SAME_EXPOSURE, known), rough)
        evened.append(as_sample(colours, exposure, known))
    return Scene.learn(evened), to_canvas


def _examine(small: _Small, behind: np.ndarray, window: Window, darkest_shade: float) -> Shot:
    exposure = exposure_of(small.picture, behind)
    differences = compare(small.picture, behind, exposure, darkest_shade)
    changed = np.count_nonzero(differences.kinds != SAME) + np.count_nonzero(behind[::4, ::4, 3] == 255) * 16
    is_explained = changed < MOST_CHANGED * differences.kinds.size
    things = _things_in(differences.solid, small.picture, exposure, window) if is_explained else []
    to_picture = window.to_picture
    to_scene = to_picture @ small.to_scene @ np.linalg.inv(to_picture)
    return Shot(to_scene, exposure, things, bool(is_explained), darkest_shade)


def _things_in(solid: np.ndarray, picture: np.ndarray, exposure: np.ndarray, window: Window) -> list[Thing]:
    mask = cv2.morphologyEx(cv2.medianBlur(solid, 3), cv2.MORPH_CLOSE, _CLOSING)
    rows, columns = window.shape
    across = window.box.width / columns
    down = window.box.height / rows
    least_size = LEAST_THING * min(rows, columns, math.sqrt(SMALL_PIXELS))
    things = []
    for box in separate_things(mask)[:MAX_THINGS]:
        if box.size >= least_size:
            colour = cv2.mean(picture[box.pixels], mask[box.pixels])
            evened = tuple(
                (level - offset) / gain for level, (gain, offset) in zip(colour, exposure.tolist(), strict=False)
            )
            things.append(Thing(Box(box.left * across, box.top * down, box.right * across, box.bottom * down), evened))
    return things
