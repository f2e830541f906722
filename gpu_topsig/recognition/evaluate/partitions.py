"""OpenGait's partition files, which list the people to learn from, those to test and sometimes the probes."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from gpu_topsig.errors import InputError
from gpu_topsig.recognition.sequences import SequenceSet

TRAIN_SET = "TRAIN_SET"
TEST_SET = "TEST_SET"
PROBE_SET = "PROBE_SET"
FOLDERS = 3  # a probe is named by its last three folders, joined by hyphens


@dataclass(frozen=True)
class Partition:
    """What a file lists, as far as a collection has it, and as the collection spells it."""

    path: Path
    train: list[str]
    test: list[str]
    probes: list[str] | None  # the ids of inputs
    note: str


def read_partition(path: Path, collection: SequenceSet, person: str) -> Partition:
    """Find a file's names among the values of the label `person`, and among the inputs."""
    listed = _read_lists(path)
    train, test = (set(map(_unpadded, listed[key])) for key in (TRAIN_SET, TEST_SET))
    if train & test:
        raise InputError(f"{path} has {min(train & test)!r} in both {TRAIN_SET} and {TEST_SET}, which would leak.")
    people = sorted(set(collection.column(person)) - {""})
    trained, tested = ([one for one in people if _unpadded(one) in names] for names in (train, test))
    if not tested:
        raise InputError(f"{path} tests people such as {listed[TEST_SET][:2]}, but {person} has {people[:2]}.")
    note = f"Found, of what {path.name} lists: {len(tested):,} of {len(test):,} people to test"
    if PROBE_SET not in listed:
        return Partition(path, trained, tested, None, f"{note}.")

    wanted = set(listed[PROBE_SET])
    probes = [id for id in dict.fromkeys(collection.inputs) if "-".join(id.split("/")[-FOLDERS:]) in wanted]
    if not probes:
        raise InputError(
            f"{path} names probes such as {listed[PROBE_SET][:1]}, but ids look like {collection.ids[0]!r}. "
            "An id must end in the sequence's three folders, as in subject/type/view."
        )
    return Partition(path, trained, tested, probes, f"{note}, and {len(probes):,} of {len(wanted):,} probes.")


def _read_lists(path: Path) -> dict[str, list[str]]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"The partition file {path} cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"The partition file {path} is not JSON: {error}.") from error
    if not isinstance(content, dict) or not {TRAIN_SET, TEST_SET} <= content.keys():
        raise InputError(f"{path} is not a partition file, which has the lists {TRAIN_SET} and {TEST_SET}.")
    listed = {key: content[key] for key in (TRAIN_SET, TEST_SET, PROBE_SET) if key in content}
    for key, names in listed.items():
        if not isinstance(names, list) or not all(type(name) in (str, int) for name in names):
            raise InputError(f"In {path}, {key} must be a list of names.")
    return {key: [normalize("NFC", str(name).strip()) for name in names] for key, names in listed.items()}


def _unpadded(name: str) -> str:
    """Labels that have been numbers have lost their leading zeros."""
    return normalize("NFC", name).lstrip("0") or "0"
