"""A model file or a function that says which pixels are a person: its name in a configuration, and how it is run."""

from __future__ import annotations

import inspect
import math
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
import xxhash

from gpu_topsig.errors import InputError
from gpu_topsig.masks.boxes import Box, separate_things
from gpu_topsig.masks.tracking import Detection, Track
from gpu_topsig.readers.limits import MAX_HELD_BYTES, require_at_most
from gpu_topsig.readers.video.frames import Frame, Window, moved_box, warp

SegmentingFunction: TypeAlias = Callable[[np.ndarray], np.ndarray]
SegmenterChoice: TypeAlias = str | os.PathLike[str] | SegmentingFunction

MODEL_SIDE = 256  # of the square picture that a model is given
MASK_SHAPES = ((MODEL_SIDE, MODEL_SIDE), (2, MODEL_SIDE, MODEL_SIDE))
MODEL_SUFFIXES = (".tflite", ".onnx")
FUNCTION = "function:"
OVERSHOOT = 1 / 3  # resizing takes chances below 0 by less than this
CHANCE_TO_SCORE = 16  # so that a chance far from a half is a sure score
_TRIAL = f"""
import sys, cv2, numpy
network = getattr(cv2.dnn, sys.argv[1])(numpy.frombuffer(sys.stdin.buffer.read(), numpy.uint8))
network.setInput(numpy.zeros((1, 3, {MODEL_SIDE}, {MODEL_SIDE}), numpy.float32))
outputs = network.forward(network.getUnconnectedOutLayersNames())
sys.exit(not any(output.squeeze().shape in {MASK_SHAPES} for output in outputs))
"""
_NAME_AND_HASH = re.compile(r"(?P<name>.+)#(?P<hash>[0-9a-f]{16})")

# A model's square window is kept on one person.
ROOM = 1.35  # the window's side, in sizes of the person
MAX_LOOKS = 3  # in one frame, for the window to settle on someone
SETTLED = 0.12  # how far an edge of the window may be from where it should, in its sides
SEARCH_EVERY = 15  # frames, while nobody is followed
MIN_SEARCHED = 0.6  # the smallest window that is searched, in the picture's shorter sides
MIN_SIZE = 12  # pixels
MIN_LEAN = 12  # degrees. A walker leans less
SURE_SCORE = 3  # a chance of 95%

# By hash: each function that this process has been given, and where it was last told that each model is.
_given: dict[str, SegmentingFunction | Path] = {}


class SegmenterName(str):
    """A model's path or a function's name, then `#` and a hash of it.

    Names with one hash are equal, so a model may be moved. What was given goes with its name to a worker.
    """

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and _digest_in(self) == _digest_in(other)

    __ne__ = object.__ne__  # the opposite of that, which `str`'s is not

    def __hash__(self) -> int:
        return hash(_digest_in(self))

    def __reduce__(self) -> tuple[Callable[..., str], tuple[str, SegmentingFunction | Path | None]]:
        return _remember, (str(self), _given.get(_digest_in(self)))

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
    return _remember(f"{path}#{xxhash.xxh3_64_hexdigest(_read_model(path))}", path)


def open_segmenter(name: str) -> Model | Function:
    """What a name stands for."""
    location, _, digest = name.rpartition("#")
    given = _given.get(digest)
    if callable(given):
        return Function(given)
    if name.startswith(FUNCTION):
        raise InputError(f"These masks need the Python {name}. Pass that function as segmenter.")
    return _open_model(given or Path(location), digest)


def _digest_in(name: str) -> str:
    return name.rpartition("#")[2]


def _remember(name: str, given: SegmentingFunction | Path | None) -> SegmenterName:
    if given is not None:
        _given[_digest_in(name)] = given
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
def _open_model(path: Path, digest: str) -> Model:
    content = _read_model(path)
    if xxhash.xxh3_64_hexdigest(content) != digest:
        raise InputError(f"The segmenter {path} has changed since this configuration was made. Put the old one back.")
    return Model(path, content)


