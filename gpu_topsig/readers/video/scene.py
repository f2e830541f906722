"""The empty scene, which is the median of some frames, and how each pixel of a picture differs from it."""

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce

import cv2
import numpy as np

from gpu_topsig.backend.kernels import kernel
from gpu_topsig.backend.primitives import Array
from gpu_topsig.masks.boxes import Box
from gpu_topsig.readers.video.frames import IDENTITY, Frame, Window, moved_box, warp
from gpu_topsig.readers.video.steadying import Camera

SAMPLES = 21  # frames from which a scene is learnt
UNKNOWN = 0  # in a sample, a pixel that is out of view or behind someone
LEAST_CLEAR = 3  # samples in which nothing is in a pixel's way. With fewer, all the samples count
NOISE = 12  # levels of a colour by which any pixel may differ: compression smears whatever moves
UNREST = 4  # a pixel may also differ by this many times what it usually does, as leaves in the wind do,
SLIP = 0.1  # and by this share of the contrast around it, since no camera is steadied exactly
DARKEST_SHADE = 0.55  # of the scene's brightness
HUE_NOISE = 5.0  # a darkened pixel keeps the scene's hue to within so many levels,
HUE_SHARE = 0.06  # and this share of its own brightness

SAME, SHADED, DARKENED, OTHER = range(4)  # the kinds of pixel. What is darkened is dark clothes or a hard shadow
SQUARE = np.ones((3, 3), np.uint8)


class Scene:
    """What lies behind some windows, each with its camera. It is given all its samples before it is looked at."""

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
        if window.shape == self._canvas.shape and np.abs(to_canvas - IDENTITY).max() < 1e-6:
            return self._layers
        return warp(self._layers, to_canvas, window.shape, extend=True)

    @cached_property
    def _layers(self) -> np.ndarray:
        clear_counts = sum((sample[:, :, 0] != UNKNOWN).view(np.uint8) for sample in self._cleared)
        is_seldom_clear = np.less(clear_counts, LEAST_CLEAR).view(np.uint8)
        samples = self._cleared
        for sample, whole in zip(samples, self._samples, strict=True):
            cv2.copyTo(whole, is_seldom_clear, sample)
        colours = median(np.stack(samples))
        for sample in samples:  # each becomes its departure from the median, where it is known
            np.multiply(cv2.add(cv2.absdiff(sample, colours), (1, 1, 1, 0)), sample != UNKNOWN, out=sample)
        usual = reduce(cv2.max, cv2.split(median(np.stack(samples))))
        grey = cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY)
        tolerance = cv2.addWeighted(cv2.blur(usual, (3, 3)), UNREST, contrast(grey), SLIP, -3 * UNREST)
        tolerance[grey == UNKNOWN] = 255
        return np.dstack([colours, tolerance])


def contrast(picture: np.ndarray) -> np.ndarray:
    """The range of the levels around each pixel."""
    return cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, SQUARE)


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
    kinds = np.zeros(rows * columns, np.uint8)
    amounts = np.zeros(rows * columns, np.uint8)
    seen = picture.reshape(-1, 3)
    scene = behind.reshape(-1, 4)
    for pixel in range(len(kinds)):
        red, green, blue = np.int32(seen[pixel, 0]), np.int32(seen[pixel, 1]), np.int32(seen[pixel, 2])
        old_red, old_green, old_blue = np.int32(scene[pixel, 0]), np.int32(scene[pixel, 1]), np.int32(scene[pixel, 2])
        amount = max(abs(red - old_red), abs(green - old_green), abs(blue - old_blue))
        if amount <= NOISE + scene[pixel, 3]:
            continue
        amounts[pixel] = amount
        power = red * red + green * green + blue * blue
        product = red * old_red + green * old_green + blue * old_blue
        dimming = product / (old_red * old_red + old_green * old_green + old_blue * old_blue + 1)
        off_hue = power - dimming * product  # the squared distance from any multiple of the scene's colour
        if dimming >= 1 or off_hue > (HUE_NOISE + HUE_SHARE * np.sqrt(power)) ** 2:
            kinds[pixel] = OTHER
        else:
            kinds[pixel] = SHADED if dimming >= DARKEST_SHADE else DARKENED
    return kinds.reshape(rows, columns), amounts.reshape(rows, columns)
