"""Settings as text, in the form that `--set` takes."""

import re
from collections.abc import Iterable, Mapping

from gpu_topsig.errors import InputError

_VALUE = r"(\s*\[[^\[\]]*\]\s*|[^\[\],]+)"  # a list in brackets, or text with no bracket or comma
_VALUES = re.compile(f"({_VALUE}(,{_VALUE})*)?")
_NEXT_VALUE = re.compile(r"\[[^\]]*\]|[^,\s][^,]*")


def parse_settings(texts: Iterable[str]) -> dict[str, list[str | tuple[str, ...]]]:
    """Each setting's values. Commas part them, and brackets make one value that is a tuple.

    >>> parse_settings(["windows=16,24", "planes=[left,top]"])
    {'windows': ['16', '24'], 'planes': [('left', 'top')]}
    """
    settings: dict[str, list[str | tuple[str, ...]]] = {}
    for text in texts:
        name, equals, values = (part.strip() for part in text.partition("="))
        if not (name and equals and _VALUES.fullmatch(values)):
            raise InputError(f"{text!r} is not KEY=VALUE, KEY=VALUE,VALUE or KEY=[ITEM,ITEM].")
        listed = _NEXT_VALUE.findall(values) or [""]
        settings.setdefault(name, []).extend(_parse_value(value) for value in listed)
    return settings


def _parse_value(text: str) -> str | tuple[str, ...]:
    if not text.startswith("["):
        return text.strip()
    items = (item.strip() for item in text[1:-1].split(","))
    return tuple(item for item in items if item)


def describe(settings: Mapping[str, object]) -> str:
    """The settings as `--set` takes them.

    >>> describe({"invert": True, "planes": ("left", "top")})
    'invert=true planes=[left,top]'
    """
    return " ".join(f"{name}={as_text(value)}" for name, value in settings.items())


def as_text(value: object) -> str:
    """One value as `--set` takes it."""
    if isinstance(value, tuple | list):
        return f"[{','.join(map(as_text, value))}]"
    if isinstance(value, bool | None):
        return str(value).lower()
    return str(value)