class Model:
    """A network that is given RGB from 0 to 1, of shape (1, 3, 256, 256), and has an output of that size."""

    def __init__(self, path: Path, content: bytes) -> None:
        read = cv2.dnn.readNetFromONNX if path.suffix.lower() == ".onnx" else cv2.dnn.readNetFromTFLite
        # It is tried in a process of its own, since OpenCV may crash on a model that is made for another size.
        trial = [sys.executable, "-P", "-c", _TRIAL, read.__name__]
        if subprocess.run(trial, input=content, capture_output=True, check=False).returncode:
            raise InputError(
                f"{path.name} cannot be the segmenter: OpenCV {cv2.__version__} gets no mask from it. It must take "
                f"a picture of {MODEL_SIDE} x {MODEL_SIDE} and give a mask of that size. Wrap any other in a function."
            )
        self._network = read(np.frombuffer(content, np.uint8))
        self._lock = threading.Lock()  # a network holds its input
        noise = np.random.default_rng(0).integers(0, 256, (MODEL_SIDE, MODEL_SIDE, 3), np.uint8)
        self._gives_chances = self._run(noise)[0].min() > -OVERSHOOT

    def scores(self, picture: np.ndarray) -> np.ndarray:
        """For each pixel of RGB bytes (256, 256, 3), a number that is above 0 on the person in the middle."""
        mask, shows_anybody = self._run(picture)
        if not shows_anybody:
            return np.full((MODEL_SIDE, MODEL_SIDE), -1, np.float32)
        if mask.ndim == 3:  # the scene's score, then the person's
            return mask[1] - mask[0]
        return CHANCE_TO_SCORE * (mask - 0.5) if self._gives_chances else mask

    def _run(self, picture: np.ndarray) -> tuple[np.ndarray, bool]:
        """The mask, and whether anybody is there. An output of one number is the chance of that."""
        with self._lock:
            self._network.setInput(cv2.dnn.blobFromImage(picture, 1 / 255))
            names = self._network.getUnconnectedOutLayersNames()
            outputs = [output.squeeze().copy() for output in self._network.forward(names)]
        mask = next(output for output in outputs if output.shape in MASK_SHAPES)
        return mask, all(output >= 0.5 for output in outputs if output.size == 1)


class Function:
    """Makes masks with a function that gives booleans, chances, scores about 0, bytes or people's numbers.

    One frame may not show which, so all of them count. If `has_erred`, the masks must be made again.
    """

    def __init__(self, function: SegmentingFunction) -> None:
        self._function = function
        self._lowest, self._highest = 0.0, 1.0
        self._thresholds: set[float] = set()

    @property
    def has_erred(self) -> bool:
        """Whether a frame was cut at a threshold that later ones showed to be wrong."""
        return bool(self._thresholds - {self._threshold()})

    def mask(self, frame: Frame) -> np.ndarray:
        """Booleans (row, column)."""
        values = np.squeeze(self._function(frame.rgb()))
        if values.shape != frame.shape or values.dtype.kind not in "biuf":
            raise InputError(f"The segmenter gave {values.dtype} of shape {values.shape} for one of {frame.shape}.")
        peak = float(values.max())
        # People's numbers leave the scene at 0. Small bytes all over are faint chances.
        are_faint_bytes = values.dtype == np.uint8 and peak > 1 and 2 * np.count_nonzero(values) > values.size
        self._lowest = min(self._lowest, float(values.min()))
        self._highest = max(self._highest, 255 if are_faint_bytes else peak)
        if peak > 0:
            self._thresholds.add(self._threshold())
        return np.greater(values, self._threshold(), order="C")

    def _threshold(self) -> float:
        if self._lowest < -OVERSHOOT * self._highest:
            return 0
        return 127 if self._highest > 127 else 0.5


