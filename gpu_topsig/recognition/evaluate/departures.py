"""How an evaluation departs from the protocol that it is named after, so that the name never misleads."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.methods.parameters import describe
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.evaluate.protocols import Protocol
from gpu_topsig.recognition.evaluate.selection import Participants
from gpu_topsig.recognition.sequences import SequenceSet

FILTER_KEYS = ("select", "gallery", "probe", "train")  # a protocol's keys that may hold a filter
NOT_RULES = ("name", "description", "original", "measures", "strangers", "partition")  # a partition shows in filters


def departures_from_rules(participants: Participants, select: filters.Filter) -> list[str]:
    """Each option that has changed the protocol's rules or its sequences, so that its name no longer fits the rates."""
    collection, protocol = participants.collection, participants.protocol
    original = protocol.as_named().for_collection(collection)
    keys = [key.name for key in fields(Protocol) if key.name not in NOT_RULES]
    changes = [(key, getattr(protocol, key)) for key in keys if _differs(collection, key, protocol, original)]
    called_for = collection.ok & filters.matching(collection, protocol.select)
    narrowed = filters.matching(collection, select) & filters.eligible(collection, select)
    if select is not None and (narrowed != collection.current)[called_for].any():
        changes.append(("select", select))
    if np.any(participants.left_out.get(collection.method.short_means, False)):
        changes.append(("short", "drop"))
    return [f"{key} {in_words(value)}" for key, value in changes]


def departures_from_parameters(collection: SequenceSet, protocol: Protocol, matcher_name: str) -> list[str]:
    """The collection's parameters that are not those that the protocol asks for."""
    applies = protocol.method in (None, collection.method.name)
    if not applies or (protocol.parameters_for is not None and matcher_name not in protocol.parameters_for):
        return []
    own = collection.parameters.settings()
    asked = collection.method.parameters.coerce(
        {name: protocol.parameters[name] for name in protocol.parameters if name in own}
    )
    return [describe({name: own[name]}) for name, value in asked.items() if own[name] != value]


def _differs(collection: SequenceSet, key: str, protocol: Protocol, original: Protocol) -> bool:
    """Filters are the same if they pass the same sequences, however they are written."""
    if getattr(protocol, key) is getattr(original, key):
        return False
    ours, theirs = (one.training if key == "train" else getattr(one, key) for one in (protocol, original))
    if key in FILTER_KEYS and not isinstance(ours, str) and not isinstance(theirs, str):
        try:
            disputed = filters.matching(collection, ours) != filters.matching(collection, theirs)
        except InputError:  # the protocol's own filter names a label that these sequences lack
            return True
        return bool(disputed[collection.ok].any())
    return bool(ours != theirs)


def in_words(value: object) -> str:
    """A filter, or any other key's value, much as it is typed in the shell."""
    if isinstance(value, Mapping):
        return " ".join(_condition_in_words(name, condition) for name, condition in value.items()) or "none"
    if np.iterable(value) and not isinstance(value, str):
        items = list(value)
        separator = " or " if any(isinstance(item, Mapping) for item in items) else ","
        more = f" and {len(items) - filters.SHOWN:,} more" if len(items) > filters.SHOWN else ""
        return separator.join(map(in_words, items[: filters.SHOWN])) + more or "none"
    return str(value)


def _condition_in_words(name: str, condition: object) -> str:
    operators = condition if isinstance(condition, Mapping) else {"in": condition}
    signs = {"in": "=", "except": "!="}
    return " ".join(f"{name}{signs.get(key, f' {key} ')}{in_words(operand)}" for key, operand in operators.items())
