"""Labels from the paths of sequences, by a known layout or by a pattern such as `{subject}/{take}`."""

import os
import re
from collections.abc import Sequence

from gpu_topsig.errors import InputError
from gpu_topsig.readers import places
from gpu_topsig.readers.files import as_id
from gpu_topsig.readers.label_tables import Labels
from gpu_topsig.readers.names import PICKLE, stem_of

# GREW's training and test subjects reuse the same five-digit numbers, so a training subject is `train/00001`.
_GREW_SUBJECT = r"(?:gallery/|train/(?!\d{5}/)|(?=train/))(?P<subject>(?:train/)?\d+)"

# Each is matched against the end of a sequence's path. The first that fits gives the labels.
PATTERNS = {
    "casia-b": r"(?P<subject>\d{3})[/-](?P<condition>nm|bg|cl)-(?P<take>\d\d)[/-](?P<view>\d{3})",
    "casia-c": r"(?P<subject>\d{3})/(?P<condition>fn|fb|fq|fs)(?P<take>\d\d)",
    "casia-a": r"(?P<subject>[a-z]+)/(?P<view>00|45|90)_(?P<take>\d)",
    "oumvlp": r"Silhouette_(?P<view>\d{3})-(?P<take>\d\d)/(?P<subject>\d{5})",
    "grew": rf"(?=(?P<split>train|gallery|probe)/)(?:(?<=test/)probe/|{_GREW_SUBJECT}/)(?P<take>[^/]+)",
    "gait3d": r"(?P<subject>\d{4})/camid(?P<view>\d+)_videoid(?P<video>\d+)/seq(?P<take>\d+)",
    "weizmann": r"(?P<subject>[a-z]+)_(?P<action>bend|jack|p?jump|run|side|skip|walk|wave[12])(?P<take>\d?)",
    "msr-action3d": r"a(?P<action>\d\d)_s(?P<subject>\d\d)_e(?P<take>\d\d)(?:_skeleton(?:3D)?)?",
    "ntu": r"S(?P<setup>\d{3})C(?P<view>\d{3})P(?P<subject>\d{3})R(?P<take>\d{3})A(?P<action>\d{3})",
    # A sequence's name is eight random characters. The folder `probe` holds walkers who are not known.
    "opengait-grew": r"(?:probe(?:/03)?|(?P<subject>\d{5}(?:train)?)/(?P<condition>0[012]))/(?P<take>[A-Za-z\d]{8})",
    "opengait": r"(?P<subject>[^/]+)/(?P<condition>[^/]+?)(?:-(?P<take>\d+))?/(?P<view>[^/]+)",
}
_OPENGAIT = ("opengait-grew", "opengait")  # these fit much, so they are tried last, and only where there are pickles
_ONLY_TAKE = "1"  # Weizmann numbers a take only where there are several


def labels_from_paths(ids: Sequence[str], root: str, pattern: str | None) -> list[Labels]:
    """Each id's labels by `pattern`, which may name a known layout. Without one, every known layout is tried."""
    labels = _from_paths(ids, root, pattern)
    if not any(labels) and list(ids) == [_own_id(root)]:  # the root may be a link to one sequence
        target = _real_path(root)
        labels = _from_paths([_own_id(target)], target, pattern)
    if pattern and not any(labels):
        raise InputError(f"The pattern {pattern!r} fits no sequence; the first is {ids[0]!r}.")
    return labels


def id_prefixes(ids: Sequence[str], root: str) -> list[str]:
    """The path that comes before the ids, by the root's real name and by its given one. It may hold labels too."""
    prefixes = []
    for path in dict.fromkeys([_real_path(root), root]):
        *folders, name = [stem_of(part) for part in as_id(path).replace(os.sep, "/").split("/")]
        if path.endswith(f"/{name}/{name}{PICKLE}"):  # OpenGait's view/view.pkl
            folders.pop()
        # The ids of a file, or of a lone sequence, may start with its own name.
        is_file_or_alone = not path.endswith(name) or len(ids) == 1
        name_is_in_ids = is_file_or_alone and ids[0].partition("/")[0] == name
        prefixes.append("/".join(folders if name_is_in_ids else [*folders, name]))
    return prefixes


