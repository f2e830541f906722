"""One camera's calibration: a 3x4 projection matrix as text, or OpenCV's YAML, XML or JSON files."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import cv2
import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.geometry.cameras import COEFFICIENTS, Camera

TEXT_SUFFIXES, OPENCV_SUFFIXES = (".txt", ".csv"), (".yml", ".yaml", ".xml", ".json")
CALIBRATION_SUFFIXES = TEXT_SUFFIXES + OPENCV_SUFFIXES
MAX_CALIBRATION_BYTES = 16 << 20
# Each part's possible sizes, and its keys in lower case without underscores.
PARTS = {
    "camera matrix": ((9,), ("cameramatrix", "k", "m", "mtx", "intrinsic", "intrinsics", "intrinsicmatrix")),
    "distortion": ((4, 5, 8, 12, 14), ("distortioncoefficients", "distcoeffs", "distcoeff", "distortion", "dist", "d")),
    "rotation": ((3, 9), ("r", "rvec", "rotation", "rotationmatrix", "rotationvector")),
    "translation": ((3,), ("t", "tvec", "translation", "translationvector")),
    "projection matrix": ((12,), ("p", "projection", "projectionmatrix")),
    "width": ((1,), ("imagewidth",)),
    "height": ((1,), ("imageheight",)),
}
_PART_OF_KEY = {key: part for part, (_, keys) in PARTS.items() for key in keys}
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def read_camera(name: str, contents: Mapping[str, bytes], shape: tuple[int, int]) -> Camera:
    """From the files that may hold its parts, for pictures of this shape. Files that hold none are passed over."""
    parts: dict[str, np.ndarray] = {}
    remarks: list[str] = []
    for file, content in contents.items():
        text = content.decode("utf-8-sig", errors="replace")
        found = list((_opencv_parts if file.lower().endswith(OPENCV_SUFFIXES) else _text_parts)(file, text, remarks))
        for part, values in found:
            if not np.array_equal(parts.setdefault(part, values), values):
                raise InputError(f"{name} is given two different values for its {part}, the second in {file}.")
    if not parts:
        raise InputError(
            f"{name} has no calibration: a 3x4 projection matrix in a text file, or OpenCV's camera_matrix, rvec "
            f"and tvec.{''.join(remarks)}"
        )
    size = [int(parts.get(part, [side])[0]) for part, side in zip(("height", "width"), shape, strict=True)]
    if size != list(shape):
        raise InputError(f"{name} is calibrated for {size[1]} x {size[0]} pixels, but has {shape[1]} x {shape[0]}.")
    return _camera(name, parts, shape)


def _camera(name: str, parts: dict[str, np.ndarray], shape: tuple[int, int]) -> Camera:
    distortion = parts.get("distortion", np.zeros(0))
    if distortion[COEFFICIENTS:].any():
        raise InputError(f"{name} has a tilted sensor, which is not modelled. Undistort its masks first.")
    placed = {"rotation", "translation"} <= parts.keys()
    if "camera matrix" not in parts and (distortion.any() or "projection matrix" not in parts):
        raise InputError(f"The calibration of {name} lacks camera_matrix.")
    if not placed and "projection matrix" not in parts:
        raise InputError(f"The calibration of {name} does not say where it is. It needs rvec and tvec, or R and T.")
    intrinsics = parts.get("camera matrix", np.eye(3)).reshape(3, 3)
    if (intrinsics[2] != (0, 0, 1)).any() or intrinsics[1, 0] or not (intrinsics.diagonal() > 0).all():
        raise InputError(f"The camera matrix of {name} is not of the form [fx s cx; 0 fy cy; 0 0 1].")
    if placed and "camera matrix" in parts:
        turn = parts["rotation"].reshape(3, -1)
        pose = np.column_stack([cv2.Rodrigues(turn)[0] if turn.size == 3 else turn, parts["translation"]])
    else:
        pose = np.linalg.solve(intrinsics, parts["projection matrix"].reshape(3, 4))
    if np.linalg.cond(pose[:, :3]) > 1e9:
        raise InputError(f"The calibration of {name} is singular, and so is not that of a perspective camera.")
    coefficients = np.concatenate([distortion, np.zeros(COEFFICIENTS)])[:COEFFICIENTS]
    return Camera(name, pose * np.linalg.slogdet(pose[:, :3]).sign, shape, intrinsics, coefficients)


def _text_parts(file: str, text: str, remarks: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Twelve numbers in reading order, after any words."""
    words = re.findall(r"""[^\s,;|\[\]"'=]+""", re.sub(r"[#%].*", "", text))
    numeric = [bool(_DECIMAL.fullmatch(word)) for word in words]
    if sum(numeric) == sum(numeric[-12:]) == 12:
        yield "projection matrix", _finite(file, "projection matrix", words[-12:])
    elif sum(numeric) == 12:
        remarks.append(f" {file} has words among or after its numbers.")
    else:
        remarks.append(f" {file} has {sum(numeric):,} numbers, not 12, reading it as UTF-8 with decimal points.")


def _opencv_parts(file: str, text: str, remarks: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    text = text.strip().replace("\r\n", "\n") + "\n"
    if file.lower().endswith(OPENCV_SUFFIXES[:2]) and not text.startswith("%YAML"):
        text = f"%YAML:1.0\n{text}"  # OpenCV tells formats apart by how they start
    try:
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        nodes = {key: storage.getNode(key) for key in storage.root().keys()}  # noqa: SIM118
    except (cv2.error, SystemError) as error:
        raise InputError(f"{file} is not a whole file in OpenCV's format.") from error
    remarks.append(f" {file} has {', '.join(list(nodes)[:8]) or 'no keys'}.")
    for key, node in nodes.items():
        plain = key.lower().replace("_", "")
        if (plain == "fisheyemodel" and node.real()) or (plain == "distortionmodel" and _is_fisheye(node.string())):
            raise InputError(f"{file} uses the fisheye model, which is not read. Undistort the masks first.")
        if part := _PART_OF_KEY.get(plain):
            yield part, _finite(file, part, list(_numbers(node)))


def _is_fisheye(model: str) -> bool:
    return model.lower() in ("fisheye", "equidistant")


def _numbers(node: Any) -> Iterator[float]:
    if node.isMap():
        yield from _numbers(node.getNode("data"))
    elif node.isSeq():
        for index in range(node.size()):
            yield from _numbers(node.at(index))
    else:
        yield node.real() if node.isReal() or node.isInt() else np.nan


def _finite(file: str, part: str, numbers: list[Any]) -> np.ndarray:
    values, sizes = np.array(numbers, float), PARTS[part][0]
    if len(values) not in sizes or not np.isfinite(values).all():
        wanted = " or ".join(map(str, sizes))
        raise InputError(f"The {part} in {file} must be {wanted} finite numbers, not {values[:16].tolist()}.")
    return values
