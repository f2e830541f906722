"""A video that is gone through several times, and decoded only once if it is short."""

from collections.abc import Iterable, Iterator

from gpu_topsig.readers.video.frames import Frame

KEPT_BYTES = 192 << 20  # ten seconds at 480p, or two at 1080p


class Replayed:
    """Keeps the frames while they fit. Beyond that it keeps none, and decodes them again each time."""

    def __init__(self, video: Iterable[Frame]) -> None:
        self._video = video
        self._decoder = iter(video)
        self._kept: list[Frame] | None = []
        self._room = KEPT_BYTES

    def __iter__(self) -> Iterator[Frame]:
        if self._kept is None:
            yield from self._video
            return
        yield from self._kept
        for frame in self._decoder:
            self._room -= sum(plane.pixels.nbytes for plane in frame.planes)
            if self._kept is None or self._room < 0:
                self._kept = None
            else:
                self._kept.append(frame)
            yield frame