def _from_paths(ids: Sequence[str], root: str, pattern: str | None) -> list[Labels]:
    prefixes = id_prefixes(ids, root)
    if pattern in PATTERNS:
        names = _OPENGAIT if pattern == "opengait" else [pattern]
        return _match(ids, prefixes, [PATTERNS[name] for name in names])
    if pattern:
        return _from_own_pattern(ids, prefixes, pattern)
    labels = _match(ids, prefixes, [expression for name, expression in PATTERNS.items() if name not in _OPENGAIT])
    if not any(labels) and _holds_a_pickle(places.join(root, ids[0])):
        return _match(ids, [""], [PATTERNS[name] for name in _OPENGAIT])
    return labels


def _from_own_pattern(ids: Sequence[str], prefixes: Sequence[str], pattern: str) -> list[Labels]:
    """The prefixes count only if no id is long enough, or a stray sequence would take the root's name as a label."""
    expressions = [_as_expression(pattern)]
    labels = _match(ids, [""], expressions)
    if not any(labels):
        labels = _match(ids, prefixes, expressions)
    without_suffix = re.sub(r"\.\w+$", "", pattern)  # ids have no suffix
    if not any(labels) and without_suffix != pattern:
        return _from_own_pattern(ids, prefixes, without_suffix)
    return labels


def _match(ids: Sequence[str], prefixes: Sequence[str], expressions: Sequence[str]) -> list[Labels]:
    """Each id's labels from the first expression that fits the end of its path, with the first prefix that allows."""
    endings = [re.compile(f"/{expression}$") for expression in expressions]

    def labels_of(id: str) -> Labels:
        for prefix in prefixes:
            path = f"{prefix}/{id}"
            for ending in endings:
                match = ending.search(path)
                if match:
                    return {name: value or _ONLY_TAKE for name, value in match.groupdict().items() if value is not None}
        return {}

    return [labels_of(id) for id in ids]


def _as_expression(pattern: str) -> str:
    """A user's pattern as a regular expression. A label that it names twice must have one value."""
    texts, names = _split_pattern(pattern)
    literals = [re.escape(text).replace(r"\*", "[^/]*") for text in texts]
    expression = literals[0]
    for index, name in enumerate(names):
        is_repeat = name in names[:index]
        expression += f"(?P={name})" if is_repeat else f"(?P<{name}>[^/]+?)"
        expression += literals[index + 1]
    return expression


def _split_pattern(pattern: str) -> tuple[list[str], list[str]]:
    """The texts before, between and after a pattern's labels, and the labels' names."""
    tidied = as_id(pattern).replace("\\", "/").strip().strip("/")
    parts = re.split(r"\{([^{}]*)\}", tidied)
    texts = parts[::2]
    names = [name.strip() for name in parts[1::2]]
    has_stray_brace = any("{" in text or "}" in text for text in texts)
    if not names or has_stray_brace or not all(name.isidentifier() for name in names):
        raise InputError(
            f"{pattern!r} is not a pattern. Give one such as '{{subject}}/{{condition}}-{{take}}/{{view}}', "
            f"or one of {', '.join(PATTERNS)}."
        )
    if "" in texts[1:-1]:
        raise InputError(f"In the pattern {pattern!r}, nothing marks where one label stops and the next starts.")
    return texts, names


def _real_path(path: str) -> str:
    return path if places.is_url(path) else os.path.realpath(path)


def _own_id(path: str) -> str:
    """The id that a sequence has when it is the root itself."""
    _, name = places.split(path)
    return as_id(stem_of(name))


def _holds_a_pickle(folder: str) -> bool:
    try:
        _, file_names = places.list_names(folder)
    except OSError:
        return False
    return any(name.endswith(PICKLE) for name in file_names)
