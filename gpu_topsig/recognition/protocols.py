"""Protocols say which sequences are enrolled, and which are probes. The named ones are in `gpu_topsig/protocols`."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from types import UnionType
from typing import Final, Literal, TypeAlias

from gpu_topsig.errors import InputError, suggestion
from gpu_topsig.methods.parameters import Settings
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.filters import Filter, labels_named
from gpu_topsig.recognition.matchers.base import NEAREST, NEIGHBOUR, TEMPLATE, Nearest
from gpu_topsig.recognition.splits import LEAVE_ONE_OUT, Splitter, splitter_from
from gpu_topsig.recognition.templates import SUBJECT, usual_target

NAMED = Path(__file__).parents[1] / "protocols"
LONGEST_QUOTE = 200  # characters of a faulty line

# What a matcher learns from: classes other than the probe's, each split's gallery, or what passes a filter.
TrainChoice: TypeAlias = Literal["others", "gallery"] | Filter
OTHERS: Final = "others"
GALLERY: Final = "gallery"

# A protocol comes from a user's file, so its types are checked. Filters are checked when they are used.
KEY_TYPES: dict[str, type | UnionType] = {
    "name": str,
    "description": str,
    "target": str,
    "person": str,
    "nearest": str,
    "across": str | None,
    "within": str | None,
    "method": str | None,
    "report_by": list | None,
    "never_average": list | None,
    "parameters_for": list | None,
    "require_parameters": bool,
    "folds": int,
    "parameters": Mapping,
    "split": Mapping,
}
LISTS_OF_LABELS = ("report_by", "never_average")


@dataclass(frozen=True)
class Protocol:
    """The rules of an evaluation. Its fields are the keys of a protocol's TOML file."""

    name: str = "custom"
    description: str = ""
    target: str = SUBJECT  # the label to recognise. An empty one stands for the `usual_target`
    person: str = SUBJECT  # the label that tells people apart, for intervals and for picking from a grid
    report_by: list[str] | None = None  # by default "condition", if there is such a label
    nearest: Nearest = TEMPLATE
    across: str | None = None  # a label, such as "view", whose values are enrolled in turn and probed from the rest
    within: str | None = None  # a label, such as "view", each of whose values is enrolled and probed by itself
    train: TrainChoice = None
    folds: int = 5  # how many groups the classes are dealt into, when a matcher learns from OTHERS
    method: str | None = None  # whose `parameters` these are; by default the store's
    parameters: Mapping[str, object] = field(default_factory=dict)
    parameters_for: list[str] | None = None  # the matchers that need those parameters; by default all
    require_parameters: bool = True  # if false, a store that lacks them is scored as it is, with a note
    select: Filter = None  # the sequences that take part
    gallery: Filter = None  # those that may be enrolled
    probe: Filter = None  # those that may be probes
    split: Settings = field(default_factory=dict)  # as `splitter_from` takes it
    never_average: list[str] | None = None  # labels whose values each get a template; by default "view"
    original: Protocol | None = field(default=None, repr=False, compare=False)  # as it was before any change; no key

    def __post_init__(self) -> None:
        for name, kind in KEY_TYPES.items():
            value = getattr(self, name)
            if not isinstance(value, kind):
                raise InputError(f"A protocol's {name} cannot be {value!r}.")
        for key in LISTS_OF_LABELS:
            if not all(isinstance(name, str) for name in getattr(self, key) or []):
                raise InputError(f"{key} must list labels, not {getattr(self, key)}.")
        if self.nearest not in NEAREST:
            raise InputError(f"nearest must be {' or '.join(NEAREST)}, not {self.nearest!r}.")
        if isinstance(self.train, str) and self.train not in (OTHERS, GALLERY):
            raise InputError(f"train must be {OTHERS!r}, {GALLERY!r} or a filter, not {self.train!r}.")
        if self.across is not None and self.across == self.within:
            raise InputError(f"A protocol cannot be both across and within {self.across}.")
        if self.folds < 2:
            raise InputError(f"folds must be 2 or more, not {self.folds}.")
        splitter_from(self.split)  # so that a faulty split is refused at once

    def grouped(self, label: str | None) -> Protocol:
        """The same protocol, leaving out each value of a label in turn."""
        if label is None:
            return self
        if self.split.get("kind", LEAVE_ONE_OUT) != LEAVE_ONE_OUT:
            raise InputError(f"{self.name} has its own splits. A group is for leave-one-group-out.")
        return replace(self, split={"kind": LEAVE_ONE_OUT, "label": label}, original=self.original or self)

    def for_collection(self, collection: Collection) -> Protocol:
        """The same protocol, with the collection's usual target if it names none.

        A label that tells the gallery from the probes cannot be what they have in common.
        """
        if self.target:
            return self
        usual = usual_target(collection)
        splits_by_it = usual in labels_named(self.gallery) | labels_named(self.probe)
        return replace(self, target=usual if usual and not splits_by_it else SUBJECT)

    def as_named(self) -> Protocol:
        """The rules that its name stands for. A name that comes with the package always stands for that protocol."""
        if self.name in named_protocols():
            return load_protocol(self.name)
        return self.original or self

    @property
    def splitter(self) -> Splitter:
        """What divides the sequences into galleries and probes."""
        return splitter_from(self.split)

    @property
    def training(self) -> TrainChoice:
        """What a matcher learns from. By default it is other people if people are recognised, and else the gallery."""
        if self.train:
            return self.train
        return OTHERS if self.target == self.person else GALLERY


