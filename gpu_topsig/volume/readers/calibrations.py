"""The cameras' calibrations.

A camera's own is a 3x4 projection matrix as text, or OpenCV's YAML, XML or JSON files. One for all the cameras, at
a recording's root, is Anipose's or Pose2Sim's TOML, or EasyMocap's YAML.
"""

import io
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from posixpath import basename
from typing import TypeAlias

import cv2
import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.geometry.cameras import COEFFICIENTS, Camera
from gpu_topsig.readers.files import Files
from gpu_topsig.readers.limits import require_at_most

Parts: TypeAlias = dict[str, np.ndarray]  # the numbers given for each part of a calibration

YAML_SUFFIXES = (".yml", ".yaml")
OPENCV_SUFFIXES = (*YAML_SUFFIXES, ".xml", ".json")
CALIBRATION_SUFFIXES = (".txt", ".csv", *OPENCV_SUFFIXES)
MAX_CALIBRATION_BYTES = 16 << 20
MAX_CONDITION = 1e9  # a matrix whose condition number is greater counts as singular
CODEC_BLOCK = 16  # pixels
_FISHEYE = "{} uses the fisheye model, which is not read. Undistort the masks first."
_WANTED = (
    "a 3x4 projection matrix in a text file, or OpenCV's camera_matrix, rvec and tvec, in its folder; "
    "or a TOML file, or intri.yml and extri.yml, for all the cameras"
)
# For each part, how many numbers it may have, and its keys in OpenCV's files, in lower case and without underscores.
_PARTS = {
    "camera matrix": ((9,), "cameramatrix k m mtx intrinsic intrinsics intrinsicmatrix"),
    "distortion": ((4, 5, 8, 12, 14), "distortioncoefficients distcoeffs distcoeff distortion dist d"),
    "rotation": ((3, 9), "r rvec rotation rotationmatrix rotationvector"),
    "translation": ((3,), "t tvec translation translationvector"),
    "projection matrix": ((12,), "p projection projectionmatrix"),
    "width": ((1,), "imagewidth"),
    "height": ((1,), "imageheight"),
}
_PART_OF_KEY = {key: part for part, (_, keys) in _PARTS.items() for key in keys.split()}
_COMMENT = re.compile(r"[#%].*")
_WORD = re.compile(r"""[^\s,;|\[\]"'=]+""")
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)

EASYMOCAP_FILES = ("intri.yml", "extri.yml", "intri.yaml", "extri.yaml")
_TOML_KEYS = {
    "matrix": "camera matrix",
    "distortions": "distortion",
    "rotation": "rotation",
    "translation": "translation",
}
# A key is one of these, then an underscore and the camera's name. Rot repeats R as a matrix.
_EASYMOCAP_KEYS = {"K": "camera matrix", "dist": "distortion", "R": "rotation", "Rot": "rotation", "T": "translation"}


@dataclass(frozen=True)
class Calibration:
    """A camera, all but the size of its pictures. It is checked before any of them is decoded."""

    name: str
    pose: np.ndarray
    intrinsics: np.ndarray
    distortion: np.ndarray
    size: tuple[int, int]  # the width and height that it was made for; 0 where it does not say

    def camera(self, shape: tuple[int, int]) -> Camera:
        """The camera, for pictures of this shape. A calibration may count the padding that a codec adds."""
        rows, columns = shape
        width = self.size[0] or columns
        height = self.size[1] or rows
        if width not in (columns, columns + -columns % CODEC_BLOCK) or height not in (rows, rows + -rows % CODEC_BLOCK):
            raise InputError(f"{self.name} is calibrated for {width} x {height} pixels, but has {columns} x {rows}.")
        return Camera(self.name, self.pose, shape, self.intrinsics, self.distortion)


def is_calibration(name: str) -> bool:
    """Whether a file may hold part of a calibration."""
    return name.lower().endswith(CALIBRATION_SUFFIXES) and not name.lower().startswith(("readme", "licen"))


def is_shared_calibration(name: str) -> bool:
    """Whether a file at a recording's root may calibrate its cameras. Pose2Sim and Anipose also keep a config.toml."""
    lower = name.lower()
    return lower in EASYMOCAP_FILES or (lower.endswith(".toml") and lower not in ("config.toml", "pyproject.toml"))


def read_calibrations(files: Files, paths: dict[str, list[str]]) -> list[Calibration]:
    """A calibration for each camera, from the `paths` of its own files and from those at the root."""
    at_root = [entry for entry in files.entries if "/" not in entry.name and is_shared_calibration(entry.name)]
    for entry in at_root:
        require_at_most(entry.name, entry.size, MAX_CALIBRATION_BYTES, "bytes")
    shared = read_shared({entry.name: files.read(entry.name) for entry in at_root})
    hint = f"The recording's calibration is for {', '.join(shared)}." if shared else ""
    calibrations = []
    for camera, own_paths in paths.items():
        contents = {path: files.read(path) for path in own_paths if is_calibration(basename(path))}
        calibrations.append(read_calibration(camera, contents, _parts_for(camera, list(paths), shared), hint))
    return calibrations


