"""A close view of the empty scene, only where the person goes."""

from collections.abc import Mapping

import cv2
import numpy as np

from gpu_topsig.geometry.boxes import Box
from gpu_topsig.readers.video.frames import Frame, Window, moved_box
from gpu_topsig.readers.video.scene import SAME_EXPOSURE, SAMPLES, UNKNOWN, Scene, as_sample, in_view, median
from gpu_topsig.readers.video.survey import Survey, spread_out

MARGIN = 0.05  # around a thing that is in the way, in heights
LEAST_CLEAR = 3  # samples
END_WEIGHT = 5


class Backdrop:
    """Learns the part of the scene that lies behind a stretch's windows, from where the person is not."""

    def __init__(self, survey: Survey, stretch: range, windows: Mapping[int, Window]) -> None:
        self._survey = survey
        self._windows = windows
        self._middle = list(windows)[len(windows) // 2]
        covered = Box.around(moved_box(windows[n].box, survey.between(n, self._middle)) for n in windows)
        picture = Box.of_picture(survey.shape)
        box = covered.grown(-1e-6).within(picture.grown(picture.size)).rounded()
        self._canvas = Window(box, windows[self._middle].scale)
        self._to_canvas = np.linalg.inv(survey.shots[self._middle].to_scene @ self._canvas.to_picture)
        explained = [number for number in stretch if survey.shots[number].is_explained]
        self._wanted = [] if survey.background else spread_out(explained, SAMPLES)
        self._samples: list[np.ndarray] = []
        self._unmasked: list[np.ndarray] = []

    def learn_from(self, number: int, frame: Frame) -> None:
        """Take a sample, if this frame is one of those that are wanted."""
        if number not in self._wanted:
            return
        shot = self._survey.shots[number]
        from_picture = self._to_canvas @ shot.to_scene
        sample = self._sample(frame, np.linalg.inv(from_picture), shot.exposure)
        self._unmasked.append(sample.copy())
        for thing in shot.things:
            sample[moved_box(thing.box.grown(MARGIN * thing.box.height), from_picture).pixels] = UNKNOWN
        self._samples.append(sample)

    def scene(self) -> Scene:
        """What was learnt. Where something was always in the way, all the samples count."""
        if self._survey.background:
            return Scene.learn([self._sample(self._survey.background, np.linalg.inv(self._to_canvas), SAME_EXPOSURE)])
        clear_counts = sum((sample[:, :, 0] != UNKNOWN).view(np.uint8) for sample in self._samples)
        is_seldom_clear = np.less(clear_counts, LEAST_CLEAR).view(np.uint8)
        if not is_seldom_clear.any():
            return Scene.learn(self._samples)
        # In a short walk a foot may stand on one spot for most of the time, but seldom at both the start and the end.
        ends = [self._unmasked[0], self._unmasked[-1]] * (END_WEIGHT * len(self._samples) // SAMPLES)
        guess = median(np.stack(self._unmasked + ends))
        return Scene.learn([cv2.copyTo(guess, is_seldom_clear, sample) for sample in self._samples])

    def behind(self, scene: Scene, number: int) -> np.ndarray:
        """The scene's layers behind a frame's window."""
        window = self._windows[number]
        return scene.view(self._to_canvas @ self._survey.shots[number].to_scene @ window.to_picture, window.shape)

    def _sample(self, frame: Frame, to_picture: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        known = in_view(frame.shape, to_picture, self._canvas.shape)
        return as_sample(frame.view(to_picture, self._canvas.shape), exposure, known)
