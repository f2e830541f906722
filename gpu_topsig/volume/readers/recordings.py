"""Finds recordings in three dimensions, and reads the lists of movements that come with them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gpu_topsig.errors import InputError
from gpu_topsig.geometry.cameras import Footage
from gpu_topsig.readers import places
from gpu_topsig.readers.files import Files, Source, as_id, nothing_found, reading, require_distinct, suffix_of
from gpu_topsig.readers.images import is_numbered
from gpu_topsig.readers.label_tables import Labels, read_table
from gpu_topsig.volume.readers.cameras import is_calibration, is_camera_file, is_picture, read_footage
from gpu_topsig.volume.readers.voxels import ARRAY_SUFFIXES, CLOUD_SUFFIXES, holds_one_frame, read_voxels
from gpu_topsig.volume.voxels import Voxels

MOVEMENTS = "movements.csv"
BOUNDS = (("first", "start", "from"), ("last", "end", "to"))
# Not "1.000", which some write for a thousand.
_WHOLE = re.compile(r"\d{1,10}(\.0{0,2}|(\.\d*)?e\+?0?\d)?", re.IGNORECASE)
_WANTED = (
    "folders with a subfolder for each camera (a calibration, and masks or a video), "
    f"{' '.join(ARRAY_SUFFIXES)} files, and folders of {' '.join(CLOUD_SUFFIXES)} files"
)


class Movement(NamedTuple):
    """Frames `first` to `last`, both included, by their own numbers."""

    first: int
    last: int
    labels: Labels


def find(root: str) -> list[Source]:
    """A recording by cameras has their folders' names as its `detail`."""
    if places.is_file(root):
        parent, name = places.split(root)
        folders = [places.Folder(parent, "", [], [name])]
    elif places.is_folder(root):
        folders = list(places.walk(root))
    else:
        raise InputError(f"There is nothing at {root}.")
    sources = list(_sources(folders, places.split(root)[1]))
    if not sources:
        raise nothing_found(root, _WANTED, Counter(suffix_of(name) for folder in folders for name in folder.names))
    ids = {source.id for source in sources}
    for id in ids:
        if (match := re.fullmatch(r"(.*)#\d+", id)) and match[1] in ids:
            raise InputError(f"{id!r} would also be the id of a movement of {match[1]!r}. Rename one.")
    return require_distinct(sources)


def _sources(folders: list[places.Folder], root_name: str) -> Iterator[Source]:
    """From the deepest folders up, so that a recording with a preview in it is not taken for a camera."""
    candidates: dict[str, list[places.Folder]] = defaultdict(list)
    for folder in reversed(folders):
        id, children = as_id(folder.below or root_name), candidates.pop(folder.below, [])
        if cameras := _cameras_among(children):
            yield Source(id, folder.path, (), tuple(places.split(camera.path)[1] for camera in cameras))
            continue
        has_camera_files = any(map(is_picture, folder.names)) and any(map(is_calibration, folder.names))
        volumes = [] if has_camera_files and not _clouds(folder) else list(_volumes_in(folder, id))
        yield from volumes
        if not volumes:
            candidates[folder.below.rpartition("/")[0]].append(folder)


def _cameras_among(folders: list[places.Folder]) -> list[places.Folder]:
    """Those with pictures, and those named like them. One that lacks something is thus refused, not passed over."""
    filmed = [folder for folder in folders if any(map(is_picture, folder.names))]
    if len(filmed) < 2 and not any(is_calibration(name) for folder in filmed for name in folder.names):
        return []
    series = {re.sub(r"\d+", "", folder.below) for folder in filmed}
    return [folder for folder in folders if re.sub(r"\d+", "", folder.below) in series]


def _clouds(folder: places.Folder) -> tuple[str, ...]:
    return tuple(name for name in folder.names if name.lower().endswith(CLOUD_SUFFIXES) and is_numbered(name))


def _volumes_in(folder: places.Folder, id: str) -> Iterator[Source]:
    arrays = sorted(name for name in folder.names if name.lower().endswith(ARRAY_SUFFIXES))
    numbered = list(filter(is_numbered, arrays))
    if len(numbered) > 1 and _is_frame(folder.path, numbered[0]):
        yield Source(id, folder.path, tuple(numbered))
        return
    if clouds := _clouds(folder):
        yield Source(id, folder.path, clouds)
    yield from (Source(as_id(folder.below, os.path.splitext(name)[0]), folder.path, (name,)) for name in arrays)


def _is_frame(folder: str, name: str) -> bool:
    try:
        with places.open_file(f"{folder}/{name}") as file:
            return holds_one_frame(name, file)
    except OSError:
        return False


def list_files(source: Source) -> Files:
    """The list of movements is one of them, so editing it recomputes the recording."""
    lone_array = len(source.names) == 1 and source.names[0].lower().endswith(ARRAY_SUFFIXES)
    listed = f"{os.path.splitext(source.names[0])[0].lower()}.{MOVEMENTS}" if lone_array else MOVEMENTS
    names = set(source.names)
    with reading(source.path):
        entries = places.describe_files(source.path, lambda name: name in names or name.lower() == listed)
        for camera in source.detail or ():
            found = places.describe_files(f"{source.path}/{camera}", is_camera_file)
            if not found:
                raise InputError(f"{camera} has no calibration, masks or video.")
            entries += [entry._replace(name=f"{camera}/{entry.name}") for entry in found]
    return Files(source.path, entries)


def read_recording(files: Files, voxel: float, units: str, up: str, invert: bool) -> Footage | Voxels:
    names = [entry.name for entry in files.entries if entry.name.lower().endswith(ARRAY_SUFFIXES + CLOUD_SUFFIXES)]
    return read_voxels(files, names, voxel, units, up) if names else read_footage(files, invert)


def read_movements(files: Files) -> list[Movement] | None:
    """None if the recording comes with no list. Columns other than the bounds are labels."""
    names = [entry.name for entry in files.entries if entry.name.lower().endswith(MOVEMENTS) and "/" not in entry.name]
    if not names:
        return None
    table = read_table(places.join(files.folder, names[0]))
    columns = [[c for c in table.columns if re.sub(r"[ _-]?frame$", "", c) in options] for options in BOUNDS]
    if list(map(len, columns)) != [1, 1] or not table.rows:
        raise InputError(
            f"{names[0]} needs a header with the columns first and last, then a row for each movement. "
            f"It has {len(table.rows):,} rows under {', '.join(table.columns)}."
        )
    movements = []
    for line, row in table.rows.items():
        bounds = [row.pop(column, "") for (column,) in columns]
        numbers = [int(float(bound)) for bound in bounds if _WHOLE.fullmatch(bound) and float(bound).is_integer()]
        if len(numbers) < 2 or numbers[0] > numbers[1]:
            raise InputError(f"Line {line} of {names[0]} needs two frame numbers in order, not {' and '.join(bounds)}.")
        movements.append(Movement(numbers[0], numbers[1], row))
    return movements
