"""The empty scene: the median of some frames, once the camera's movement and changes of exposure are undone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from gpu_topsig.backend.kernels import kernel
from gpu_topsig.backend.primitives import Array
from gpu_topsig.readers.video.frames import warp

SAMPLES = 21  # frames from which a scene is learnt
UNKNOWN = 0  # in a sample, a pixel that is out of view or behind the person
UNREST = 4  # a pixel may differ from the scene by this many times what it usually does, as leaves in the wind do
SLIP = 0.1  # and by this share of the contrast around it, since no camera is steadied exactly
SAME_EXPOSURE = np.array([[1.0, 0.0]] * 3)  # an exposure is a gain and an offset for each of red, green and blue
EXPOSURE_STEP = 5  # exposure is judged from one row and column in so many
CLIPPED = 250


@dataclass(frozen=True)
class Scene:
    """Bytes (row, column, 4): red, green, blue, and how much further than noise a frame may differ from them."""

    layers: np.ndarray

    @classmethod
    def learn(cls, samples: Sequence[np.ndarray]) -> Scene:
        """From RGB pictures of one place with one exposure, as `as_sample` gives them."""
        stack = np.stack(samples)
        colours = median(stack)
        departures = np.stack([cv2.add(cv2.absdiff(sample, colours), (1, 1, 1, 0)) for sample in samples])
        unrest = median(np.where(stack == UNKNOWN, stack, departures))
        usual = reduce(cv2.max, cv2.split(unrest))
        grey = cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY)
        contrast = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        tolerance = cv2.addWeighted(cv2.blur(usual, (3, 3)), UNREST, contrast, SLIP, -3 * UNREST)
        tolerance[grey == UNKNOWN] = 255
        return cls(np.dstack([colours, tolerance]))

    def view(self, to_scene: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The layers behind a picture of this shape, whose points the matrix takes to the scene's."""
        if shape[:2] == self.layers.shape[:2] and np.allclose(to_scene, np.eye(3), atol=1e-6):
            return self.layers
        return warp(self.layers, to_scene, shape, extend=True)


def as_sample(picture: np.ndarray, exposure: np.ndarray, in_view: np.ndarray | None = None) -> np.ndarray:
    """A picture with its exposure undone. It is `UNKNOWN` where it is not `in_view`, and nowhere else."""
    gains, offsets = exposure.T
    table = ((np.arange(256)[:, None] - offsets) / gains).round().clip(UNKNOWN + 1, 255).astype(np.uint8)
    sample = cv2.LUT(picture, table[None])
    return sample if in_view is None else cv2.bitwise_and(sample, sample, mask=in_view)


def in_view(shape: tuple[int, ...], to_picture: np.ndarray, new_shape: tuple[int, ...]) -> np.ndarray:
    """Bytes, which are 0 where a matrix takes a new picture's points outside a picture of this shape."""
    return warp(np.ones(shape[:2], np.uint8), to_picture, new_shape)


def median(stack: np.ndarray) -> np.ndarray:
    """Along the first axis, of the bytes that are not `UNKNOWN`. It is `UNKNOWN` where they all are."""
    return _median(stack.reshape(len(stack), stack.shape[1], -1)).reshape(stack.shape[1:])


@kernel
def _median(stack: Array) -> Array:
    """Each bit is settled in turn, from the highest, by counting. Unlike sorting, that suits vector units."""
    _, rows, columns = stack.shape
    medians = np.zeros((rows, columns), np.uint8)
    known = np.empty(columns, np.uint8)
    reaching = np.empty(columns, np.uint8)
    trial = np.empty(columns, np.uint8)
    for row in range(rows):
        found = medians[row]
        trial[:] = UNKNOWN + 1
        _count_reaching(stack, row, trial, known)
        for bit in range(7, -1, -1):
            for column in range(columns):
                trial[column] = found[column] | (1 << bit)
            _count_reaching(stack, row, trial, reaching)
            for column in range(columns):
                found[column] = trial[column] if reaching[column] > known[column] >> 1 else found[column]
    return medians


@kernel
def _count_reaching(stack: Array, row: int, levels: Array, counts: Array) -> None:
    counts[:] = 0
    for sample in range(len(stack)):
        values = stack[sample, row]
        for column in range(len(levels)):
            counts[column] += np.uint8(values[column] >= levels[column])


@kernel
def exposure_of(picture: Array, scene: Array) -> Array:
    """The gain and the offset that take each of the scene's colours to the picture's, whatever stands in the way."""
    exposure = np.zeros((3, 2))
    for channel in range(3):
        before = scene[::EXPOSURE_STEP, ::EXPOSURE_STEP, channel].flatten()
        after = picture[::EXPOSURE_STEP, ::EXPOSURE_STEP, channel].flatten()
        gain = _median_ratio(before, after)
        offset = 0.0
        for tolerance in (24.0, 8.0):
            gain, offset = _refit(before, after, gain, offset, tolerance)
        exposure[channel, 0] = max(gain, 0.05)
        exposure[channel, 1] = offset
    return exposure


@kernel
def _median_ratio(before: Array, after: Array) -> float:
    steps = 64  # to a ratio of 1
    counts = np.zeros(8 * steps, np.int32)
    for index in range(len(before)):
        if 8 < before[index] < CLIPPED and UNKNOWN < after[index] < CLIPPED:
            counts[min(int(steps * after[index] / before[index] + 0.5), len(counts) - 1)] += 1
    totals = np.cumsum(counts)
    return np.searchsorted(totals, totals[-1] / 2) / steps if totals[-1] > len(before) / 20 else 1.0


@kernel
def _refit(before: Array, after: Array, gain: float, offset: float, tolerance: float) -> tuple[float, float]:
    """Least squares over the pixels that nearly fit. A scene of one colour keeps its gain."""
    count = sum_before = sum_error = sum_square = sum_product = 0.0
    for index in range(len(before)):
        value = float(before[index])
        error = after[index] - gain * value - offset
        if abs(error) < tolerance and UNKNOWN < value < CLIPPED and after[index] < CLIPPED:
            count += 1
            sum_before += value
            sum_error += error
            sum_square += value * value
            sum_product += value * error
    if count == 0:
        return gain, offset
    variation = sum_square - sum_before**2 / count + 25 * count
    slope = (sum_product - sum_before * sum_error / count) / variation
    return gain + slope, offset + (sum_error - slope * sum_before) / count
