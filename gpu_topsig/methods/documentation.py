"""Writes a parameter set's declarations into docstrings and into the command's help."""

import re
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import Field, fields
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

from gpu_topsig.methods.parameters import Parameters, field_types
from gpu_topsig.methods.settings import as_text

Documented = TypeVar("Documented")

WIDTH = 100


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
    meaning = textwrap.fill(_meaning(declared), WIDTH, initial_indent="    ", subsequent_indent="    ")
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