def read_calibration(
    name: str, contents: Mapping[str, bytes], shared: Parts | None = None, hint: str = ""
) -> Calibration:
    """Read a camera from the files that may hold its parts. Other files are passed over.

    `shared` is what the recording's own calibration says of it, and `hint` is for the message if there is nothing.
    """
    own: Parts = {}
    remarks = []  # shown if no file holds any part
    for file, content in contents.items():
        read = _read_opencv if file.lower().endswith(OPENCV_SUFFIXES) else _read_text
        found, remark = read(file, _text_of(content))
        _add_parts(own, found, name, file)
        remarks.append(remark)
    parts = own if "projection matrix" in own else (shared or {}) | own
    if not parts:
        raise InputError(" ".join(filter(None, [f"{name} has no calibration: {_WANTED}.", hint, *remarks])))
    _check_complete(name, parts)
    intrinsics = _intrinsics(name, parts)
    distortion = np.zeros(COEFFICIENTS)
    given = parts.get("distortion", distortion)[:COEFFICIENTS]
    distortion[: len(given)] = given
    width, height = (int(parts[side][0]) if side in parts else 0 for side in ("width", "height"))
    return Calibration(name, _pose(name, parts, intrinsics), intrinsics, distortion, (width, height))


def _add_parts(parts: Parts, found: Iterable[tuple[str, np.ndarray]], camera: str, file: str) -> None:
    for part, values in found:
        if not np.array_equal(parts.setdefault(part, values), values):
            raise InputError(f"{camera} is given two different values for its {part}, the second in {file}.")


def _checked_values(file: str, part: str, numbers: Sequence[float]) -> np.ndarray:
    """A part's numbers, if there are as many as it should have."""
    values = np.array(numbers, float)
    sizes, _ = _PARTS[part]
    if len(values) not in sizes or not np.isfinite(values).all():
        wanted = " or ".join(map(str, sizes))
        raise InputError(f"The {part} in {file} must be {wanted} finite numbers, not {values[:16].tolist()}.")
    return values


def _check_complete(name: str, parts: Parts) -> None:
    distortion = parts.get("distortion", np.zeros(0))
    if distortion[COEFFICIENTS:].any():
        raise InputError(f"{name} has a tilted sensor, which is not modelled. Undistort its masks first.")
    has_projection = "projection matrix" in parts
    needs_camera_matrix = distortion.any() or not has_projection
    if needs_camera_matrix and "camera matrix" not in parts:
        raise InputError(f"The calibration of {name} lacks camera_matrix.")
    if not has_projection and not {"rotation", "translation"} <= parts.keys():
        raise InputError(f"The calibration of {name} does not say where it is. It needs rvec and tvec, or R and T.")


def _intrinsics(name: str, parts: Parts) -> np.ndarray:
    intrinsics = parts.get("camera matrix", np.eye(3)).reshape(3, 3)
    is_triangular = not np.tril(intrinsics, -1).any()
    if not (is_triangular and intrinsics[2, 2] == 1 and (intrinsics.diagonal() > 0).all()):
        raise InputError(f"The camera matrix of {name} is not of the form [fx s cx; 0 fy cy; 0 0 1].")
    return intrinsics


def _pose(name: str, parts: Parts, intrinsics: np.ndarray) -> np.ndarray:
    """The 3x4 matrix from the world to the camera. Its sign is free, and is chosen to make its determinant positive."""
    if {"camera matrix", "rotation", "translation"} <= parts.keys():
        rotation = parts["rotation"].reshape(3, -1)
        if rotation.size == 3:
            rotation, _ = cv2.Rodrigues(rotation)
        pose = np.column_stack([rotation, parts["translation"]])
    else:
        pose = np.linalg.solve(intrinsics, parts["projection matrix"].reshape(3, 4))
    if np.linalg.cond(pose[:, :3]) > MAX_CONDITION:
        raise InputError(f"The calibration of {name} is singular, and so is not that of a perspective camera.")
    return pose * np.linalg.slogdet(pose[:, :3]).sign


# One camera's own files


def _read_text(file: str, text: str) -> tuple[list[tuple[str, np.ndarray]], str]:
    """A projection matrix, which is twelve numbers in reading order after any words, or else why there is none."""
    words = _WORD.findall(_COMMENT.sub("", text))
    numbers = [word for word in words if _DECIMAL.fullmatch(word)]
    if len(numbers) != 12:
        return [], f"{file} has {len(numbers):,} numbers, not 12, reading it as UTF-8 with decimal points."
    if words[-12:] != numbers:
        return [], f"{file} has words among or after its numbers."
    return [("projection matrix", _checked_values(file, "projection matrix", list(map(float, numbers))))], ""