# A protocol's name, a TOML file, a mapping of the same keys, or a protocol.
ProtocolChoice: TypeAlias = str | os.PathLike[str] | Mapping[str, object] | Protocol


def named_protocols() -> dict[str, Path]:
    """The files of the protocols that come with the package, by name."""
    paths = sorted(NAMED.glob("*.toml"), key=lambda path: path.stem)
    return {path.stem: path for path in paths}


def load_protocol(choice: ProtocolChoice, **changes: object) -> Protocol:
    """The protocol that a user chose, with these `changes` to its keys. Those that are None are not made."""
    if isinstance(choice, Protocol):
        protocol = choice
    else:
        protocol = Protocol(**_checked(choice if isinstance(choice, Mapping) else _read_toml(_find_file(choice))))
    made = _checked({name: value for name, value in changes.items() if value is not None})
    return replace(protocol, **made, original=protocol.original or protocol) if made else protocol


def _checked(settings: Mapping[str, object]) -> Settings:
    keys = [key.name for key in fields(Protocol) if key.name != "original"]
    unknown = [name for name in settings if name not in keys]
    if unknown:
        hint = suggestion(unknown[0], keys)
        raise InputError(f"A protocol has no key {unknown[0]!r}.{hint} Its keys are {', '.join(keys)}.")
    return _in_usual_form(dict(settings))


def _in_usual_form(settings: Settings) -> Settings:
    """Allow one label or a tuple where a list is meant, and the American spelling."""
    for key in LISTS_OF_LABELS:
        labels = settings.get(key)
        if isinstance(labels, str):
            settings[key] = [labels]
        elif isinstance(labels, tuple):
            settings[key] = list(labels)
    if settings.get("nearest") == "neighbor":
        settings["nearest"] = NEIGHBOUR
    return settings


def _find_file(choice: str | os.PathLike[str]) -> Path:
    known = named_protocols()
    if isinstance(choice, str) and choice in known:
        return known[choice]
    path = Path(choice).expanduser()
    if not path.is_file():
        name = os.fspath(choice)
        hint = suggestion(name, known)
        raise InputError(f"{name!r} is neither a file nor a protocol.{hint} The protocols are {', '.join(known)}.")
    return path


def _read_toml(path: Path) -> Settings:
    try:
        text = path.read_text("utf-8-sig")
        return {"name": path.stem} | tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text, which TOML must be: {error}.") from error
    except tomllib.TOMLDecodeError as error:
        quote = _quote_faulty_line(text, error)
        raise InputError(f'{path} is not TOML: {error}.{quote} Lines look like view = "090".') from error


def _quote_faulty_line(text: str, error: tomllib.TOMLDecodeError) -> str:
    """A sentence that quotes the line that the error names, in ASCII so that invisible characters show."""
    place = re.search(r"\(at line (\d+),", str(error))
    if not place:
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    return f" The line is {line[:LONGEST_QUOTE]!a}."
