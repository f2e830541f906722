"""Video from a fixed camera: its frames, and the moving figure in each."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import cv2
import numpy as np

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.geometry.figure import crop_figure
from gpu_topsig.readers.files import Files
from gpu_topsig.readers.limits import MAX_SIDE, check_frames

VIDEO_SUFFIXES = (".avi", ".mp4", ".m4v", ".mov")
# FFmpeg goes by contents, and would follow a playlist to other files and hosts.
_CONTAINERS = {"format_whitelist": "avi,mov", "max_pixels": str(MAX_SIDE**2)}

HISTORY = 500  # frames that the background is learnt from: 20 seconds at the usual rate
BACKGROUND_SHARE = 0.4  # a pixel's background is the colours that it shows for this much of the time
LEAST_VARIANCE = 36.0  # compression makes a still scene seem free of noise, and then smears whatever moves
DARKEST_SHADOW = 0.5


class Video:
    """A video's frames as BGR bytes (row, column, 3), decoded one at a time whenever they are gone through."""

    def __init__(self, files: Files, name: str) -> None:
        self.files, self.name = files, name

    def __iter__(self) -> Iterator[np.ndarray]:
        import av

        try:
            with (
                self.files.open(self.name) as file,
                av.open(file, "r", options=_CONTAINERS, metadata_errors="replace") as container,
            ):
                if not container.streams.video:
                    raise InputError(f"{self.name} holds no video.")
                yield from self._decode(container, container.streams.video[0])
        except (av.FFmpegError, OSError) as error:
            raise InputError(f"{self.name} is not a whole video: {error.strerror}.") from error

    def _decode(self, container: Any, stream: Any) -> Iterator[np.ndarray]:
        if stream.codec_context is None:
            raise InputError(f"{self.name} uses a codec that FFmpeg cannot decode.")
        rows, columns = stream.height, stream.width
        check_frames(self.name, stream.frames, rows, columns)
        stream.codec_context.thread_count = 1  # a sweep already fills the cores
        count = reached = 0
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise InputError(f"{self.name} is not a whole video: it is damaged after {count:,} frames.")
            reached = max(reached, (packet.pts or packet.dts or 0) + 2 * (packet.duration or 1))
            for frame in packet.decode():
                count += 1
                check_frames(self.name, count, frame.height, frame.width)
                picture = frame.to_ndarray(width=columns, height=rows, format="bgr24")
                yield np.ascontiguousarray(np.rot90(picture, round(frame.rotation / 90)))  # as a phone asks
        # A whole file may show fewer frames than it lists, but not end early. AVI counts its time in frames.
        end = stream.frames if container.format.name == "avi" else stream.duration or 0
        if count < stream.frames and reached < end:
            raise InputError(f"{self.name} is not a whole video: it ends after {count:,} of {stream.frames:,} frames.")


class MovingFigure:
    """Boolean masks of what moves in a video, found one at a time whenever they are gone through.

    A mixture of Gaussians (Zivkovic's, which is OpenCV's MOG2) learns the background before any frame is judged,
    so the person may be in view from the start. It learns from `background`, a video of the empty scene, or else
    from the video itself. Someone who stays on the spot needs the former.
    """

    def __init__(self, video: Iterable[np.ndarray], background: Iterable[np.ndarray] | None = None) -> None:
        self.video, self.background = video, background
        self.learns_from_itself = background is None and not _shows_masks(video)

    def __iter__(self) -> Iterator[np.ndarray]:
        if self.background is None and not self.learns_from_itself:
            yield from (frame[:, :, 1] > 127 for frame in self.video)
            return
        model, shape = _learn(self.video if self.background is None else self.background)
        for index, frame in enumerate(self.video):
            if frame.shape != shape:
                sizes = [f"{columns} x {rows}" for rows, columns, _ in (frame.shape, shape)]
                raise InputError(f"The video is {sizes[0]} pixels, but its background is {sizes[1]}.")
            adapting = self.background is None and index >= HISTORY  # to the light, in a long video
            yield _tidy(model.apply(frame, learningRate=1 / HISTORY if adapting else 0))


class TravellingFigure(MovingFigure):
    """The figure alone. It is refused if it stays on the spot and there is no background: its body would be lost."""

    def __iter__(self) -> Iterator[np.ndarray]:
        boxes = []
        for mask in super().__iter__():
            measures, bits = crop_figure(mask.view(np.uint8))
            boxes.append(measures[:5])
            yield _redraw(mask.shape, measures, bits)
        top, left, height, width, area = np.reshape(boxes, (-1, 5)).T
        if self.learns_from_itself and area.any():
            seen = 4 * area >= area.max()
            travel = max(np.ptp((left + width / 2)[seen]), np.ptp((top + height / 2)[seen]))
            if 2 * travel < (top + height)[seen].max() - top[seen].min():
                raise EmptySequenceError(
                    "The figure stays in one place, so it cannot be told from the scene. Put a video of the "
                    "empty scene beside this one, named background.avi or background.mp4."
                )


def _redraw(shape: tuple[int, ...], measures: np.ndarray, bits: np.ndarray) -> np.ndarray:
    top, left, height, width = measures[:4]
    rows = np.unpackbits(bits.view(np.uint8), bitorder="little").reshape(height, 64 * (width // 64 + 1))
    mask = np.zeros(shape, bool)
    mask[top : top + height, left : left + width] = rows[:, :width]
    return mask


def _learn(frames: Iterable[np.ndarray]) -> tuple[Any, tuple[int, ...]]:
    model = cv2.createBackgroundSubtractorMOG2(HISTORY, detectShadows=True)
    model.setBackgroundRatio(BACKGROUND_SHARE)
    model.setVarMin(LEAST_VARIANCE)
    model.setVarInit(LEAST_VARIANCE)
    model.setShadowThreshold(DARKEST_SHADOW)
    model.setShadowValue(0)
    shape = None
    for count, frame in enumerate(islice(frames, HISTORY), 1):
        model.apply(frame, learningRate=1 / count)  # every frame weighs the same, the first included
        shape = frame.shape
    if shape is None:
        raise EmptySequenceError("The video has no frames.")
    return model, shape


def _shows_masks(frames: Iterable[np.ndarray]) -> bool:
    """Whether a video is already white figures on black, give or take their edges."""
    seen = False
    for frame in islice(frames, HISTORY):
        dark, white = (frame.max(axis=2) < 64).sum(), (frame.min(axis=2) > 191).sum()
        pixels = frame.size // 3
        if 2 * dark < pixels or pixels - dark - white > white / 4:
            return False
        seen |= white > 0
    return seen


def _tidy(mask: np.ndarray) -> np.ndarray:
    """Removes lone pixels, then closes cracks."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3, 3))
    return cv2.morphologyEx(cv2.medianBlur(mask, 3), cv2.MORPH_CLOSE, disc) > 0
