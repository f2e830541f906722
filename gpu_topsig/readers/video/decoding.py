"""Decodes a video file, and shows its frames as a player would: upright, with square pixels, and not combed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import IO, TYPE_CHECKING, cast

import cv2
import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.readers.excerpts import WHOLE, Excerpt
from gpu_topsig.readers.files import Files
from gpu_topsig.readers.limits import MAX_SIDE, check_frames
from gpu_topsig.readers.video.frames import Frame, Plane, placing

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.video.frame import VideoFrame
    from av.video.stream import VideoStream

# FFmpeg's name for each container, and the suffixes that it goes by.
CONTAINERS = {
    "avi": (".avi",),
    "mov": (".mp4", ".m4v", ".mov", ".3gp"),
    "matroska": (".mkv", ".webm"),
    "mpegts": (".mts", ".m2ts"),
    "mpeg": (".mpg", ".mpeg"),
    "asf": (".wmv",),
    "flv": (".flv",),
    "ogg": (".ogv",),
    "dv": (".dv",),
    "gif": (".gif",),
}
VIDEO_SUFFIXES = tuple(suffix for suffixes in CONTAINERS.values() for suffix in suffixes)
# FFmpeg goes by contents, and would follow a playlist to other files and hosts.
FFMPEG_OPTIONS = {"format_whitelist": ",".join([*CONTAINERS, "mpegvideo"]), "max_pixels": str(MAX_SIDE**2)}

PLANAR_BYTES = {f"yuv{kind}{sampling}p" for kind in ("", "j") for sampling in (411, 420, 422, 444)}
FEW_COLOURS = ("pal8", "bgra")  # FFmpeg decodes a GIF to the latter
FULL_RANGE = 2  # FFmpeg's numbers for a range of colours,
BT709 = 1  # and for the colours of high definition

HEAD_BYTES = 1 << 16  # more than a page of Ogg
ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")  # begins the object that holds the file's size
MATROSKA_SEGMENT = bytes.fromhex("18538067")
MP4_BOXES = (b"ftyp", b"free", b"skip", b"wide", b"uuid", b"moov", b"moof", b"sidx", b"mdat")
TRANSPORT_PACKETS = (188, 192, 204)  # their sizes: plain, with a clock, and with error correction


@dataclass(frozen=True)
class Video:
    """A video's frames, decoded one at a time whenever they are gone through."""

    files: Files
    name: str
    excerpt: Excerpt = WHOLE

    def __iter__(self) -> Iterator[Frame]:
        import av

        try:
            with (
                self.files.open(self.name) as file,
                av.open(file, "r", options=FFMPEG_OPTIONS, metadata_errors="replace") as container,
            ):
                stream = self._first_stream(container, file)
                yield from self._show(self._decode(container, stream, file), float(stream.sample_aspect_ratio or 1))
        except (av.FFmpegError, OSError) as error:
            raise self._not_whole(error.strerror) from error

    def _first_stream(self, container: InputContainer, file: IO[bytes]) -> VideoStream:
        if not container.streams.video:
            if _is_cut_short(file, container.format.name):
                raise self._not_whole("it is cut short")
            raise InputError(f"{self.name} holds no video.")
        stream = container.streams.video[0]
        if stream.codec_context is None:
            raise InputError(f"{self.name} uses a codec that FFmpeg cannot decode.")
        listed = 0 if container.format.name == "avi" else stream.frames  # AVI lists ticks of its clock
        check_frames(self.name, len(range(listed)[self.excerpt.frames]), stream.height, stream.width)
        stream.codec_context.thread_count = 1  # a sweep already fills the cores
        return stream

    def _decode(self, container: InputContainer, stream: VideoStream, file: IO[bytes]) -> Iterator[VideoFrame]:
        count = 0
        frames: list[VideoFrame] = []
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise self._not_whole(f"it is damaged after {count:,} frames")
            is_repeat = packet.size == 0 and packet.pts is not None  # as Theora writes one. It would end the decoding
            frames = frames[-1:] if is_repeat else packet.decode()
            count += len(frames)
            yield from frames
        if _is_cut_short(file, container.format.name):
            raise self._not_whole(f"it is cut short after {count:,} frames")

    def _show(self, decoded: Iterator[VideoFrame], pixel_width: float) -> Iterator[Frame]:
        layout = None
        for count, frame in enumerate(islice(decoded, self.excerpt.start, self.excerpt.stop), 1):
            check_frames(self.name, count, frame.height, frame.width)
            layout = layout or self._layout(frame, pixel_width)  # later frames of another size are scaled to this
            yield _as_frame(frame, *layout)

    def _layout(self, frame: VideoFrame, pixel_width: float) -> tuple[tuple[int, int], np.ndarray]:
        """The picture's shape, and the matrix from its points to shares of the decoded frame's width and height."""
        rows = frame.height
        columns = max(1, round(frame.width * pixel_width))
        check_frames(self.name, 1, rows, columns)
        turning = _turning(frame)
        to_shares = placing(0.5, 0.5, 1 / columns, 1 / rows) @ turning
        if turning[0, 0] == 0:
            rows, columns = columns, rows
        to_shares = to_shares @ placing(-columns / 2, -rows / 2)
        box = self.excerpt.box_in((rows, columns))
        return (int(box.height), int(box.width)), to_shares @ placing(box.left, box.top)

    def _not_whole(self, reason: str | None) -> InputError:
        return InputError(f"{self.name} is not a whole video: {reason}.")


