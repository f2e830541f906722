"""The `Reader` of silhouettes in folders, files and archives: `find`, then `list_files`, then `open_frames`.

A sequence's id is its path below the root, as if every archive were unpacked where it lies and files had no suffixes.
"""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import xxhash

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers import paths
from gpu_topsig.readers.archives import AnyArchive
from gpu_topsig.readers.files import (
    NO_BYTES,
    Files,
    Source,
    as_id,
    list_folder,
    list_named,
    nothing_found,
    require_distinct,
    suffix_of,
)
from gpu_topsig.readers.formats import (
    FILE_SUFFIXES,
    IMAGES,
    READABLE_FILE_SUFFIXES,
    Frames,
    Reading,
    format_of,
    is_background,
    stem_of,
    unpack_first,
)
from gpu_topsig.readers.images import is_image, is_numbered
from gpu_topsig.readers.limits import MAX_FRAMES, MAX_HELD_BYTES, MAX_IMAGE_BYTES, require_at_most
from gpu_topsig.readers.packed import ArchivePath, PackedFiles, PackedSource, check_held, open_archive
from gpu_topsig.readers.paths import Entry

_SUFFIX_THEN_SLASH = re.compile("|".join(re.escape(f"{suffix}/") for suffix in FILE_SUFFIXES))
_WANTED = f"folders of {' '.join(IMAGES.suffixes)} images, and {' '.join(READABLE_FILE_SUFFIXES)} files"
_EXPECTED_SUFFIXES = FILE_SUFFIXES + IMAGES.suffixes
_NOTE = re.compile(r"labels\.|readme|licen[cs]e|thumbs\.db|desktop\.ini", re.IGNORECASE)
_EVERY_VIDEO = ""  # stands for a video's stem, for the background that serves a whole folder


def find(root: str) -> list[Source]:
    """Every sequence at or below a path, which may lead into a file."""
    search = _Search()
    if paths.is_folder(root):
        search.visit_tree(root)
    elif paths.is_file(root):
        search.visit_lone_file(root, is_root=True)
    else:
        return _find_within_file(root)
    if not search.found_input:
        raise nothing_found(root, _WANTED, search.other_suffixes)
    if search.ignored:
        counts = ", ".join(f"{count:,} {suffix}" for suffix, count in search.ignored.most_common())
        warnings.warn(as_id(f"Ignored files of kinds that are not read: {counts}."), stacklevel=2)
    return require_distinct(search.sources)


def list_files(source: Source) -> Files:
    """The files of one sequence. They are refused, before any is read, if they are past a limit."""
    if isinstance(source, _RefusedSource):
        return _RefusedFiles(source)
    if isinstance(source, PackedSource):
        return PackedFiles(source.archive_path, is_image, check_held if source.names else _check_packed_images)
    if source.names:
        files = list_named(source.path, source.names)
        for entry in files.entries:
            if format_of(entry.name).held_whole:
                require_at_most(entry.name, entry.size, MAX_HELD_BYTES, "bytes")
        return files
    files = list_folder(source.path, is_image)
    if len(files.entries) > MAX_FRAMES or files.size > MAX_IMAGE_BYTES:  # otherwise none is past a limit
        _check_images([(entry.name, entry.size) for entry in files.entries])
    return files


def open_frames(files: Files, reading: Reading) -> Frames:
    """The frames in a sequence's files."""
    entries = files.entries
    file_format = format_of(entries[0].name) if entries else IMAGES
    return file_format.read(files, reading)


@dataclass(frozen=True, slots=True, kw_only=True)
class _RefusedSource(Source):
    """A file that could not be listed. It is an input too, so that the store has a row that says why."""

    error: InputError


class _RefusedFiles(Files):
    """Stands for a file that could not be listed. Its hashes, and so its status, last for as long as the reason."""

    def __init__(self, source: _RefusedSource) -> None:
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


def _check_images(images: list[tuple[str, int]]) -> None:
    require_at_most("The folder", len(images), MAX_FRAMES, "frames")
    for name, size in images:
        require_at_most(name, size, MAX_IMAGE_BYTES, "bytes")


def _check_packed_images(images: list[tuple[str, int]]) -> None:
    _check_images(images)
    check_held(images)


class _FolderOnDisk(NamedTuple):
    """A folder on disk or at a URL."""

    path: str

    def source(self, id: str, names: tuple[str, ...] = ()) -> Source:
        """The input that is these files of the folder or, with no `names`, its frames."""
        return Source(id, self.path, names)


