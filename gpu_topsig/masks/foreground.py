"""Which pixels of a sequence's frames are foreground."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice
from typing import Literal, TypeAlias, TypeVar

import cv2
import numpy as np

from gpu_topsig.errors import InputError

Result = TypeVar("Result")
Kind: TypeAlias = Literal["mask", "parts", "photograph"]

STACK_PIXELS = 1 << 19  # frames are handled together, so far as they stay in the processor's cache
MAX_FLASHES = 3
FRAMES_PER_FLASH = 8  # at the least
MAX_COORDINATES = 4  # x, y, z and a confidence
MIN_JOINTS = 5
MAX_PART_NUMBER = 32  # two values up to this are parts' numbers. Two greater ones are a figure and its shadow
WHOLE_ROWS = 0.75  # the least share of the rows that a figure has, of those that it and its shadows have
ZERO_WEIGHT = 4  # of a 0 on a frame's edge, against any other value, in the vote for the background
MAX_MIDDLE_TONES = 0.35  # of a mask's pixels
DARK_BELOW, WHITE_ABOVE = 64, 191  # in a video of masks
JUDGED_FRAMES = 400  # of a video, to see whether it is of masks

PHOTOGRAPHS = (
    "The frames are photographs, and not masks: most of their pixels are neither dark nor light. "
    "Give the video that they come from, or masks."
)


def map_foreground(
    function: Callable[[np.ndarray], Result], frames: Iterable[np.ndarray], invert: bool = False
) -> list[Result]:
    """Apply a function to each frame's foreground, as `map_stacked_foreground` finds it."""
    return list(chain.from_iterable(map_stacked_foreground(lambda masks: list(map(function, masks)), frames, invert)))


def map_stacked_foreground(
    function: Callable[[np.ndarray], Result], frames: Iterable[np.ndarray], invert: bool = False
) -> list[Result]:
    """Apply a function to the foreground (frame, row, column) of a few frames at a time, in order.

    Foreground is what is above half of the sequence's brightest value or, if the frames number the parts of the body,
    all but the background. Only a few frames are held. They are gone through a second time if the rule changes
    after it was first used.
    """
    if isinstance(frames, Iterator):  # which cannot be gone through twice
        frames = list(frames)
    results = []
    levels = _Levels()
    thresholds = set()
    for stack in _stacks(frames):
        levels.add(stack)
        results.append(function(_above(_half(levels.brightest), invert, stack)))
        if levels.brightest:  # frames that are all black look the same under any threshold
            thresholds.add(_half(levels.brightest))
    kind = levels.usual_kind()
    if kind == "photograph":
        raise InputError(PHOTOGRAPHS)
    if kind == "parts":
        return [function(_all_but_background(stack)) for stack in _stacks(frames)]
    threshold = _half(_usual_peak(levels.peaks))
    if thresholds - {threshold}:
        return [function(_above(threshold, invert, stack)) for stack in _stacks(frames)]
    return results


def are_masks(pictures: Iterable[np.ndarray]) -> bool:
    """Whether a video's RGB pictures are already white figures on black, give or take their edges."""
    has_figure = False
    for count, picture in enumerate(pictures, 1):
        channels = picture[::2, ::2].transpose(2, 0, 1).copy()  # not averaged, which would make edges grey
        dark, white = (channels.max(axis=0) < DARK_BELOW).sum(), (channels.min(axis=0) > WHITE_ABOVE).sum()
        if 2 * dark < channels[0].size or channels[0].size - dark - white > white / 4 + 4:
            return False
        has_figure |= white > 0
        if has_figure and count >= JUDGED_FRAMES:
            break
    return has_figure


