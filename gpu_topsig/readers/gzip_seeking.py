"""Random access to a gzip stream, which otherwise can only be read from its start."""

import io
import zlib
from bisect import bisect_right
from typing import IO, Any, NamedTuple

MOST_MARKS = 1024  # each holds about 50 kB
_GZIP = 16 + zlib.MAX_WBITS


class _Mark(NamedTuple):
    position: int
    compressed_position: int
    inflater: Any


class SeekableGzip(io.RawIOBase):
    """Leaves copies of the decompressor along the way, and goes back to the nearest one."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._spacing = file, 1 << 18
        self._marks = [_Mark(0, 0, zlib.decompressobj(_GZIP))]
        self._resume(self._marks[0])

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        piece = self._inflate(len(buffer))
        buffer[: len(piece)] = piece
        return len(piece)

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET or position < 0:
            raise io.UnsupportedOperation("only positions from the start are known")
        mark = self._marks[bisect_right(self._marks, position, key=lambda mark: mark.position) - 1]
        if not mark.position <= self._position <= position:
            self._resume(mark)
        while self._position < position and self._inflate(position - self._position):
            pass
        return self._position

    def _resume(self, mark: _Mark) -> None:
        self._file.seek(mark.compressed_position)
        self._position, self._inflater, self._pending = mark.position, mark.inflater.copy(), b""

    def _inflate(self, most: int) -> bytes:
        """Some bytes, or none at the end."""
        while True:
            self._pending = self._pending or self._file.read(1 << 14)
            if self._inflater.eof:
                if not self._pending:
                    return b""
                if pending := self._pending.lstrip(b"\0"):  # padding, or streams laid end to end
                    self._inflater = zlib.decompressobj(_GZIP)
                self._pending = pending
                continue
            piece = self._inflater.decompress(self._pending, min(most, self._spacing))
            if not (piece or self._pending or self._inflater.eof):
                raise EOFError("it ends too soon")
            self._pending = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
            if piece:
                self._position += len(piece)
                self._leave_mark()
                return piece

    def _leave_mark(self) -> None:
        if self._position >= self._marks[-1].position + self._spacing:
            self._marks.append(_Mark(self._position, self._file.tell() - len(self._pending), self._inflater.copy()))
            if len(self._marks) > MOST_MARKS:
                self._marks, self._spacing = self._marks[::2], 2 * self._spacing