def _turning(frame: VideoFrame) -> np.ndarray:
    """The quarter turns and mirroring that take the picture, as it is shown, to the frame, as it is stored."""
    turning = np.eye(3)
    if (display_matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        shown = np.frombuffer(cast(bytes, display_matrix), np.int32).reshape(3, 3)[:2, :2].astype(float)
        straight = np.diag(np.diag(shown))
        nearest = straight if abs(straight).sum() >= abs(shown - straight).sum() else shown - straight
        if np.linalg.det(nearest):
            turning[:2, :2] = np.sign(nearest)
    return turning


def _as_frame(frame: VideoFrame, shape: tuple[int, int], to_shares: np.ndarray) -> Frame:
    is_interlaced = frame.interlaced_frame
    is_dithered = frame.format.name in FEW_COLOURS
    if frame.format.name not in PLANAR_BYTES:
        frame = frame.reformat(format="gbrp", threads=1)
    planes = []
    for plane in frame.planes:
        pixels: np.ndarray = np.frombuffer(cast(bytes, plane), np.uint8).reshape(plane.height, -1)[:, : plane.width]
        from_picture = placing(0, 0, plane.width, plane.height) @ to_shares
        if is_dithered:
            pixels = cv2.GaussianBlur(pixels, (3, 3), 0)
        if is_interlaced:  # the odd rows are from another moment
            pixels = pixels[::2]
            from_picture = placing(0, 0.25, 1, 0.5) @ from_picture
        planes.append(Plane(pixels, from_picture))
    return Frame(shape, planes, _to_rgb(frame.format.name, frame.color_range, frame.colorspace))


@cache
def _to_rgb(pixel_format: str, colour_range: int, colour_space: int) -> np.ndarray:
    """The 3 x 4 matrix from a frame's planes to red, green and blue."""
    if pixel_format == "gbrp":
        return np.eye(4)[[2, 0, 1]]
    red, blue = (0.2126, 0.0722) if colour_space == BT709 else (0.299, 0.114)  # their shares of brightness
    brightness = np.array([red, 1 - red - blue, blue])
    from_rgb = np.array(
        [brightness, ([0, 0, 1] - brightness) / (2 - 2 * blue), ([1, 0, 0] - brightness) / (2 - 2 * red)]
    )
    black = np.array([0, 128, 128])
    if colour_range != FULL_RANGE and not pixel_format.startswith("yuvj"):
        from_rgb *= np.array([[219], [224], [224]]) / 255
        black[0] = 16
    to_rgb = np.linalg.inv(from_rgb)
    return np.column_stack([to_rgb, -to_rgb @ black])


def _is_cut_short(file: IO[bytes], container: str) -> bool:
    """Whether a file is shorter than its container says, if it says. FFmpeg would read what there is, in silence."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - HEAD_BYTES) if container == "ogg" else 0)
    content = file.read(HEAD_BYTES)
    match container.partition(",")[0]:
        case "mpegts":
            return all(size % packet for packet in TRANSPORT_PACKETS)
        case "ogg":  # the last page is marked as such, and lists the sizes of its parts
            page = content.rpartition(b"OggS\0")[2].ljust(22)
            return not page[0] & 4 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]])
        case "asf":
            properties = content.partition(ASF_PROPERTIES)[2]
            is_streamed = int.from_bytes(properties[72:73]) & 1
            return not is_streamed and size < int.from_bytes(properties[24:32], "little")
        case "matroska":  # the leading zeros of a length say how many bytes it has
            segment = content.partition(MATROSKA_SEGMENT)[2]
            width = 9 - int.from_bytes(segment[:1]).bit_length()
            unknown = (1 << 7 * width) - 1
            length = int.from_bytes(segment[:width]) & unknown
            return length != unknown and len(content) - len(segment) + width + length > size
    end = 0
    while end < size and (length := _length_of_part(content)):
        end += length
        file.seek(min(end, size))
        content = file.read(16)
    return end > size


def _length_of_part(header: bytes) -> int:
    """AVI is a series of RIFF chunks, and MP4 of boxes. It is 0 for anything else."""
    if header.startswith(b"RIFF") and header[4:8] != b"\xff" * 4:
        return 8 + int.from_bytes(header[4:8], "little")
    length = int.from_bytes(header[:4]) if header[4:8] in MP4_BOXES else 0
    return int.from_bytes(header[8:16]) if length == 1 else length
