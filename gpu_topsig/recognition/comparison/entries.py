"""The ways in which a user names what to compare."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from gpu_topsig.errors import InputError
from gpu_topsig.methods.parameters import Settings
from gpu_topsig.methods.settings import parse_settings
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.matchers import MatcherChoice
from gpu_topsig.recognition.matchers.base import Matcher

# A matcher, text such as "angle part=legs", signatures from elsewhere, or a mapping of any of those and settings.
EntryChoice: TypeAlias = MatcherChoice | Collection | Mapping[str, Any]
# One of those, several, or several by their titles.
EntryChoices: TypeAlias = EntryChoice | Iterable[EntryChoice]

BEFORE_SETTING = re.compile(r"\s+(?=\w+=)")


@dataclass(frozen=True)
class Entry:
    """One thing to compare. It becomes several rows if several configurations or options fit it."""

    matcher: MatcherChoice = None
    title: str | None = None
    settings: Settings = field(default_factory=dict)  # the matcher's options, and parameters of the store
    collection: Collection | None = None  # signatures from elsewhere, in place of the store's


def entries_from(choices: EntryChoices) -> list[Entry]:
    """What `compare` was given, in order."""
    if isinstance(choices, Mapping):
        entries = [_entry(choice, str(title)) for title, choice in choices.items()]
    elif isinstance(choices, Iterable) and not isinstance(choices, str):
        entries = [_entry(choice) for choice in choices]
    else:
        entries = [_entry(choices)]
    if not entries:
        raise InputError("There is nothing to compare. Name some matchers.")
    return entries


def _entry(choice: object, title: str | None = None) -> Entry:
    if isinstance(choice, Collection):
        choice = {"collection": choice}
    settings: Settings = dict(choice) if isinstance(choice, Mapping) else {"matcher": choice}
    title = settings.pop("title", title)
    collection = settings.pop("collection", None)
    matcher = settings.pop("matcher", None)
    settings |= settings.pop("options", {})
    if isinstance(matcher, str) and not os.path.isfile(matcher):
        matcher, *texts = BEFORE_SETTING.split(matcher.strip())
        settings |= parse_settings(texts)
    if not _is_matcher_choice(matcher) or not isinstance(collection, Collection | None):
        raise InputError(
            f"A row cannot be {choice!r}. Give a matcher, a Collection, text such as 'angle part=legs', "
            "or a dictionary such as {'matcher': 'angle', 'part': 'legs'}."
        )
    return Entry(matcher, title, settings, collection)


def _is_matcher_choice(choice: object) -> bool:
    if isinstance(choice, type):
        return issubclass(choice, Matcher)
    return isinstance(choice, str | os.PathLike | Matcher | None)