def follow(model: Model, video: Iterable[Frame], guide: Track | None = None) -> dict[int, Detection]:
    """The person in each frame where a model finds them. `guide` is their track, if their movement has shown it."""
    detections: dict[int, Detection] = {}
    for number, frame in enumerate(video):
        if guide and number in guide.hidden:
            continue
        last = detections.get(number - 1)
        found = _settle(model, frame, last.box, _lean_of(last.mask)) if last else None
        if guide and number in guide.things and not _is_at(found, moving := guide.things[number].box):
            found = _settle(model, frame, moving)
            found = found if _is_at(found, moving) else None
        elif not guide and not found and (last or number % SEARCH_EVERY == 0):
            found = _search(model, frame)
        if found:
            detections[number] = found
    return detections


def _is_at(detection: Detection | None, box: Box) -> bool:
    return detection is not None and max(detection.box.share_in(box), box.share_in(detection.box)) > 0.5


def _search(model: Model, frame: Frame) -> Detection | None:
    """The largest person, from the largest windows that show anybody. Windows of one size overlap by half."""
    for side in (max(frame.shape), min(frame.shape), MIN_SEARCHED * min(frame.shape)):
        centres = []
        for length in frame.shape:
            half = min(side, length) / 2
            centres.append(np.linspace(half, length - half, math.ceil(length / half) - 1))
        boxes = [Box(across, down, across, down).grown(side / ROOM / 2) for down, across in product(*centres)]
        if found := [detection for box in boxes if (detection := _settle(model, frame, box))]:
            return max(found, key=lambda detection: detection.box.size)
    return None


def _settle(model: Model, frame: Frame, box: Box, lean: float = 0) -> Detection | None:
    """Look at a box, and then at whoever is found there, until they sit well in the window."""
    for _ in range(MAX_LOOKS):
        window = _window_on(box)
        detection = _look(model, frame, window, lean)
        if detection is None:
            return None
        box = detection.box
        if np.abs(np.subtract(_window_on(box).box, window.box)).max() < SETTLED * window.box.size:
            break
    return detection


def _look(model: Model, frame: Frame, window: Window, lean: float) -> Detection | None:
    """A model takes scenery for the head of someone who leans. So turned views are tried, and the surest wins."""
    looks = []
    for degrees in (0, lean, 2 * lean) if lean else (0,):  # a trunk may lean further than the legs
        turning = cv2.getRotationMatrix2D((MODEL_SIDE / 2, MODEL_SIDE / 2), -degrees, 1)
        to_picture = window.to_picture @ np.vstack([turning, (0, 0, 1)])
        scores = model.scores(frame.view_on_black(to_picture, window.shape))
        if things := separate_things(scores > 0):
            doubt = np.count_nonzero(np.abs(scores) < SURE_SCORE) / np.count_nonzero(scores > 0)
            looks.append((doubt, scores, to_picture, moved_box(things[0].grown(1), to_picture)))
    if not looks:
        return None
    _, scores, to_picture, box = min(looks, key=lambda look: look[0])
    part = Window(box.rounded().within(Box.of_picture(frame.shape)), 1)
    if not part.box.area or part.box.size < MIN_SIZE:
        return None
    mask = warp(scores, np.linalg.solve(to_picture, part.to_picture), part.shape, extend=True) > 0
    return Detection.of(mask, part.box.left, part.box.top) if mask.any() else None


def _lean_of(mask: np.ndarray) -> float:
    """How far a figure's long axis is turned clockwise from upright, in degrees, or 0 if it hardly is."""
    moments = cv2.moments(mask.view(np.uint8))
    lean = math.degrees(math.atan2(-2 * moments["mu11"], moments["mu02"] - moments["mu20"]) / 2)
    return lean if abs(lean) > MIN_LEAN else 0


def _window_on(box: Box) -> Window:
    side = ROOM * box.size
    return Window(Box(*box.centre, *box.centre).grown(side / 2), side / MODEL_SIDE)
