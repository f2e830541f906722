"""Parameter sets: frozen dataclasses, each field of which is declared once with its default, meaning and range.

Docstrings, the command's help and the text of `--set` are all made from those declarations.
"""

import math
import numbers
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, asdict, dataclass, field, fields
from functools import cache
from itertools import product
from types import NoneType, UnionType
from typing import Any, Literal, Self, TypeAlias, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np

from gpu_topsig.errors import InputError, require_choice, suggestion
from gpu_topsig.readers.excerpts import LEAST_QUALITY, Excerpt

MAX_CONFIGURATIONS = 10_000
LAST_FRAME = 2**31 - 1
DOCSTRING_WIDTH = 100
TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}

_VALUE = r"(\s*\[[^\[\]]*\]\s*|[^\[\],]+)"  # a list in brackets, or text with no bracket or comma
_VALUES = re.compile(f"({_VALUE}(,{_VALUE})*)?")
_NEXT_VALUE = re.compile(r"\[[^\]]*\]|[^,\s][^,]*")

# Parameters' values by name. Their types are those of the fields that they name.
Settings: TypeAlias = dict[str, Any]

Value = TypeVar("Value")
Documented = TypeVar("Documented")

field_types: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def parameter(
    default: Value, meaning: str, *, within: tuple[float, float] | None = None, formerly: Value | None = None
) -> Value:
    """Declare a field of a `Parameters` class.

    Parameters
    ----------
    default : bool, int, float, str, tuple or None
        Its value when the user gives none.
    meaning : str
        A sentence or two, which docstrings and `topsig run --help` show.
    within : (float, float), optional
        The least and the greatest value that is allowed.
    formerly : optional
        What earlier versions of the method did by default, if that differs. Stores and saved matchers that
        record no value for this field have this one.

    Returns
    -------
    dataclasses.Field
        To assign to the field in the class's body.

    Examples
    --------
    >>> parameter(8, "How many bins to count in.", within=(1, 100)).default
    8
    """
    return cast(Value, field(default=default, metadata={"meaning": meaning, "within": within, "formerly": formerly}))


@dataclass(frozen=True)
class Parameters:
    """The base of a method's parameters and of a matcher's options. Subclasses are frozen dataclasses.

    A field is a `bool`, an `int`, a `float`, a `str`, a `Literal` of texts, a tuple of one of those, or one
    of the first four or None. A subclass that checks more in `__post_init__` calls this class's first.

    Examples
    --------
    >>> @dataclass(frozen=True)
    ... class Binning(Parameters):
    ...     bins: int = parameter(8, "How many bins to count in.", within=(1, 100))
    >>> Binning.grid({"bins": [4, "16"]})
    [Binning(bins=4), Binning(bins=16)]
    """

    def __post_init__(self) -> None:
        types = field_types(type(self))
        for declared in fields(self):
            value = getattr(self, declared.name)
            if get_origin(types[declared.name]) is Literal:
                require_choice(declared.name, value, get_args(types[declared.name]))
            if declared.metadata.get("within") and value is not None:
                lowest, highest = declared.metadata["within"]
                if not lowest <= value <= highest:
                    raise InputError(f"{declared.name} must be from {lowest:,} to {highest:,}, not {value}.")

    @classmethod
    def names(cls) -> list[str]:
        """The fields' names, in order."""
        return [declared.name for declared in fields(cls)]

    @classmethod
    def require_known(cls, names: Iterable[str], other_keywords: Iterable[str] = ()) -> None:
        """Refuse any of `names` that is no field. The nearest field, or of `other_keywords`, is suggested."""
        known = cls.names()
        unknown = [name for name in names if name not in known]
        if unknown:
            hint = suggestion(unknown[0], [*known, *other_keywords])
            raise InputError(f"Unknown parameter {unknown[0]!r}.{hint} The parameters are {', '.join(known)}.")

    @classmethod
    def coerce(cls, settings: Mapping[str, object]) -> Settings:
        """These `settings`, as the types of the fields that they name. Text is read as `--set` gives it."""
        cls.require_known(settings)
        types = field_types(cls)
        return {name: _coerce(name, value, types[name]) for name, value in settings.items()}

    @classmethod
    def of(cls, settings: Mapping[str, object]) -> Self:
        """The parameters that have these `settings`, and defaults for the rest."""
        return cls(**cls.coerce(settings))

    @classmethod
    def former_defaults(cls) -> Settings:
        """The defaults of earlier versions, where they were other than today's."""
        formerly = {declared.name: declared.metadata.get("formerly") for declared in fields(cls)}
        return {name: value for name, value in formerly.items() if value is not None}

    @classmethod
    def recorded(cls, settings: Mapping[str, object]) -> Self:
        """The parameters that a file stands for, whose `settings` may be from before a field was added."""
        return cls.of(cls.former_defaults() | dict(settings))

    @classmethod
    def grid(cls, settings: Mapping[str, object]) -> list[Self]:
        """Every combination of `settings`. A list, a range or an array gives several values; a tuple is one."""
        axes = [list(value) if isinstance(value, list | range | np.ndarray) else [value] for value in settings.values()]
        size = math.prod(len(axis) for axis in axes)
        if not 0 < size <= MAX_CONFIGURATIONS:
            raise InputError(f"These settings make {size:,} configurations; 1 to {MAX_CONFIGURATIONS:,} can run.")
        combinations = (dict(zip(settings, values, strict=True)) for values in product(*axes))
        return list(dict.fromkeys(cls.of(combination) for combination in combinations))

    def with_current_defaults(self) -> Self:
        """What the command that once gave these parameters gives today: former defaults become the current ones."""
        outdated = [name for name, value in self.former_defaults().items() if getattr(self, name) == value]
        return type(self)(**self.settings(without=outdated))

    def settings(self, without: Iterable[str] = ()) -> Settings:
        """The values by name, apart from those named in `without`."""
        return {name: value for name, value in asdict(self).items() if name not in without}