def _read_opencv(file: str, text: str) -> tuple[list[tuple[str, np.ndarray]], str]:
    """The parts in one of OpenCV's files, and a remark on which keys it has."""
    parts = []
    with _opencv_nodes(file, text) as nodes:
        for key, node in nodes.items():
            plain_key = key.lower().replace("_", "")
            names_fisheye = plain_key == "distortionmodel" and node.string().lower() in ("fisheye", "equidistant")
            if names_fisheye or (plain_key == "fisheyemodel" and node.real()):
                raise InputError(_FISHEYE.format(file))
            if part := _PART_OF_KEY.get(plain_key):
                parts.append((part, _checked_values(file, part, list(_numbers_in(node)))))
    return parts, f"{file} has {', '.join(list(nodes)[:8]) or 'no keys'}."


@contextmanager
def _opencv_nodes(file: str, text: str) -> Iterator[dict[str, cv2.FileNode]]:
    """The values in one of OpenCV's files, by key. They can be used only within the `with` block."""
    text = text.strip() + "\n"
    if file.lower().endswith(YAML_SUFFIXES) and not text.startswith("%YAML"):
        text = f"%YAML:1.0\n{text}"  # OpenCV tells formats apart by how they start
    try:
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        keys = storage.root().keys()
        nodes = {key: storage.getNode(key) for key in keys}
    except (cv2.error, SystemError) as error:
        raise InputError(f"{file} is not a whole file in OpenCV's format.") from error
    yield nodes


def _text_of(content: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace").read()  # with any line ends


def _numbers_in(node: cv2.FileNode) -> Iterator[float]:
    """The numbers of a matrix, a list or one value, in reading order. Anything else is NaN."""
    if node.isMap():
        yield from _numbers_in(node.getNode("data"))
    elif node.isSeq():
        for index in range(node.size()):
            yield from _numbers_in(node.at(index))
    elif node.isReal() or node.isInt():
        yield node.real()
    else:
        yield np.nan


# One calibration for all the cameras


def read_shared(contents: Mapping[str, bytes]) -> dict[str, Parts]:
    """What these files say of each camera, by the name that they give it."""
    cameras: dict[str, Parts] = defaultdict(dict)
    for file, content in contents.items():
        text = _text_of(content)
        read = _read_toml if file.lower().endswith(".toml") else _read_easymocap
        for camera, parts in read(file, text):
            _add_parts(cameras[camera], parts.items(), camera, file)
    return cameras


def _parts_for(camera: str, others: Sequence[str], shared: Mapping[str, Parts]) -> Parts:
    """A camera's parts, if it has any. It goes by name and never by order, but cam1 may be called cam_01 or 1."""

    def plain(name: str) -> str:
        return re.sub(r"^cam(era)?|[\W_]", "", name.lower())

    def numbers(name: str) -> str:
        return " ".join(digits.lstrip("0") or "0" for digits in re.findall(r"\d+", name))

    for simplify in (str, plain, numbers):
        names = [name for name in shared if simplify(name) == simplify(camera)]
        is_distinct = sum(simplify(other) == simplify(camera) for other in others) == 1
        if len(names) == 1 and is_distinct and simplify(camera):
            return shared[names[0]]
    return {}


def _read_toml(file: str, text: str) -> Iterator[tuple[str, Parts]]:
    try:
        tables = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not a whole TOML file: {error}.") from error
    for key, table in tables.items():
        if not isinstance(table, dict) or "matrix" not in table:
            continue
        if table.get("fisheye"):
            raise InputError(_FISHEYE.format(file))
        given = {part: _flat(table[name]) for name, part in _TOML_KEYS.items() if name in table}
        if "size" in table:
            size = _flat(table["size"])
            given |= {"width": size[:1], "height": size[1:]}
        yield str(table.get("name", key)), {part: _checked_values(file, part, given[part]) for part in given}


def _flat(value: object) -> list[float]:
    """The numbers in nested lists. Anything else is NaN."""
    if isinstance(value, list):
        return [number for item in value for number in _flat(item)]
    return [value if isinstance(value, int | float) else np.nan]


def _read_easymocap(file: str, text: str) -> Iterator[tuple[str, Parts]]:
    with _opencv_nodes(file, text) as nodes:
        for key, node in nodes.items():
            prefix, _, camera = key.partition("_")
            if prefix in _EASYMOCAP_KEYS and not (prefix == "Rot" and f"R_{camera}" in nodes):
                part = _EASYMOCAP_KEYS[prefix]
                yield camera, {part: _checked_values(file, part, list(_numbers_in(node)))}
