"""The suffixes that an id leaves out."""

import re

from gpu_topsig.readers.packed import ARCHIVES, CONTAINERS
from gpu_topsig.readers.video import VIDEO_SUFFIXES

PICKLE = ".pkl"
UNREAD_ARCHIVES = (".tar.xz", ".tar.bz2", ".tar.zst", ".7z", ".rar")
FILE_SUFFIXES = (".npy", PICKLE, *CONTAINERS, *VIDEO_SUFFIXES, *ARCHIVES)
_SUFFIX = re.compile(f"(?:{'|'.join(map(re.escape, (*FILE_SUFFIXES, *UNREAD_ARCHIVES)))})$", re.IGNORECASE)


def stem_of(name: str) -> str:
    return _SUFFIX.sub("", name)
