"""Labels from the paths of sequences, and from a table."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from gpu_topsig.errors import InputError
from gpu_topsig.readers import places
from gpu_topsig.readers.files import as_id
from gpu_topsig.readers.label_tables import Labels, find_table, join_table, read_table
from gpu_topsig.readers.names import PICKLE, stem_of

__all__ = ["PATTERNS", "FoundLabels", "Labels", "find_labels", "gather_labels"]

# Each is matched against the end of a sequence's path. The first that fits gives the labels.
PATTERNS = {
    "casia-b": r"(?P<subject>\d{3})[/-](?P<condition>nm|bg|cl)-(?P<take>\d\d)[/-](?P<view>\d{3})",
    "casia-c": r"(?P<subject>\d{3})/(?P<condition>fn|fb|fq|fs)(?P<take>\d\d)",
    "casia-a": r"(?P<subject>[a-z]+)/(?P<view>00|45|90)_(?P<take>\d)",
    "oumvlp": r"Silhouette_(?P<view>\d{3})-(?P<take>\d\d)/(?P<subject>\d{5})",
    "grew": r"(?P<split>train|gallery|probe)/(?:(?<=test/probe/)|(?<!probe/)(?P<subject>\d+)/)(?P<take>[^/]+)",
    "gait3d": r"(?P<subject>\d{4})/camid(?P<view>\d+)_videoid(?P<video>\d+)/seq(?P<take>\d+)",
    "weizmann": r"(?P<subject>[a-z]+)_(?P<action>bend|jack|p?jump|run|side|skip|walk|wave[12])(?P<take>\d?)",
    "opengait": r"(?P<subject>[^/]+)/(?P<condition>[^/]+?)(?:-(?P<take>\d+))?/(?P<view>[^/]+)",
}
_FITS_ANYTHING = "opengait"


class FoundLabels(NamedTuple):
    """Each id's labels. What a known layout only suggests gives way to anything that the user has ever given."""

    guessed: list[Labels]
    given: list[Labels]

    def over(self, position: int, earlier: Labels) -> Labels:
        """One id's labels, when it already had some."""
        layers = [labels for labels in (self.guessed[position], earlier, self.given[position]) if labels]
        return layers[0] if len(layers) == 1 else {name: value for labels in layers for name, value in labels.items()}

    def with_ingested(self, brought: list[Labels]) -> "FoundLabels":
        """A mask store's labels count as given where they are not what its ids suggest."""
        given = [
            {name: value for name, value in labels.items() if value != guessed.get(name)} | newer
            for labels, guessed, newer in zip(brought, self.guessed, self.given, strict=True)
        ]
        return FoundLabels(brought, given)


def find_labels(ids: Sequence[str], root: str, pattern: str | None = None, table: str | None = None) -> list[Labels]:
    found = gather_labels(ids, root, pattern, table)
    return [found.over(position, {}) for position in range(len(ids))]


def gather_labels(ids: Sequence[str], root: str, pattern: str | None = None, table: str | None = None) -> FoundLabels:
    """Each id's labels: from `pattern`, else from a known layout, and then from a CSV file.

    The file is `table`, or else a `labels.csv` at the root.
    """
    if not ids:
        return FoundLabels([], [])
    labels = _from_paths(ids, root, pattern)
    if not any(labels) and list(ids) == [_name(root)]:  # a link to one sequence
        labels = _from_paths([_name(_real(root))], _real(root), pattern)
    if pattern and not any(labels):
        raise InputError(f"The pattern {pattern!r} fits no sequence; the first is {ids[0]!r}.")
    found = read_table(os.fspath(table)) if table else find_table(root, ids)
    none: list[Labels] = [{}] * len(ids)
    listed = none if found is None else join_table(found, ids, _paths_above(ids, root), labels)
    if pattern:
        return FoundLabels(none, [named | row if row else named for named, row in zip(labels, listed, strict=True)])
    return FoundLabels(labels, listed)


def _from_paths(ids: Sequence[str], root: str, pattern: str | None) -> list[Labels]:
    above = _paths_above(ids, root)
    if pattern and pattern not in PATTERNS:
        return _from_own_pattern(ids, above, pattern)
    names = [pattern] if pattern else [name for name in PATTERNS if name != _FITS_ANYTHING]
    labels = _match(ids, above, [PATTERNS[name] for name in names])
    if not pattern and not any(labels) and _is_opengait(ids[0], root):
        return _match(ids, [""], [PATTERNS[_FITS_ANYTHING]])
    return labels


def _real(path: str) -> str:
    return path if places.is_url(path) else os.path.realpath(path)


def _name(path: str) -> str:
    return as_id(stem_of(places.split(path)[1]))


def _paths_above(ids: Sequence[str], root: str) -> list[str]:
    """What comes before the ids, by the root's real name and by its given one. It may hold the subject's name."""
    paths = []
    for path in dict.fromkeys([_real(root), root]):
        *parents, name = map(stem_of, as_id(path).replace(os.sep, "/").split("/"))
        if path.endswith(f"/{name}/{name}{PICKLE}"):  # OpenGait's view/view.pkl
            parents.pop()
        is_file = not path.endswith(name) or len(ids) == 1  # the id of a lone sequence is its own name
        repeated = is_file and ids[0].partition("/")[0] == name
        paths.append("/".join(parents if repeated else [*parents, name]))
    return paths


def _match(ids: Sequence[str], above: Sequence[str], expressions: Sequence[str]) -> list[Labels]:
    searches = [re.compile(f"/{expression}$").search for expression in expressions]
    trials = [(f"{path}/", search) for path in above for search in searches]
    labels: list[Labels] = []
    for id in ids:
        match = next(filter(None, (search(path + id) for path, search in trials)), None)
        # Weizmann numbers a take only where there are several.
        labels.append({name: v or "1" for name, v in match.groupdict().items() if v is not None} if match else {})
    return labels


def _from_own_pattern(ids: Sequence[str], above: Sequence[str], pattern: str) -> list[Labels]:
    """The root's own name counts only if no id is long enough, or a stray sequence would take it as a label."""
    expressions = [_expression(pattern)]
    for paths in ([""], above):
        if any(labels := _match(ids, paths, expressions)):
            return labels
    without_suffix = re.sub(r"\.\w+$", "", pattern)
    return labels if without_suffix == pattern else _from_own_pattern(ids, above, without_suffix)


def _expression(pattern: str) -> str:
    parts = re.split(r"\{([^{}]*)\}", as_id(pattern).replace("\\", "/").strip().strip("/"))
    names = [name.strip() for name in parts[1::2]]
    if not names or not all(map(str.isidentifier, names)) or re.search("[{}]", "".join(parts[::2])):
        raise InputError(
            f"{pattern!r} is not a pattern. Give one such as '{{subject}}/{{condition}}-{{take}}/{{view}}', "
            f"or one of {', '.join(PATTERNS)}."
        )
    if "" in parts[2:-1:2]:
        raise InputError(f"In the pattern {pattern!r}, nothing marks where one label stops and the next starts.")
    groups = [f"(?P={name})" if name in names[:at] else f"(?P<{name}>[^/]+?)" for at, name in enumerate(names)]
    texts = [re.escape(text).replace(r"\*", "[^/]*") for text in parts[::2]]
    return "".join(text + group for text, group in zip(texts, [*groups, ""], strict=True))


def _is_opengait(id: str, root: str) -> bool:
    """Its layout is any three folders, so only the pickle in them tells it from others."""
    try:
        return any(name.endswith(PICKLE) for name in places.list_names(places.join(root, id))[1])
    except OSError:
        return False
