"""Parameter sets: frozen dataclasses, built from keywords or from the text of `--set`."""

import numbers
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from functools import cache
from itertools import product
from types import NoneType, UnionType
from typing import Any, Self, get_args, get_origin, get_type_hints

import numpy as np

from gpu_topsig.errors import InputError

MAX_CONFIGURATIONS = 10_000
TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_VALUE = r"(\s*\[[^\[\]]*\]\s*|[^\[\],]+)"
_field_types: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


@dataclass(frozen=True)
class Parameters:
    """Fields may be `bool`, `int`, `float`, `str`, a tuple of one of those, or any of them or None."""

    @classmethod
    def coerce(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        """These settings, as the types of the fields that they name."""
        kinds = _field_types(cls)
        for name in settings.keys() - kinds.keys():
            raise InputError(f"Unknown parameter {name!r}. The parameters are {', '.join(cls.names())}.")
        return {name: _coerce(name, value, kinds[name]) for name, value in settings.items()}

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        return cls(**cls.coerce(settings))

    @classmethod
    def grid(cls, settings: Mapping[str, Any]) -> list[Self]:
        """Every combination. A list, range or array gives several values; a tuple is one."""
        axes = [list(value) if isinstance(value, list | range | np.ndarray) else [value] for value in settings.values()]
        size = np.prod([len(axis) for axis in axes], dtype=float)
        if not 0 < size <= MAX_CONFIGURATIONS:
            raise InputError(f"These settings make {size:,.0f} configurations; 1 to {MAX_CONFIGURATIONS:,} can run.")
        return list(dict.fromkeys(cls.of(dict(zip(settings, values, strict=True))) for values in product(*axes)))

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    def settings(self, without: Iterable[str] = ()) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in without}

    def require_range(self, name: str, lowest: float, highest: float) -> None:
        if not lowest <= getattr(self, name) <= highest:
            raise InputError(f"{name} must be from {lowest:,} to {highest:,}, not {getattr(self, name)}.")

    def require_choice(self, name: str, choices: Iterable[str]) -> None:
        if getattr(self, name) not in choices:
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}.")


def parse_settings(texts: Iterable[str]) -> dict[str, list[Any]]:
    """`KEY=a,b` gives two values, and `KEY=[a,b]` one value that is a tuple."""
    settings: dict[str, list[Any]] = {}
    for text in texts:
        name, equals, values = (part.strip() for part in text.partition("="))
        if not (name and equals and re.fullmatch(f"({_VALUE}(,{_VALUE})*)?", values)):
            raise InputError(f"{text!r} is not KEY=VALUE, KEY=VALUE,VALUE or KEY=[ITEM,ITEM].")
        for value in re.findall(r"\[[^\]]*\]|[^,\s][^,]*", values) or [""]:
            listed = tuple(item.strip() for item in value[1:-1].split(",") if item.strip())
            settings.setdefault(name, []).append(listed if value.startswith("[") else value.strip())
    return settings


def describe(settings: Mapping[str, Any]) -> str:
    """The settings as `--set` takes them."""
    return " ".join(f"{name}={_as_text(value)}" for name, value in settings.items())


def _as_text(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{','.join(map(_as_text, value))}]"
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def _coerce(name: str, value: Any, kind: Any) -> Any:
    if isinstance(kind, UnionType):
        if value is None or (isinstance(value, str) and value.lower() == "none"):
            return None
        return _coerce(name, value, next(option for option in get_args(kind) if option is not NoneType))
    if get_origin(kind) is tuple:
        items = value if isinstance(value, tuple | list) else [value]
        return tuple(_coerce(name, item, get_args(kind)[0]) for item in items)
    try:
        if kind is bool:
            return TRUTHS[str(value).lower()]
        if isinstance(value, str) or (kind is not str and isinstance(value, numbers.Real) and kind(value) == value):
            return kind(value)
    except (KeyError, ValueError, OverflowError):
        pass
    wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}[kind]
    raise InputError(f"{name} must be {wanted}, not {value!r}.")