@dataclass(frozen=True, kw_only=True)
class FootageParameters(Parameters):
    """Which frames are read, how the person is found in a video, and how good the masks must be."""

    start: int = parameter(0, "The first frame to read, counting from 0.", within=(0, LAST_FRAME))
    stop: int | None = parameter(None, "The frame to stop before. By default all are read.", within=(1, LAST_FRAME))
    segmenter: str = parameter(
        "",
        "What finds the person in a video: a .tflite or .onnx model file or, in Python, a function from an RGB "
        "picture to its mask. By default the person is what differs from the scene.",
    )
    least_quality: int = parameter(
        LEAST_QUALITY, "The quality, out of 100, below which a sequence is refused.", within=(0, 100)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.excerpt  # which checks itself

    @classmethod
    def coerce(cls, settings: Mapping[str, object]) -> Settings:
        """As for any parameters, but a segmenter in `settings` becomes a name that ends in its hash."""
        coerced = super().coerce({name: value for name, value in settings.items() if name != "segmenter"})
        if settings.get("segmenter") == "":
            coerced["segmenter"] = ""
        elif "segmenter" in settings:
            from gpu_topsig.readers.video.segmenters import name_segmenter  # late, since it brings in OpenCV

            coerced["segmenter"] = name_segmenter(settings["segmenter"])
        return coerced

    @property
    def excerpt(self) -> Excerpt:
        """What to look at."""
        return Excerpt(self.start, self.stop)


def _coerce(name: str, value: object, kind: Any) -> object:
    """`value` as the type `kind`, which is a field's annotation."""
    if isinstance(kind, UnionType):
        if value is None or (isinstance(value, str) and value.lower() == "none"):
            return None
        kind = next(option for option in get_args(kind) if option is not NoneType)
    if get_origin(kind) is tuple:
        items = value if isinstance(value, tuple | list) else [value]
        return tuple(_coerce(name, item, get_args(kind)[0]) for item in items)
    if get_origin(kind) is Literal:
        kind = str
    try:
        return _convert(value, kind)
    except (KeyError, ValueError, OverflowError):
        raise InputError(f"{name} must be {TYPE_NAMES[kind]}, not {value!r}.") from None


def _convert(value: object, kind: type) -> object:
    """Text is parsed. A number is converted only if that loses nothing."""
    if kind is bool:
        return TRUTHS[str(value).lower()]
    if isinstance(value, str):
        return kind(value)
    if kind is not str and isinstance(value, numbers.Real) and kind(value) == value:
        return kind(value)
    raise ValueError(value)


# Settings as text, in the form that `--set` takes


def parse_settings(texts: Iterable[str]) -> dict[str, list[str | tuple[str, ...]]]:
    """Each setting's values. Commas part them, as in `windows=16,24`, and `planes=[left,top]` is one tuple."""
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
    """The settings as `--set` takes them, such as `invert=true planes=[left,top]`."""
    return " ".join(f"{name}={as_text(value)}" for name, value in settings.items())


def as_text(value: object) -> str:
    """One value as `--set` takes it."""
    if isinstance(value, tuple | list):
        return f"[{','.join(map(as_text, value))}]"
    if isinstance(value, bool | None):
        return str(value).lower()
    return str(value)


# Docstrings and help


def documents(
    parameters: type[Parameters], only: Iterable[str] | None = None, *, marker: str = "{parameters}"
) -> Callable[[Documented], Documented]:
    """A decorator that puts NumPy-style entries for `parameters` in place of a docstring's line `marker`.

    `only` names the fields to list, where a function does not take them all.
    """
    names = parameters.names() if only is None else list(only)
    entries = "\n".join(_entry(parameters, declared) for declared in fields(parameters) if declared.name in names)

    def decorate(documented: Documented) -> Documented:
        line = re.compile(rf"^( *){re.escape(marker)}$", re.MULTILINE)
        documented.__doc__ = line.sub(lambda found: textwrap.indent(entries, found[1]), documented.__doc__ or "")
        return documented

    return decorate


def help_rows(parameters: type[Parameters]) -> list[tuple[str, str]]:
    """For each field: `name=default` as `--set` takes it, and what it means."""
    return [(f"{declared.name}={as_text(declared.default)}", _meaning(declared)) for declared in fields(parameters)]


def _entry(parameters: type[Parameters], declared: Field[object]) -> str:
    kind = _type_name(field_types(parameters)[declared.name])
    heading = f"{declared.name} : {kind}, default {declared.default!r}"
    meaning = textwrap.fill(_meaning(declared), DOCSTRING_WIDTH, initial_indent="    ", subsequent_indent="    ")
    return f"{heading}\n{meaning}"


def _meaning(declared: Field[object]) -> str:
    meaning = declared.metadata.get("meaning", "")
    if declared.metadata.get("within"):
        lowest, highest = declared.metadata["within"]
        return f"{meaning} From {lowest:,} to {highest:,}."
    return meaning


def _type_name(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return "{" + ", ".join(map(repr, get_args(kind))) + "}"
    if get_origin(kind) is tuple:
        return f"tuple of {_type_name(get_args(kind)[0])}"
    if isinstance(kind, UnionType):
        return f"{_type_name(get_args(kind)[0])} or None"
    return kind.__name__
