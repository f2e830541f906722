"""Finds recordings in three dimensions, lists their files, and reads them. This module is the method's `Reader`.

A recording may come with a list that says which frames each of its movements has.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gpu_topsig.errors import InputError
from gpu_topsig.readers import paths
from gpu_topsig.readers.files import (
    Files,
    Source,
    as_id,
    folders_at,
    nothing_found,
    reading,
    require_distinct,
    suffix_of,
)
from gpu_topsig.readers.images import is_numbered
from gpu_topsig.readers.label_tables import Labels, read_table
from gpu_topsig.readers.paths import Folder
from gpu_topsig.volume.footage import Footage
from gpu_topsig.volume.parameters import AUTO, VolumeParameters
from gpu_topsig.volume.readers.calibrations import is_calibration, is_shared_calibration
from gpu_topsig.volume.readers.cameras import is_camera_file, is_picture, is_video, read_footage
from gpu_topsig.volume.readers.grids_and_clouds import (
    ARRAY_SUFFIXES,
    CLOUD_SUFFIXES,
    holds_one_frame,
    is_array,
    is_cloud,
    read_voxels,
)
from gpu_topsig.volume.voxels import Voxels

MOVEMENTS_FILE = "movements.csv"
# What the two columns of frame numbers may be called. Each may also end in "frame".
FIRST_HEADERS = ("first", "start", "from")
LAST_HEADERS = ("last", "end", "to")
# As programs write whole numbers: 12, 12.0 or 1.2e+01. Not "1.000", which some people write for a thousand.
_FRAME_NUMBER = re.compile(r"\d{1,10}(\.0{0,2}|(\.\d*)?e\+?0?\d)?", re.IGNORECASE)

_WANTED = (
    "folders with a subfolder for each camera (a calibration, and masks or a video) "
    "or with a video for each and one calibration, "
    f"{' '.join(ARRAY_SUFFIXES)} files, and folders of {' '.join(CLOUD_SUFFIXES)} files"
)


@dataclass(frozen=True)
class ListedMovement:
    """Frames `first` to `last`, both included, by their own numbers."""

    first: int
    last: int
    labels: Labels


@dataclass(frozen=True)
class Recording:
    """One input, read but not yet carved."""

    content: Footage | Voxels
    listed: list[ListedMovement]  # empty if it has no list, or the parameters say to ignore it


def find(root: str) -> list[Source]:
    """Every recording at or below a path. One by cameras has the names of their folders as its `detail`."""
    _, root_name = paths.split(root)
    folders = list(folders_at(root))
    sources = list(_recordings_in(folders, root_name))
    if not sources:
        suffixes = Counter(suffix_of(name) for folder in folders for name in folder.names)
        raise nothing_found(root, _WANTED, suffixes)
    _require_no_movement_ids(sources)
    return require_distinct(sources)


def list_files(source: Source) -> Files:
    """A recording's files. Its list of movements is one of them, so editing that recomputes the recording."""
    own_names = set(source.names)
    list_name = _name_of_list(source)
    is_filmed = bool(source.detail) or any(map(is_video, source.names))

    def is_wanted(name: str) -> bool:
        return name in own_names or name.lower() == list_name or (is_filmed and is_shared_calibration(name))

    with reading(source.path):
        entries = paths.describe_files(source.path, is_wanted)
        for camera in source.detail or ():
            found = paths.describe_files(f"{source.path}/{camera}", is_camera_file)
            if not found:
                raise InputError(f"{camera} has no calibration, masks or video.")
            entries += [entry._replace(name=f"{camera}/{entry.name}") for entry in found]
    return Files(source.path, entries)


def read_recording(files: Files, parameters: VolumeParameters) -> Recording:
    """Read the files that `list_files` gave, or one array."""
    listed = _read_movement_list(files) if parameters.cut == AUTO else []
    names = [entry.name for entry in files.entries if is_array(entry.name) or is_cloud(entry.name)]
    if names:
        return Recording(read_voxels(files, names, parameters)[parameters.excerpt.frames], listed)
    return Recording(read_footage(files, parameters), listed)


# Finding recordings


