"""Protocols: which sequences are enrolled, and which are probes. The named ones are in `gpu_topsig/protocols`."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeAlias

from gpu_topsig.errors import InputError
from gpu_topsig.recognition.filters import Filter
from gpu_topsig.recognition.matchers.base import NEAREST, TEMPLATE
from gpu_topsig.recognition.splits import LEAVE_ONE_OUT, Splitter, splitter_from

NAMED = Path(__file__).parents[1] / "protocols"
OTHERS, GALLERY = "others", "gallery"


@dataclass(frozen=True)
class Protocol:
    name: str = "custom"
    description: str = ""
    target: str = "subject"  # the label to recognise
    person: str = "subject"  # the label that tells people apart, for intervals and for picking from a grid
    report_by: list[str] | None = None  # by default "condition", if there is such a label
    nearest: str = TEMPLATE
    across: str | None = None  # a label, such as "view", whose values are enrolled in turn and probed from the rest
    train: Filter | str = None  # what a matcher learns from: OTHERS, GALLERY or a filter
    folds: int = 5  # for OTHERS
    method: str | None = None  # whose `parameters` these are; by default the store's
    parameters: Mapping[str, Any] = field(default_factory=dict)
    select: Filter = None
    gallery: Filter = None
    probe: Filter = None
    split: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        kinds: dict[str, Any] = dict.fromkeys(["name", "description", "target", "person", "nearest"], str)
        kinds |= {
            "across": str | None,
            "method": str | None,
            "report_by": list | None,
            "folds": int,
            "parameters": Mapping,
            "split": Mapping,
        }
        for name, kind in kinds.items():
            if not isinstance(getattr(self, name), kind):
                raise InputError(f"A protocol's {name} cannot be {getattr(self, name)!r}.")
        if not all(isinstance(name, str) for name in self.report_by or []):
            raise InputError(f"report_by must list labels, not {self.report_by}.")
        if self.nearest not in NEAREST:
            raise InputError(f"nearest must be {' or '.join(NEAREST)}, not {self.nearest!r}.")
        if isinstance(self.train, str) and self.train not in (OTHERS, GALLERY):
            raise InputError(f"train must be {OTHERS!r}, {GALLERY!r} or a filter, not {self.train!r}.")
        if self.folds < 2:
            raise InputError(f"folds must be 2 or more, not {self.folds}.")
        splitter_from(self.split)

    def grouped(self, label: str | None) -> Protocol:
        """The same, leaving out each value of a label in turn."""
        if label is None:
            return self
        if self.split.get("kind", LEAVE_ONE_OUT) != LEAVE_ONE_OUT:
            raise InputError(f"{self.name} has its own splits. A group is for leave-one-group-out.")
        return replace(self, split={"kind": LEAVE_ONE_OUT, "label": label})

    @property
    def splitter(self) -> Splitter:
        return splitter_from(self.split)

    @property
    def training(self) -> Filter | str:
        """A matcher that tells people apart learns from other people. One for actions learns from the gallery."""
        return self.train or (OTHERS if self.target == self.person else GALLERY)


ProtocolChoice: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Protocol


def named_protocols() -> dict[str, Path]:
    return {path.stem: path for path in sorted(NAMED.glob("*.toml"), key=lambda path: path.stem)}


def load_protocol(choice: ProtocolChoice, **changes: Any) -> Protocol:
    """From a name, a TOML file, or a mapping of the same keys. Changes that are None are not made."""
    if isinstance(choice, Protocol):
        choice = vars(choice)
    settings = dict(choice) if isinstance(choice, Mapping) else _read(choice)
    settings |= {name: value for name, value in changes.items() if value is not None}
    keys = [key.name for key in fields(Protocol)]
    for name in settings.keys() - keys:
        raise InputError(f"A protocol has no key {name!r}. Its keys are {', '.join(keys)}.")
    if isinstance(by := settings.get("report_by"), str | tuple):
        settings["report_by"] = [by] if isinstance(by, str) else list(by)
    if settings.get("nearest") == "neighbor":
        settings["nearest"] = "neighbour"
    return Protocol(**settings)


def _read(choice: str | os.PathLike[str]) -> dict[str, Any]:
    known = named_protocols()
    path = known[choice] if isinstance(choice, str) and choice in known else Path(choice).expanduser()
    if not path.is_file():
        raise InputError(f"{os.fspath(choice)!r} is neither a file nor a protocol. Those are {', '.join(known)}.")
    try:
        text = path.read_text("utf-8-sig")
        return {"name": path.stem} | tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text, which TOML must be: {error}.") from error
    except tomllib.TOMLDecodeError as error:
        lines = [text.split("\n")[int(number) - 1][:200] for number in re.findall(r"\(at line (\d+),", str(error))]
        shown = "".join(f" The line is {line!a}." for line in lines)
        raise InputError(f'{path} is not TOML: {error}.{shown} Lines look like view = "090".') from error
