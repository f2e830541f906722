"""Tar files, plain or gzipped.

A tar has no directory. So it is read through once to list it, and each `Part` notes where its files lie.
A worker then goes straight there, and needs no listing of its own.
"""

import gzip
import io
import math
import tarfile
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import IO, cast

from gpu_topsig.errors import InputError
from gpu_topsig.readers.archives import ENDS_TOO_SOON, Archive, Part, SizeCheck, Span, split_member
from gpu_topsig.readers.limits import MAX_HELD_BYTES, require_at_most

SMALL_GAP = 1 << 16  # bytes that are quicker to read through than to skip
MAX_PADDING = 1 << 24  # how much is read after the last member

# A gzip's index keeps 32 kB at each seek point, so a larger tar has its points further apart.
SEEK_POINTS = 1024
LEAST_SPACING = 1 << 18
GREATEST_SPACING = 1 << 26  # indexed_gzip's working buffers are four times the spacing

_GZIP_MAGIC = b"\x1f\x8b"


class Tar(Archive[Span]):
    """A tar file. A member's location is the span of its header and contents."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        super().__init__(name, file)
        self._size = 0  # uncompressed, once it has been listed
        self._seekable: IO[bytes] | None = None

    def part(self, folder: str, names: tuple[str, ...]) -> Part:
        files = self.folders[folder]
        spans = sorted(files[name] for name in names or files)
        return Part(folder, names, _merge_near(spans), self._size)

    def read(self, part: Part, wanted: Callable[[str], bool], check: SizeCheck) -> dict[str, bytes]:
        contents = {}
        held = 0
        with self._in_use():
            stream = self._stream_for_seeking(part.tar_size)
            for name, member in self._files_in(stream, part, wanted):
                held += member.size
                check([(name, member.size)])
                require_at_most(f"{part.folder} in {self.name}", held, MAX_HELD_BYTES, "bytes or more")
                contents[name] = stream.read(member.size)
                if len(contents[name]) < member.size:
                    raise EOFError(ENDS_TOO_SOON)
            check([(name, len(content)) for name, content in contents.items()])
        return contents

    def _files_in(
        self, stream: IO[bytes], part: Part, wanted: Callable[[str], bool]
    ) -> Iterator[tuple[str, tarfile.TarInfo]]:
        """Each wanted file of a part, with the stream left at the start of its contents."""
        for start, stop in part.spans:
            for member, _ in self._scan(stream, start, stop):
                folder, name = split_member(member.name)
                if folder != part.folder or not name or not wanted(name) or member.isdir():
                    continue
                if not member.isreg() or member.issparse():
                    raise InputError(f"{name} in {self.name} is a link or a special file. Unpack it first.")
                yield name, member

    def _members(self) -> Iterator[tuple[str, int, Span]]:
        stream = self._stream_for_listing()
        try:
            for member, span in self._scan(stream, 0, math.inf):
                path = f"{member.name}/" if member.isdir() else member.name
                _, self._size = span
                yield path, member.size, span
            _require_padding(stream, self._size)
        except EOFError as error:
            raise EOFError(ENDS_TOO_SOON) from error

    def _scan(self, stream: IO[bytes], start: int, stop: float) -> Iterator[tuple[tarfile.TarInfo, Span]]:
        """Each member that begins from `start` up to `stop`, with its span."""
        stream.seek(start)
        tar = tarfile.TarFile(fileobj=stream, encoding="utf-8")
        while start < stop:
            member = tar.next()
            if member is None and stop == math.inf:
                return
            if member is None:  # it was cut since it was listed
                raise EOFError(ENDS_TOO_SOON)
            tar.members.clear()  # type: ignore[attr-defined]  # or tarfile would keep millions of them
            require_at_most(f"{member.name} in {self.name}", member.size, MAX_HELD_BYTES, "bytes")
            yield member, (start, tar.offset)
            start = tar.offset

    def _is_gzipped(self) -> bool:
        self.file.seek(0)
        start = self.file.read(len(_GZIP_MAGIC))
        self.file.seek(0)
        return start == _GZIP_MAGIC

    def _stream_for_listing(self) -> IO[bytes]:
        """Python's own gzip suits one pass: it builds no index, and it refuses a stream that is cut short."""
        if not self._is_gzipped():
            return self.file
        return io.BufferedReader(cast(io.RawIOBase, gzip.GzipFile(fileobj=self.file, mode="rb")), SMALL_GAP)

    def _stream_for_seeking(self, tar_size: int) -> IO[bytes]:
        if self._seekable is None:
            self._seekable = _index_gzip(self.file, tar_size) if self._is_gzipped() else self.file
        return self._seekable


def _index_gzip(file: IO[bytes], size: int) -> IO[bytes]:
    """Random access to a gzip that holds `size` bytes. Its index grows as far as it is read."""
    from indexed_gzip import IndexedGzipFile

    spacing = min(max(size // SEEK_POINTS, LEAST_SPACING), GREATEST_SPACING)
    # Given a descriptor, indexed_gzip would move it without the knowledge of the file's own buffer.
    no_descriptor = SimpleNamespace(read=file.read, seek=file.seek, tell=file.tell, seekable=file.seekable)
    return IndexedGzipFile(fileobj=no_descriptor, spacing=spacing, buffer_size=spacing, readbuf_size=SMALL_GAP)


def _require_padding(stream: IO[bytes], end: int) -> None:
    """A whole tar ends with zeros, and gzip's checksum comes after them. tarfile stops quietly at any bad header."""
    stream.seek(end)
    padding = stream.read(MAX_PADDING)
    if not padding or padding.strip(b"\0"):
        raise EOFError(ENDS_TOO_SOON)


def _merge_near(spans: list[Span]) -> tuple[Span, ...]:
    """Sorted spans, with those that only a small gap parts made into one."""
    merged: list[Span] = []
    previous_stop = -SMALL_GAP
    for start, stop in spans:
        if start - previous_stop < SMALL_GAP:
            start, _ = merged.pop()
        merged.append((start, stop))
        previous_stop = stop
    return tuple(merged)
