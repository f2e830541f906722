"""A model file or a function that says which pixels of a picture are a person, and its name in a configuration."""

from __future__ import annotations

import inspect
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
import xxhash

from gpu_topsig.errors import InputError
from gpu_topsig.readers.limits import MAX_HELD_BYTES, require_at_most

SegmentingFunction: TypeAlias = Callable[[np.ndarray], np.ndarray]
SegmenterChoice: TypeAlias = str | os.PathLike[str] | SegmentingFunction

MODEL_SIDE = 256  # of the square picture that a model is given
MODEL_SUFFIXES = (".tflite", ".onnx")
FUNCTION = "function:"
_NAME_AND_HASH = re.compile(r"(?P<name>.+)#(?P<hash>[0-9a-f]{16})")

_functions: dict[str, SegmentingFunction] = {}  # those that this process has been given, by name


class SegmenterName(str):
    """A model's path or a function's name, then `#` and a hash of it. A function goes with its name to a worker."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Callable[..., str], tuple[str, SegmentingFunction | None]]:
        return _remember, (str(self), _functions.get(self))

    def __deepcopy__(self, memo: object) -> str:
        """Settings are deep copies, and are plain text."""
        return str(self)


def name_segmenter(choice: object) -> str:
    """The name that stands for a segmenter in a configuration. A name is left as it is, and "" is no segmenter."""
    if callable(choice):
        label = getattr(choice, "__name__", type(choice).__name__)
        return _remember(f"{FUNCTION}{label}#{_hash_of_function(choice)}", choice)
    if choice is None or choice == "":
        return ""
    if not isinstance(choice, str | os.PathLike):
        raise InputError(f"segmenter must be a model file or a function, not {choice!r}.")
    text = os.fspath(choice)
    if _NAME_AND_HASH.fullmatch(text):
        return SegmenterName(text)
    path = Path(text).expanduser().resolve()
    return SegmenterName(f"{path}#{xxhash.xxh3_64_hexdigest(_read_model(path))}")


def open_segmenter(name: str) -> Model | SegmentingFunction:
    """What a name stands for."""
    if not name.startswith(FUNCTION):
        return _open_model(name)
    if name not in _functions:
        raise InputError(f"These masks need the Python {name}. Pass that function as segmenter.")
    return _functions[name]


def _remember(name: str, function: SegmentingFunction | None) -> SegmenterName:
    if function is not None:
        _functions[name] = function
    return SegmenterName(name)


def _hash_of_function(function: SegmentingFunction) -> str:
    """Dask's token covers what a function holds, but knows an importable one only by name. So its source counts too."""
    from dask.tokenize import tokenize

    code = inspect.unwrap(getattr(function, "func", function))
    source = ""
    with suppress(OSError, TypeError):
        source = inspect.getsource(code if inspect.isroutine(code) else type(code))
    return xxhash.xxh3_64_hexdigest(tokenize(function, source).encode())


def _read_model(path: Path) -> bytes:
    if path.suffix.lower() not in MODEL_SUFFIXES:
        raise InputError(f"segmenter must be a {' or '.join(MODEL_SUFFIXES)} file, not {path}.")
    try:
        require_at_most(str(path), path.stat().st_size, MAX_HELD_BYTES, "bytes")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"The segmenter {path} cannot be read: {error.strerror}.") from error


@lru_cache(maxsize=2)
def _open_model(name: str) -> Model:
    location, _, digest = name.rpartition("#")
    content = _read_model(Path(location))
    if xxhash.xxh3_64_hexdigest(content) != digest:
        raise InputError(
            f"The segmenter {location} has changed since this configuration was made. Put the old one back."
        )
    return Model(Path(location), content)


class Model:
    """A network that is given RGB from 0 to 1, of shape (1, 3, 256, 256), and has an output of that size."""

    def __init__(self, path: Path, content: bytes) -> None:
        self._name = path.name
        self._lock = threading.Lock()  # a network holds its input
        read = cv2.dnn.readNetFromONNX if path.suffix.lower() == ".onnx" else cv2.dnn.readNetFromTFLite
        try:
            self._network = read(np.frombuffer(content, np.uint8))
        except cv2.error as error:
            raise self._unusable(f"OpenCV {cv2.__version__} cannot read it") from error

    def scores(self, picture: np.ndarray) -> np.ndarray:
        """For each pixel of RGB bytes (256, 256, 3), a number that is above 0 on the person in the middle."""
        outputs = self._run(picture)
        masks = [output for output in outputs if output.shape in ((MODEL_SIDE,) * 2, (2, MODEL_SIDE, MODEL_SIDE))]
        if not masks:
            raise self._unusable(f"its outputs have the shapes {[output.shape for output in outputs]}")
        # An output of one number is the chance that anybody is there.
        if any(output.size == 1 and output.item() < 0.5 for output in outputs):
            return np.full((MODEL_SIDE, MODEL_SIDE), -1, np.float32)
        mask = masks[0]
        if mask.ndim == 3:  # the scene's score, then the person's
            return mask[1] - mask[0]
        is_chance = mask.min() >= 0 and mask.max() <= 1
        return 16 * (mask - 0.5) if is_chance else mask

    def _run(self, picture: np.ndarray) -> list[np.ndarray]:
        try:
            with self._lock:
                self._network.setInput(cv2.dnn.blobFromImage(picture, 1 / 255))
                outputs = self._network.forward(self._network.getUnconnectedOutLayersNames())
                return [np.squeeze(output).copy() for output in outputs]
        except cv2.error as error:
            raise self._unusable(f"OpenCV {cv2.__version__} cannot run it") from error

    def _unusable(self, reason: str) -> InputError:
        return InputError(
            f"{self._name} cannot be the segmenter: {reason}. A model must take a picture of {MODEL_SIDE} x "
            f"{MODEL_SIDE} pixels and give a mask of that size. Wrap any other in a Python function."
        )


def segment(function: SegmentingFunction, picture: np.ndarray) -> np.ndarray:
    """Booleans, from a function that gives booleans, chances, scores about 0, bytes or people's numbers."""
    mask = np.squeeze(function(picture))
    if mask.shape != picture.shape[:2] or mask.dtype.kind not in "biuf":
        raise InputError(f"The segmenter gave {mask.dtype} of shape {mask.shape} for a picture of {picture.shape}.")
    if mask.max() > 127 and mask.min() >= 0:
        return np.greater(mask, 127, order="C")
    return np.greater(mask, 0.5 if mask.min() >= 0 else 0, order="C")