class _FolderInArchive(NamedTuple):
    archive_path: ArchivePath
    archive: AnyArchive
    folder: str

    def source(self, id: str, names: tuple[str, ...] = ()) -> Source:
        part = self.archive.part(self.folder, names)
        return PackedSource(id, self.archive_path.path, names, archive_path=self.archive_path.then(part))


_Folder: TypeAlias = _FolderOnDisk | _FolderInArchive


class _Search:
    """Gathers sources. Throughout, `below` is the path from the root to the folder in hand."""

    def __init__(self) -> None:
        self.sources: list[Source] = []
        self.found_input = False  # whether any source is more than an empty folder or a file with no sequence
        self.other_suffixes = Counter[str]()  # for the message, if there is no input
        self.ignored = Counter[str]()  # the suffixes of the files of other kinds

    def visit_tree(self, root: str) -> None:
        """Search a folder and all that is below it."""
        _, root_name = paths.split(root)
        for listed in paths.walk(root):
            folder = _FolderOnDisk(listed.path)
            self._visit_folder(folder, listed.names, listed.below, root_name, has_subfolders=bool(listed.folders))

    def visit_lone_file(self, path: str, *, is_root: bool) -> None:
        """Search one file, and none of those beside it."""
        parent, name = paths.split(path)
        if not name.lower().endswith(FILE_SUFFIXES):
            self.other_suffixes[suffix_of(name)] += 1
            return
        folder = _FolderOnDisk(parent)
        file_format = format_of(name)
        if is_root and file_format.holds == "files":
            self._visit_archive(folder.source(as_id(stem_of(name)), (name,)), below="", is_root=True)
            return
        backgrounds = {}
        if file_format.has_background:
            _, neighbours = paths.list_names(parent)
            backgrounds = _backgrounds(_files_of_sequences(neighbours))
        self._visit_file(folder, name, below="", backgrounds=backgrounds)

    def _visit_folder(
        self, folder: _Folder, names: Sequence[str], below: str, root_name: str, *, has_subfolders: bool
    ) -> None:
        id = as_id(below or root_name)
        files = _files_of_sequences(names)
        self.ignored.update(map(suffix_of, _of_other_kinds(names)))
        no_other_input = not has_subfolders and not files
        if _has_frames(names, no_other_input):
            self._add(folder.source(id))
        elif no_other_input and not names:
            self.sources.append(folder.source(id))  # an empty folder, which the sweep will skip
        elif files and not has_subfolders and all(format_of(name).named_by_folder for name in files):
            self._add(folder.source(id, tuple(sorted(files))))
            return
        elif not self.found_input:
            self.other_suffixes.update(map(suffix_of, names))
        backgrounds = _backgrounds(files)
        for name in files:
            self._visit_file(folder, name, below, backgrounds)

    def _visit_file(self, folder: _Folder, name: str, below: str, backgrounds: dict[str, str]) -> None:
        id = as_id(below, stem_of(name))
        file_format = format_of(name)
        if file_format.holds == "nothing readable":
            self._refuse(folder.source(id, (name,)), below, unpack_first(name))
        elif file_format.holds in ("arrays", "files"):
            self._visit_archive(folder.source(id, (name,)), below)
        elif not file_format.has_background:
            self._add(folder.source(id, (name,)))
        elif name not in backgrounds.values():
            background = backgrounds.get(stem_of(name.lower())) or backgrounds.get(_EVERY_VIDEO)
            names = (name, background) if background else (name,)
            self._add(folder.source(id, names))

    def _visit_archive(self, file: Source, below: str, *, is_root: bool = False) -> None:
        (name,) = file.names
        try:
            archive_path = file.archive_path if isinstance(file, PackedSource) else ArchivePath.to(file.path, name)
            archive = open_archive(archive_path)
            listing = archive.folders
        except InputError as error:
            self._refuse(file, below, error)
            return
        sources_before = len(self.sources)
        parents = {parent for path in listing for parent in _parents(path)}
        for path, names in listing.items():
            folder = _FolderInArchive(archive_path, archive, path)
            unpacked = as_id(path) if is_root else _path_if_unpacked(file.id, as_id(path))
            self._visit_folder(folder, list(names), unpacked, file.id, has_subfolders=path in parents)
        holds_one_array = format_of(name).holds == "arrays" and len(self.sources) == sources_before + 1
        if holds_one_array:
            self.sources[-1] = replace(self.sources[-1], id=file.id)

    def _add(self, source: Source) -> None:
        self.sources.append(source)
        self.found_input = True

    def _refuse(self, file: Source, below: str, error: InputError) -> None:
        """Add a file that cannot be listed. Its id keeps the suffix, so that it cannot clash with an unpacked copy."""
        (name,) = file.names
        storable_error = type(error)(as_id(str(error)))
        self.sources.append(_RefusedSource(as_id(below, name), file.place, error=storable_error))
        self.other_suffixes[f"{suffix_of(name)} with no readable sequence"] += 1
        if not isinstance(error, EmptySequenceError):
            self.found_input = True


