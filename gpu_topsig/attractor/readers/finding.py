"""Finds clips: a file each, an AMC file with its ASF skeleton, or OpenPose's files for the frames of one video."""

import os
import re
from collections import Counter
from contextlib import suppress
from functools import cache

from gpu_topsig.attractor.readers.formats import FORMATS, SKELETON_SUFFIX, is_skeleton
from gpu_topsig.attractor.readers.keypoints import FRAME_FILE, WHOLE_VIDEO, videos_among
from gpu_topsig.readers import places
from gpu_topsig.readers.files import (
    Files,
    Source,
    as_id,
    folders_at,
    list_folder,
    list_named,
    nothing_found,
    require_distinct,
    suffix_of,
)

PEEKED_BYTES = 4096
# Files that say what the clips are. Others of the kind are known by their contents, and are skipped.
_ABOUT_CLIPS = re.compile(
    r"(.*[\W_])?(labels|metadata)\.(csv|tsv|txt|mat)|participants\.[ct]sv|(readme|licen[cs]e|copying).*\.txt"
    r"|.*_datadescriptions\.csv",  # which Motive writes beside a take
    re.IGNORECASE,
)


def find(root: str) -> list[Source]:
    """Every clip at or below a path."""
    sources = []
    others = Counter[str]()
    for folder in folders_at(root):
        clips = [name for name in folder.names if suffix_of(name) in FORMATS and not _ABOUT_CLIPS.fullmatch(name)]
        videos, other_json = _sort_json(folder)
        sources += _files_in(folder, [name for name in clips if name not in other_json]) + _videos_in(folder, videos)
        others.update("labels or notes" if suffix_of(name) in FORMATS else suffix_of(name) for name in folder.names)
    if not sources:
        raise nothing_found(root, f"{' '.join(FORMATS)} and OpenPose's _keypoints.json files", others)
    return require_distinct(sources)


def list_files(source: Source) -> Files:
    """A clip's file, with its skeleton if it has one, or the files of its frames."""
    if source.names:
        return list_named(source.path, source.names)
    return list_folder(source.path, lambda name: (_video_of(name),) == source.detail)


def _files_in(folder: places.Folder, clips: list[str]) -> list[Source]:
    skeletons = cache(lambda: [entry.name for entry in list_folder(folder.path, is_skeleton).entries])
    taken = {_stem(name) for name in clips if not FORMATS[suffix_of(name)].may_be_notes}
    sources = []
    for name in sorted(clips, key=lambda name: list(FORMATS).index(suffix_of(name))):
        file_format = FORMATS[suffix_of(name)]
        if file_format.may_be_notes and _stem(name) in taken:
            continue
        taken.add(_stem(name))
        skeleton = _skeleton_for(name, skeletons()) if file_format.needs_skeleton else None
        sources.append(Source(as_id(folder.below, _stem(name)), folder.path, (name, skeleton) if skeleton else (name,)))
    return sources


def _sort_json(folder: places.Folder) -> tuple[list[str], set[str]]:
    """The videos that have a JSON file for each frame, and the JSON files that are no clips by themselves."""

    def is_whole_video(name: str) -> bool:
        with suppress(OSError), places.open_file(places.join(folder.path, name)) as file:
            return bool(WHOLE_VIDEO.match(file.read(PEEKED_BYTES)))
        return False

    video_of = {name: _video_of(name) for name in folder.names if suffix_of(name) == ".json"}
    examples = {video: name for name, video in video_of.items()}
    videos = [video for video in videos_among(video_of) if not is_whole_video(examples[video])]
    return videos, {name for name, video in video_of.items() if video in videos or not is_whole_video(name)}


def _videos_in(folder: places.Folder, videos: list[str]) -> list[Source]:
    """A folder of one video's frames gives the clip its id. Where there are several, each adds its own name."""
    _, folder_name = places.split(folder.path)
    if len(videos) == 1:
        return [Source(as_id(folder.below or folder_name), folder.path, detail=(videos[0],))]
    return [Source(as_id(folder.below, video or folder_name), folder.path, detail=(video,)) for video in videos]


def _video_of(name: str) -> str | None:
    match = FRAME_FILE.fullmatch(name)
    return match["video"] if match else None


def _stem(name: str) -> str:
    return os.path.splitext(name)[0]


def _skeleton_for(clip: str, skeletons: list[str]) -> str | None:
    """The one with the longest name that starts the clip's, as 02.asf does 02_01.amc; or else the only one."""
    by_stem = {name.lower().removesuffix(SKELETON_SUFFIX): name for name in skeletons}
    for length in range(len(clip) - 1, 0, -1):
        start = clip[:length].lower()
        splits_a_number = clip[length - 1 : length + 1].isdigit()  # 1.asf is not for 12_01.amc
        if start in by_stem and not splits_a_number:
            return by_stem[start]
    return skeletons[0] if len(skeletons) == 1 else None
