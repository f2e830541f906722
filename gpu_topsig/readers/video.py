"""Video from a fixed camera: its frames, and the moving figure in each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

import cv2
import numpy as np

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.geometry.figure import Figures, crop_figure, draw_figure
from gpu_topsig.readers.files import Files
from gpu_topsig.readers.limits import MAX_SIDE, check_frames

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.video.stream import VideoStream

VIDEO_SUFFIXES = (".avi", ".mp4", ".m4v", ".mov")
# FFmpeg goes by contents, and would follow a playlist to other files and hosts.
_FFMPEG_OPTIONS = {"format_whitelist": "avi,mov", "max_pixels": str(MAX_SIDE**2)}

HISTORY = 500  # frames that the background is learnt from: 20 seconds at the usual rate
BACKGROUND_SHARE = 0.4  # a pixel's background is the colours that it shows for this much of the time
LEAST_VARIANCE = 36.0  # compression makes a still scene seem free of noise, and then smears whatever moves
DARKEST_SHADOW = 0.5

# In a video of masks
GREEN = 1  # the channel that is read
MID_GREY = 127
DARK_BELOW = 64
WHITE_ABOVE = 191


class Video:
    """A video's frames as BGR bytes (row, column, 3), decoded one at a time whenever they are gone through."""

    def __init__(self, files: Files, name: str) -> None:
        self.files = files
        self.name = name

    def __iter__(self) -> Iterator[np.ndarray]:
        import av

        try:
            with (
                self.files.open(self.name) as file,
                av.open(file, "r", options=_FFMPEG_OPTIONS, metadata_errors="replace") as container,
            ):
                yield from self._decode(container, self._first_stream(container))
        except (av.FFmpegError, OSError) as error:
            raise self._not_whole(error.strerror) from error

    def _first_stream(self, container: InputContainer) -> VideoStream:
        if not container.streams.video:
            raise InputError(f"{self.name} holds no video.")
        stream = container.streams.video[0]
        if stream.codec_context is None:
            raise InputError(f"{self.name} uses a codec that FFmpeg cannot decode.")
        check_frames(self.name, stream.frames, stream.height, stream.width)
        stream.codec_context.thread_count = 1  # a sweep already fills the cores
        return stream

    def _decode(self, container: InputContainer, stream: VideoStream) -> Iterator[np.ndarray]:
        rows = stream.height  # taken now, since decoding may change them
        columns = stream.width
        count = 0
        time_reached = 0
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise self._not_whole(f"it is damaged after {count:,} frames")
            packet_time = packet.pts or packet.dts or 0
            allowance = 2 * (packet.duration or 1)
            time_reached = max(time_reached, packet_time + allowance)
            for frame in packet.decode():
                count += 1
                check_frames(self.name, count, frame.height, frame.width)
                picture = frame.to_ndarray(width=columns, height=rows, format="bgr24")
                quarter_turns = round(frame.rotation / 90)  # as a phone asks
                yield np.ascontiguousarray(np.rot90(picture, quarter_turns))
        # A whole file may show fewer frames than it lists, but not end early.
        if count < stream.frames and time_reached < _end_time(container, stream):
            raise self._not_whole(f"it ends after {count:,} of {stream.frames:,} frames")

    def _not_whole(self, reason: str | None) -> InputError:
        return InputError(f"{self.name} is not a whole video: {reason}.")


def _end_time(container: InputContainer, stream: VideoStream) -> int:
    """When a stream says that it ends. AVI counts its time in frames."""
    if container.format.name == "avi":
        return stream.frames
    return stream.duration or 0


class MovingFigure:
    """Boolean masks of what moves in a video, found one at a time whenever they are gone through.

    A mixture of Gaussians (Zivkovic's, which is OpenCV's MOG2) learns the background before any frame is judged,
    so the person may be in view from the start. It learns from `background`, a video of the empty scene, or else
    from the video itself. Someone who stays on the spot needs the former. A video of masks is taken as it is.
    """

    def __init__(self, video: Iterable[np.ndarray], background: Iterable[np.ndarray] | None = None) -> None:
        self.video = video
        self.background = background
        self.learns_from_itself = background is None and not _shows_masks(video)

    def __iter__(self) -> Iterator[np.ndarray]:
        if self.background is not None:
            return self._subtract(self.background)
        if self.learns_from_itself:
            return self._subtract(self.video)
        return (frame[:, :, GREEN] > MID_GREY for frame in self.video)

    def _subtract(self, scene: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        model, scene_shape = _learn_background(scene)
        for index, frame in enumerate(self.video):
            if frame.shape != scene_shape:
                raise InputError(
                    f"The video is {_size_text(frame.shape)} pixels, but its background is {_size_text(scene_shape)}."
                )
            adapts_to_light = self.learns_from_itself and index >= HISTORY
            learning_rate = 1 / HISTORY if adapts_to_light else 0
            yield _tidy(model.apply(frame, learningRate=learning_rate))


class TravellingFigure(MovingFigure):
    """The figure alone. It is refused if it stays on the spot and there is no background: its body would be lost."""

    def __iter__(self) -> Iterator[np.ndarray]:
        all_measures = []
        for mask in super().__iter__():
            measures, bits = crop_figure(mask.view(np.uint8))
            all_measures.append(measures)
            yield draw_figure(measures, bits, mask.shape)
        if self.learns_from_itself and _stays_in_place(Figures.of(all_measures)):
            raise EmptySequenceError(
                "The figure stays in one place, so it cannot be told from the scene. Put a video of the "
                "empty scene beside this one, named background.avi or background.mp4."
            )


def _stays_in_place(figures: Figures) -> bool:
    """Whether there is a figure, and its middle moves less than half of the height that it covers."""
    if not figures.area.any():
        return False
    seen = figures[4 * figures.area >= figures.area.max()]
    travel_across = np.ptp(seen.left + seen.width / 2)
    travel_down = np.ptp(seen.top + seen.height / 2)
    covered_height = seen.bottom.max() - seen.top.min()
    return 2 * max(travel_across, travel_down) < covered_height


def _learn_background(frames: Iterable[np.ndarray]) -> tuple[cv2.BackgroundSubtractorMOG2, tuple[int, ...]]:
    """A model of the scene in the first frames, and their shape."""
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
    has_figure = False
    for frame in islice(frames, HISTORY):
        rows, columns, _ = frame.shape
        dark = (frame.max(axis=2) < DARK_BELOW).sum()
        white = (frame.min(axis=2) > WHITE_ABOVE).sum()
        in_between = rows * columns - dark - white
        if 2 * dark < rows * columns or in_between > white / 4:
            return False
        has_figure |= white > 0
    return has_figure


def _tidy(mask: np.ndarray) -> np.ndarray:
    """Remove lone pixels, then close cracks."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3, 3))
    return cv2.morphologyEx(cv2.medianBlur(mask, 3), cv2.MORPH_CLOSE, disc) > 0


def _size_text(shape: tuple[int, ...]) -> str:
    rows, columns, _ = shape
    return f"{columns} x {rows}"