def _files_of_sequences(names: Sequence[str]) -> list[str]:
    """The names of the files that hold more than a frame. One search spares a folder of frames a test of each."""
    listing = "/".join([*names, ""]).lower()
    if not _SUFFIX_THEN_SLASH.search(listing):
        return []
    return [name for name in names if name.lower().endswith(FILE_SUFFIXES)]


def _of_other_kinds(names: Sequence[str]) -> list[str]:
    """The files that are no input, and not a table of labels or a note either."""
    if names and "/".join([*names, ""]).count(".png/") == len(names):  # which spares the usual folder a test of each
        return []
    return [name for name in names if not name.lower().endswith(_EXPECTED_SUFFIXES) and not _NOTE.match(name)]


def _has_frames(names: Sequence[str], no_other_input: bool) -> bool:
    """A lone picture is a frame only if it has a number, and pictures beside other input need two with numbers."""
    numbered = 0
    for pictures, name in enumerate(filter(is_image, names), 1):
        numbered += is_numbered(name)
        if numbered > 1 or (no_other_input and (numbered > 0 or pictures > 1)):
            return True
    return False


def _backgrounds(files: Sequence[str]) -> dict[str, str]:
    """The videos of the empty scene, by the stem of the video that each serves: "walk" for `walk.background.avi`."""
    backgrounds = {}
    for name in sorted(files):
        if format_of(name).has_background and is_background(name):
            served, _, _ = stem_of(name).lower().rpartition(".")
            backgrounds[served] = name
    return backgrounds


def _parents(path: str) -> Iterator[str]:
    """Each folder above a path in an archive, up to the archive's own, which is ""."""
    while path:
        path, _, _ = path.rpartition("/")
        yield path


def _path_if_unpacked(archive_id: str, inner: str) -> str:
    """An archive stands for a folder of its name, which it may itself hold."""
    _, _, archive_stem = archive_id.rpartition("/")
    top_folder, _, rest = inner.partition("/")
    return paths.join(archive_id, rest if top_folder == archive_stem else inner)


def _find_within_file(root: str) -> list[Source]:
    """The sequences at a path such as `masks.mat/daria_walk`, or at an id after its root: `masks/daria_walk`."""
    folder, file_name, inner_steps = split_at_last_folder(root)
    candidates = _sources_in_files_called(folder, file_name)
    id = as_id(stem_of(file_name), *map(stem_of, inner_steps))
    path = as_id(stem_of(root))
    found = [
        source
        for source in candidates
        if _is_at_or_below(source.id, id) or _is_at_or_below(as_id(stem_of(source.place)), path)
    ]
    if found:
        return require_distinct(found)
    if not candidates:
        raise InputError(as_id(f"There is nothing at {root}."))
    first = candidates[0]
    if isinstance(first, _RefusedSource):
        raise first.error
    example = first.id.partition("/")[2] or first.id
    missing = "/".join(inner_steps)
    raise InputError(as_id(f"{file_name} has no {missing}. It holds {len(candidates):,}, such as {example}."))


def split_at_last_folder(path: str) -> tuple[str, str, list[str]]:
    """The last folder on a path that exists, the name that follows it, and the steps after that."""
    folder, name = paths.split(path)
    later_steps: list[str] = []
    while not paths.is_folder(folder) and not folder.endswith((":", "/")):
        later_steps.insert(0, name)
        folder, name = paths.split(folder)
    return folder, name, later_steps


def _sources_in_files_called(folder: str, called: str) -> list[Source]:
    """The sequences in those files of a folder that have this name, with or without their suffix."""
    if not paths.is_folder(folder):
        return []
    search = _Search()
    _, names = paths.list_names(folder)
    for name in names:
        if as_id(called) in (as_id(name), as_id(stem_of(name))):
            search.visit_lone_file(paths.join(folder, name), is_root=False)
    return search.sources


def _is_at_or_below(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")
