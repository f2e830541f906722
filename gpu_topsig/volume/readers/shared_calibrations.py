"""One calibration for all the cameras, at a recording's root: Anipose's and Pose2Sim's TOML, or EasyMocap's YAML."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.volume.readers.calibrations import Parts, checked_values, numbers_in, opencv_nodes, refuse_fisheye

EASYMOCAP_FILES = ("intri.yml", "extri.yml", "intri.yaml", "extri.yaml")
_TOML_KEYS = {
    "matrix": "camera matrix",
    "distortions": "distortion",
    "rotation": "rotation",
    "translation": "translation",
}
# A key is one of these, then an underscore and the camera's name. Rot repeats R as a matrix.
_EASYMOCAP_KEYS = {"K": "camera matrix", "dist": "distortion", "R": "rotation", "Rot": "rotation", "T": "translation"}


def is_shared_calibration(name: str) -> bool:
    """Whether a file at a recording's root may calibrate its cameras. Pose2Sim and Anipose also keep a config.toml."""
    lower = name.lower()
    return lower in EASYMOCAP_FILES or (lower.endswith(".toml") and lower not in ("config.toml", "pyproject.toml"))


def read_shared(contents: Mapping[str, bytes]) -> dict[str, Parts]:
    """What these files say of each camera, by the name that they give it."""
    cameras: dict[str, Parts] = defaultdict(dict)
    for file, content in contents.items():
        text = content.decode("utf-8-sig", errors="replace")
        read = _read_toml if file.lower().endswith(".toml") else _read_easymocap
        for camera, parts in read(file, text):
            for part, values in parts.items():
                if not np.array_equal(cameras[camera].setdefault(part, values), values):
                    raise InputError(f"{camera} is given two different values for its {part}, the second in {file}.")
    return cameras


def parts_for(camera: str, others: Sequence[str], shared: Mapping[str, Parts]) -> Parts:
    """A camera's parts, if it has any. It goes by name and never by order, but cam1 may be called cam_01 or 1."""
    for simplify in (str, _plain, _numbers):
        names = [name for name in shared if simplify(name) == simplify(camera)]
        is_distinct = sum(simplify(other) == simplify(camera) for other in others) == 1
        if len(names) == 1 and is_distinct and simplify(camera):
            return shared[names[0]]
    return {}


def _plain(name: str) -> str:
    return re.sub(r"^cam(era)?|[\W_]", "", name.lower())


def _numbers(name: str) -> str:
    return " ".join(digits.lstrip("0") or "0" for digits in re.findall(r"\d+", name))


def _read_toml(file: str, text: str) -> Iterator[tuple[str, Parts]]:
    try:
        tables = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not a whole TOML file: {error}.") from error
    for key, table in tables.items():
        if not isinstance(table, dict) or "matrix" not in table:
            continue
        if table.get("fisheye"):
            refuse_fisheye(file)
        given = {part: _flat(table[name]) for name, part in _TOML_KEYS.items() if name in table}
        if "size" in table:
            size = _flat(table["size"])
            given |= {"width": size[:1], "height": size[1:]}
        yield str(table.get("name", key)), {part: checked_values(file, part, given[part]) for part in given}


def _flat(value: object) -> list[float]:
    """The numbers in nested lists. Anything else is NaN."""
    if isinstance(value, list):
        return [number for item in value for number in _flat(item)]
    return [value if isinstance(value, int | float) else np.nan]


def _read_easymocap(file: str, text: str) -> Iterator[tuple[str, Parts]]:
    with opencv_nodes(file, text) as nodes:
        for key, node in nodes.items():
            prefix, _, camera = key.partition("_")
            if prefix in _EASYMOCAP_KEYS and not (prefix == "Rot" and f"R_{camera}" in nodes):
                part = _EASYMOCAP_KEYS[prefix]
                yield camera, {part: checked_values(file, part, list(numbers_in(node)))}