def possible_flashes(frames: int) -> int:
    """How many of so many frames may owe their brightness, or their great area, to a flash of light."""
    return min(frames // FRAMES_PER_FLASH, MAX_FLASHES)


def _stacks(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Successive frames of one shape and type, a few at a time. An array is not copied."""
    if isinstance(frames, np.ndarray) and frames.ndim == 3 and frames.size:
        count = _frames_in_stack(frames.shape[1:])
        yield from (np.asarray(frames[first : first + count]) for first in range(0, len(frames), count))
        return
    for (shape, _), alike in groupby(map(np.asarray, frames), key=lambda frame: (frame.shape, frame.dtype)):
        while few := list(islice(alike, _frames_in_stack(shape))):
            yield np.array(few) if len(few) > 1 else few[0][np.newaxis]


def _frames_in_stack(shape: tuple[int, ...]) -> int:
    return STACK_PIXELS // (math.prod(shape) + 1) + 1


class _Levels:
    """What is known of a sequence's brightness, from the frames seen so far."""

    def __init__(self) -> None:
        self.brightest: float = 0
        self.peaks: list[float] = []  # of the frames that are not all black
        self._samples: list[np.ndarray] = []  # the first of those, the second, the fourth, the eighth and so on
        self._frames = 0

    def add(self, stack: np.ndarray) -> None:
        """Take note of the next frames."""
        peaks = _peaks(stack, first_number=self._frames)
        lit = np.flatnonzero(peaks > 0)
        while (next_sample := 2 ** len(self._samples) - 1 - len(self.peaks)) < len(lit):
            self._samples.append(stack[lit[next_sample]])
        self.peaks += peaks[lit].tolist()
        self.brightest = max(self.brightest, peaks.max().item())
        self._frames += len(stack)

    def usual_kind(self) -> Kind:
        """The kind that most of the samples have, if there is one."""
        votes = Counter[Kind]()
        for power, frame in enumerate(self._samples):
            kind = _kind_of(frame, self.peaks[2**power - 1])
            votes[kind] += 1
            if 2 * votes[kind] > len(self._samples):
                return kind
        return "mask"


def _half(peak: float) -> float:
    return peak / 2 if isinstance(peak, float) else peak // 2  # whole numbers compare faster


def _usual_peak(peaks: list[float]) -> float:
    """The brightest value, unless a few odd frames are so bright that it would leave all the others blank."""
    if not peaks:
        return 0
    ordered = sorted(peaks)
    without_flashes = ordered[-1 - possible_flashes(len(peaks))]
    return without_flashes if 2 * without_flashes <= ordered[-1] else ordered[-1]


def _above(threshold: float, invert: bool, stack: np.ndarray) -> np.ndarray:
    values = stack.view(np.uint8) if stack.dtype == bool else stack
    compare = np.less_equal if invert else np.greater
    return compare(values, threshold, order="C")


def _all_but_background(stack: np.ndarray) -> np.ndarray:
    backgrounds = np.array([_background(frame) for frame in stack])
    return np.not_equal(stack, backgrounds[:, np.newaxis, np.newaxis], order="C")


def _peaks(stack: np.ndarray, first_number: int) -> np.ndarray:
    """Each frame's greatest value. What is not a picture of finite numbers is refused."""
    shape = stack.shape[1:]
    if len(shape) != 2 or stack.size == 0 or stack.dtype.kind not in "biuf":
        raise InputError(f"Frame {first_number} is {stack.dtype} of shape {shape}; a frame is numbers (row, column).")
    if min(shape) <= MAX_COORDINATES:
        for frame in stack:
            _refuse_joints(frame)
    peaks = stack.max(axis=(1, 2))
    are_finite = np.isfinite(peaks)
    if not are_finite.all():
        raise InputError(f"Frame {first_number + are_finite.argmin()} holds {peaks[are_finite.argmin()]}.")
    return peaks


def _refuse_joints(frame: np.ndarray) -> None:
    has_their_shape = min(frame.shape) > 1 and max(frame.shape) >= MIN_JOINTS
    if has_their_shape and len(np.unique(frame)) > MIN_JOINTS:
        raise InputError(
            f"A frame of shape {frame.shape} seems to hold the positions of joints, and not a picture. "
            "Use --method attractor."
        )


def _kind_of(frame: np.ndarray, peak: float) -> Kind:
    if frame.dtype == bool or np.count_nonzero(frame) == np.count_nonzero(frame == peak):
        return "mask"
    if _numbers_parts(frame):
        return "parts"
    darkest = frame.min().item()
    quarter = (peak - darkest) / 4
    middle_tones = (frame > darkest + quarter) & (frame < peak - quarter)
    return "photograph" if np.count_nonzero(middle_tones) / frame.size > MAX_MIDDLE_TONES else "mask"


def _numbers_parts(frame: np.ndarray) -> bool:
    """Parts are patches of one value each. A soft edge or noise has values that change from each pixel to the next."""
    background = _background(frame)
    inner = frame[:-1, :-1].copy()  # its rows then lie end to end, which is faster
    figure = inner != background
    is_flat = (inner == frame[1:, :-1]) & (inner == frame[:-1, 1:]) & figure
    flat_values = inner[is_flat]
    if np.count_nonzero(flat_values != flat_values[:1]) == 0:
        return False
    values, flat_counts = np.unique(flat_values, return_counts=True)
    # A soft-edged figure is flat inside, so its commonest value does not count.
    others = figure & (inner != values[flat_counts.argmax()])
    are_patches = 5 * np.count_nonzero(is_flat & others) > 2 * np.count_nonzero(others)
    if values.max() <= MAX_PART_NUMBER:
        return bool(are_patches)
    return bool(are_patches and len(values) > 2 and not _is_whole_figure(frame == values.max(), frame != background))


def _is_whole_figure(brightest: np.ndarray, foreground: np.ndarray) -> bool:
    """No one part reaches from the head to the feet. Beside a figure that does, darker values are shadows."""
    _, pieces = cv2.connectedComponents(np.ascontiguousarray(foreground).view(np.uint8))
    joined = np.isin(pieces, np.unique(pieces[brightest]))
    return bool(brightest.any(axis=1).sum() >= WHOLE_ROWS * joined.any(axis=1).sum())


def _background(frame: np.ndarray) -> np.ndarray:
    """The commonest value on a frame's edge, or 0 if that is much of it, since a cropped figure reaches the edge."""
    edge = np.concatenate([frame[0], frame[-1], frame[:, 0], frame[:, -1]])
    if 2 * np.count_nonzero(edge) < len(edge):  # as is usual, and quick to see
        return np.zeros((), frame.dtype)
    values, counts = np.unique(edge, return_counts=True)
    return values[(counts * np.where(values == 0, ZERO_WEIGHT, 1)).argmax()]
