"""How a file's name becomes part of an id, which labels must match."""

import re

from gpu_topsig.readers.formats import FILE_SUFFIXES, PICKLES

(PICKLE,) = PICKLES.suffixes  # labels know OpenGait's layout by it

_ANY_SUFFIX = "|".join(map(re.escape, FILE_SUFFIXES))
_SUFFIX_AT_END = re.compile(f"(?:{_ANY_SUFFIX})$", re.IGNORECASE)


def stem_of(name: str) -> str:
    """A name or a path without its suffix, if that is one of a file of sequences or of an archive."""
    return _SUFFIX_AT_END.sub("", name)