def _recordings_in(folders: list[Folder], root_name: str) -> Iterator[Source]:
    """Go from the deepest folders up, so that a recording with a preview in it is not taken for a camera."""
    possible_cameras: dict[str, list[Folder]] = defaultdict(list)  # by their parent
    for folder in reversed(folders):
        folder_id = as_id(folder.below or root_name)
        cameras = _cameras_among(possible_cameras.pop(folder.below, []))
        if cameras:
            camera_names = tuple(paths.split(camera.path)[1] for camera in cameras)
            yield Source(folder_id, folder.path, detail=camera_names)
            continue
        videos = tuple(sorted(filter(is_video, folder.names)))
        if len(videos) > 1 and any(map(is_shared_calibration, folder.names)):
            yield Source(folder_id, folder.path, videos)
            continue
        ready_made = _grids_and_clouds_in(folder, folder_id)
        yield from ready_made
        if not ready_made:
            parent, _, _ = folder.below.rpartition("/")
            possible_cameras[parent].append(folder)


def _cameras_among(folders: list[Folder]) -> list[Folder]:
    """Those with pictures, and those named like them. One that lacks something is thus refused, not passed over."""
    with_pictures = [folder for folder in folders if any(map(is_picture, folder.names))]
    if len(with_pictures) < 2 and not any(is_calibration(name) for folder in with_pictures for name in folder.names):
        return []
    patterns = {re.sub(r"\d+", "", folder.below) for folder in with_pictures}
    return [folder for folder in folders if re.sub(r"\d+", "", folder.below) in patterns]


def _grids_and_clouds_in(folder: Folder, folder_id: str) -> list[Source]:
    """The folder is one recording if its files are frames. Any other array is a recording by itself."""
    clouds = tuple(name for name in folder.names if is_cloud(name) and is_numbered(name))
    if any(map(is_picture, folder.names)) and any(map(is_calibration, folder.names)) and not clouds:
        return []  # it is clearly a camera's, so any arrays in it are not recordings
    arrays = sorted(name for name in folder.names if is_array(name))
    numbered_arrays = tuple(name for name in arrays if is_numbered(name))
    if len(numbered_arrays) > 1 and holds_one_frame(folder.path, numbered_arrays[0]):
        return [Source(folder_id, folder.path, numbered_arrays)]
    sources = [Source(folder_id, folder.path, clouds)] if clouds else []
    for name in arrays:
        stem, _ = os.path.splitext(name)
        sources.append(Source(as_id(folder.below, stem), folder.path, (name,)))
    return sources


def _require_no_movement_ids(sources: list[Source]) -> None:
    """Refuse a recording named `rally#1` beside one named `rally`."""
    ids = {source.id for source in sources}
    for source in sources:
        as_movement = re.fullmatch(r"(.*)#\d+", source.id)
        if as_movement and as_movement[1] in ids:
            raise InputError(f"{source.id!r} would also be the id of a movement of {as_movement[1]!r}. Rename one.")


# Lists of movements


def _name_of_list(source: Source) -> str:
    """In lower case. An array may share its folder with others, so its list is named after it."""
    if len(source.names) == 1 and is_array(source.names[0]):
        stem, _ = os.path.splitext(source.names[0])
        return f"{stem.lower()}.{MOVEMENTS_FILE}"
    return MOVEMENTS_FILE


def _read_movement_list(files: Files) -> list[ListedMovement]:
    """A recording's listed movements, which is none if it has no list. The list's other columns are labels."""
    beside_recording = (entry.name for entry in files.entries if "/" not in entry.name)
    name = next((name for name in beside_recording if name.lower().endswith(MOVEMENTS_FILE)), None)
    if name is None:
        return []
    table = read_table(paths.join(files.folder, name), lambda header: all(_bound_columns(header)))
    firsts, lasts = _bound_columns(table.columns)
    if len(firsts) != 1 or len(lasts) != 1 or not table.rows:
        raise InputError(
            f"{name} needs a header with the columns first and last, then a row for each movement. "
            f"It has {len(table.rows):,} rows under {', '.join(table.columns)}."
        )
    movements = []
    for line, row in table.rows.items():
        first, last = row.pop(firsts[0], ""), row.pop(lasts[0], "")
        are_numbers = all(_FRAME_NUMBER.fullmatch(text) and float(text).is_integer() for text in (first, last))
        if not are_numbers or float(first) > float(last):
            raise InputError(f"Line {line} of {name} needs two frame numbers in order, not {first} and {last}.")
        movements.append(ListedMovement(int(float(first)), int(float(last)), labels=row))
    return movements


def _bound_columns(header: Iterable[str]) -> list[list[str]]:
    """The columns that could hold each movement's first frame, and those that could hold its last."""
    words = {column: re.sub(r"[ _-]?frame$", "", column.lower()) for column in header}
    return [[column for column in words if words[column] in wanted] for wanted in (FIRST_HEADERS, LAST_HEADERS)]
