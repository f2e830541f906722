"""Finds the sequences of silhouettes in folders, files and archives, and gives each its id.

An id is a path below the root, as if every archive were unpacked where it lies and files had no suffixes.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers import places
from gpu_topsig.readers.archives import Archive
from gpu_topsig.readers.files import Source, as_id, nothing_found, require_distinct, suffix_of
from gpu_topsig.readers.images import IMAGE_SUFFIXES, is_image, is_numbered
from gpu_topsig.readers.names import FILE_SUFFIXES, PICKLE, UNREAD_ARCHIVES, stem_of
from gpu_topsig.readers.packed import ARCHIVES, CONTAINERS, ArchivePath, open_archive
from gpu_topsig.readers.video import VIDEO_SUFFIXES

_SUFFIXES = (*FILE_SUFFIXES, *UNREAD_ARCHIVES)
_OUR_FILE = re.compile("|".join(re.escape(f"{suffix}/") for suffix in _SUFFIXES))
_WANTED = f"folders of {' '.join(IMAGE_SUFFIXES)} images, and {' '.join(FILE_SUFFIXES)} files"

Locate = Callable[[str, tuple[str, ...]], Source]  # an id, and some files of one folder or all its frames


def find(root: str) -> list[Source]:
    """A file that cannot be listed is a source too, with the error as its detail."""
    search = _Search()
    if places.is_folder(root):
        for folder in places.walk(root):
            own_name = "" if folder.below else places.split(root)[1]
            search.folder(folder.below, own_name, folder.names, bool(folder.folders), _on_disk(folder.path))
    elif places.is_file(root):
        search.one_file(root, is_root=True)
    else:
        return _find_within_file(root)
    if not search.promising:
        raise nothing_found(root, _WANTED, search.others)
    return require_distinct(search.sources)


def _on_disk(folder: str) -> Locate:
    return lambda id, names: Source(id, folder, names)


def _in_archive(way: ArchivePath, archive: Archive, folder: str, id: str, names: tuple[str, ...]) -> Source:
    return Source(id, way.path, names, way.then(archive.part(folder, names)))


class _Search:
    def __init__(self) -> None:
        self.sources: list[Source] = []
        self.others = Counter[str]()
        self.promising = False  # whether there is more than empty folders

    def _add(self, source: Source) -> None:
        self.sources.append(source)
        self.promising = True

    def folder(self, below: str, own_name: str, names: Sequence[str], has_folders: bool, locate: Locate) -> None:
        id = as_id(below or own_name)
        listing = "/".join([*names, ""]).lower()  # one search spares a folder of frames a test of each name
        files = [name for name in names if name.lower().endswith(_SUFFIXES)] if _OUR_FILE.search(listing) else []
        alone = not (has_folders or files)
        if _has_frames(names, alone):
            self._add(locate(id, ()))
        elif not names and alone:
            self.sources.append(locate(id, ()))
        elif files and not has_folders and all(name.lower().endswith(PICKLE) for name in files):
            self._add(locate(id, tuple(sorted(files))))  # as in OpenGait, where the folder names the sequence
            return
        elif not self.promising:
            self.others.update(map(suffix_of, names))
        self._files(below, files, _backgrounds(files), locate)

    def one_file(self, path: str, is_root: bool) -> None:
        folder, name = places.split(path)
        if not name.lower().endswith(_SUFFIXES):
            self.others[suffix_of(name)] += 1
        elif is_root and name.lower().endswith(tuple(ARCHIVES)):
            self._archive("", Source(as_id(stem_of(name)), folder, (name,)), is_root)
        else:
            beside = places.list_names(folder)[1] if name.lower().endswith(VIDEO_SUFFIXES) else []
            self._files("", [name], _backgrounds(beside), _on_disk(folder))

    def _files(self, below: str, names: list[str], backgrounds: dict[str, str], locate: Locate) -> None:
        for name in names:
            id, lower = as_id(below, stem_of(name)), name.lower()
            if lower.endswith(UNREAD_ARCHIVES):
                self._refuse(below, locate(id, (name,)), EmptySequenceError(f"{name} is not read. Unpack it first."))
            elif lower.endswith((*ARCHIVES, *CONTAINERS)):
                self._archive(below, locate(id, (name,)))
            elif not lower.endswith(VIDEO_SUFFIXES):
                self._add(locate(id, (name,)))
            elif name not in backgrounds.values():
                background = backgrounds.get(stem_of(lower)) or backgrounds.get("")
                self._add(locate(id, (name, background) if background else (name,)))

    def _archive(self, below: str, file: Source, is_root: bool = False) -> None:
        name, first = file.names[0], len(self.sources)
        try:
            way = file.detail or ArchivePath.to(file.path, name)
            archive = open_archive(way)
            folders = archive.folders
        except InputError as error:
            self._refuse(below, file, error)
            return
        parents = {parent for folder in folders for parent in _parents(folder)}
        for folder, names in folders.items():
            inner = as_id(folder) if is_root else _unpacked(file.id, as_id(folder))
            locate = partial(_in_archive, way, archive, folder)
            self.folder(inner, file.id, list(names), folder in parents, locate)
        if name.lower().endswith(tuple(CONTAINERS)) and len(self.sources) == first + 1:
            self.sources[first] = replace(self.sources[first], id=file.id)

    def _refuse(self, below: str, file: Source, error: InputError) -> None:
        """Its id keeps the suffix, so that it cannot clash with an unpacked copy."""
        self.sources.append(Source(as_id(below, file.names[0]), file.place, (), type(error)(as_id(str(error)))))
        self.others[f"{suffix_of(file.names[0])} with no readable sequence"] += 1
        self.promising |= not isinstance(error, EmptySequenceError)


def _has_frames(names: Sequence[str], alone: bool) -> bool:
    """A lone picture is a frame only if it has a number, and pictures beside other input need two."""
    unnumbered = numbered = 0
    for name in filter(is_image, names):
        numbered, unnumbered = (numbered + 1, unnumbered) if is_numbered(name) else (numbered, unnumbered + 1)
        if numbered > 1 or (alone and (numbered or unnumbered > 1)):
            return True
    return False


def _backgrounds(names: Sequence[str]) -> dict[str, str]:
    """Videos of the empty scene: `background.avi` under "", and `walk.background.avi` under "walk"."""
    stems = {name: stem_of(name).lower() for name in sorted(names) if name.lower().endswith(VIDEO_SUFFIXES)}
    return {stem.rpartition(".")[0]: name for name, stem in stems.items() if stem.rpartition(".")[2] == "background"}


def _parents(folder: str) -> Iterator[str]:
    while folder:
        folder = folder.rpartition("/")[0]
        yield folder


def _unpacked(archive_id: str, inner: str) -> str:
    """An archive stands for a folder of its name, which it may itself hold."""
    top, _, rest = inner.partition("/")
    return places.join(archive_id, rest if top == archive_id.rpartition("/")[2] else inner)


def _find_within_file(root: str) -> list[Source]:
    """For a path such as `masks.mat/daria_walk`, or an id put after its root, such as `masks/daria_walk`."""
    folder, inner = places.split(root)
    while not places.is_folder(folder) and not folder.endswith((":", "/")):
        folder, name = places.split(folder)
        inner = f"{name}/{inner}"
    first, *rest = inner.split("/")
    names = places.list_names(folder)[1] if places.is_folder(folder) else []
    search = _Search()
    for name in names:
        if as_id(first) in (as_id(name), as_id(stem_of(name))):
            search.one_file(places.join(folder, name), is_root=False)
    id, path = as_id(stem_of(first), *map(stem_of, rest)), as_id(stem_of(root))
    found = [s for s in search.sources if _within(id, s.id) or _within(path, as_id(stem_of(s.place)))]
    if found:
        return require_distinct(found)
    if not search.sources:
        raise InputError(as_id(f"There is nothing at {root}."))
    if isinstance(problem := search.sources[0].detail, InputError):
        raise problem
    example = search.sources[0].id.partition("/")[2] or search.sources[0].id
    raise InputError(as_id(f"{first} has no {'/'.join(rest)}. It holds {len(search.sources):,}, such as {example}."))


def _within(folder: str, path: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")
