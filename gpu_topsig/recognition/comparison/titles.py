"""Names a comparison's rows. A title shows the settings that set its row apart, and no others."""

import os
from collections.abc import Sequence
from itertools import count

from gpu_topsig.methods.parameters import Settings
from gpu_topsig.methods.settings import describe
from gpu_topsig.recognition.comparison.rows import Row
from gpu_topsig.recognition.matchers import matchers_for


def titled(rows: Sequence[Row]) -> dict[str, Row]:
    """The rows by their titles. A title that is taken gains a number."""
    by_title: dict[str, Row] = {}
    for row in rows:
        title = _title(row, rows)
        numbered = (title if number == 1 else f"{title} ({number})" for number in count(1))
        by_title[next(free for free in numbered if free not in by_title)] = row
    return by_title


def common_settings(rows: Sequence[Row]) -> Settings:
    """The store's parameters that are not defaults, and yet are in no title because all of the rows agree in them."""
    return {
        name: value
        for row in rows
        for name, value in _unusual_settings(row).items()
        if name not in [*row.matcher.Options.names(), *row.entry.settings] and not _varies(name, rows)
    }


def _title(row: Row, rows: Sequence[Row]) -> str:
    siblings = [other for other in rows if other.entry is row.entry]
    shown = {name for name in row.settings if _varies(name, siblings)}
    if row.entry.title is None:
        shown.update(row.entry.settings)
        shown.update(_unusual_settings(row).keys() - common_settings(rows))
    name = _name(row) if row.entry.title is None else row.entry.title
    settings = {name: value for name, value in row.settings.items() if name in shown}
    return f"{name} {describe(settings)}" if settings else str(name)


def _name(row: Row) -> str:
    matcher = row.matcher
    choice = row.entry.matcher
    if isinstance(choice, str | os.PathLike) and choice not in matchers_for(matcher.method):
        return os.path.basename(choice)
    if row.entry.collection is not None:
        return f"{matcher.name} from elsewhere"
    return f"fitted {matcher.name}" if matcher.state else matcher.name


def _unusual_settings(row: Row) -> Settings:
    defaults = row.matcher.method.parameters().settings() | row.matcher.Options().settings()
    return {name: value for name, value in row.settings.items() if value != defaults[name]}


def _varies(name: str, rows: Sequence[Row]) -> bool:
    return len({row.settings[name] for row in rows if name in row.settings}) > 1
