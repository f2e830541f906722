"""The `Reader` of silhouettes, loose or in archives: `find`, then `list_files`, then `open_frames`."""

import xxhash

from gpu_topsig.errors import InputError
from gpu_topsig.gait.readers.finding import RefusedSource, find
from gpu_topsig.readers.files import NO_BYTES, Files, Source, list_folder, list_named
from gpu_topsig.readers.formats import IMAGES, Frames, Reading, format_of
from gpu_topsig.readers.images import is_image
from gpu_topsig.readers.limits import MAX_FRAMES, MAX_HELD_BYTES, MAX_IMAGE_BYTES, require_at_most
from gpu_topsig.readers.packed import PackedFiles, PackedSource, check_held
from gpu_topsig.readers.places import Entry

__all__ = ["find", "list_files", "open_frames"]


def list_files(source: Source) -> Files:
    """The files of one sequence. They are refused, before any is read, if they are past a limit."""
    if isinstance(source, RefusedSource):
        return _RefusedFiles(source)
    if isinstance(source, PackedSource):
        check = check_held if source.names else _check_packed_images
        return PackedFiles(source.archive_path, is_image, check)
    if source.names:
        return _list_named_files(source)
    return _list_images(source.path)


def open_frames(files: Files, reading: Reading) -> Frames:
    """The frames in a sequence's files."""
    entries = files.entries
    file_format = format_of(entries[0].name) if entries else IMAGES
    return file_format.read(files, reading)


def _list_named_files(source: Source) -> Files:
    files = list_named(source.path, source.names)
    for entry in files.entries:
        if format_of(entry.name).held_whole:
            require_at_most(entry.name, entry.size, MAX_HELD_BYTES, "bytes")
    return files


def _list_images(folder: str) -> Files:
    files = list_folder(folder, is_image)
    may_be_past_a_limit = len(files.entries) > MAX_FRAMES or files.size > MAX_IMAGE_BYTES
    if may_be_past_a_limit:
        _check_images([(entry.name, entry.size) for entry in files.entries])
    return files


def _check_images(images: list[tuple[str, int]]) -> None:
    require_at_most("The folder", len(images), MAX_FRAMES, "frames")
    for name, size in images:
        require_at_most(name, size, MAX_IMAGE_BYTES, "bytes")


def _check_packed_images(images: list[tuple[str, int]]) -> None:
    _check_images(images)
    check_held(images)


class _RefusedFiles(Files):
    """Stands for a file that could not be listed. Its hashes, and so its status, last for as long as the reason."""

    def __init__(self, source: RefusedSource) -> None:
        super().__init__(source.path, [])
        self._error: InputError = source.error

    @property
    def entries(self) -> list[Entry]:
        raise self._error

    def listing_hash(self) -> int:
        return xxhash.xxh3_64_intdigest(str(self._error).encode())

    def content_hash(self) -> int:
        return self.listing_hash()

    def identity_hash(self) -> int:
        return NO_BYTES
