"""Parameter sets: frozen dataclasses, each field of which is declared once with its default, meaning and range."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from itertools import product
from types import NoneType, UnionType
from typing import Any, Literal, Self, TypeAlias, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np

from gpu_topsig.errors import InputError, require_choice, suggestion

MAX_CONFIGURATIONS = 10_000
TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}

# Parameters' values by name. Their types are those of the fields that they name.
Settings: TypeAlias = dict[str, Any]

Value = TypeVar("Value")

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
                _require_range(declared.name, value, *declared.metadata["within"])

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


def _require_range(name: str, value: float, lowest: float, highest: float) -> None:
    if not lowest <= value <= highest:
        raise InputError(f"{name} must be from {lowest:,} to {highest:,}, not {value}.")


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
