"""What a matcher is.

Stored arrays go through `prepare`, once. A matcher that learns is then given training rows to `fit`. For each
split it `enrol`s a gallery and `score`s probes against it. Classes are whole numbers from 0, with none unused.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gpu_topsig.backend.devices import CPU, Device
from gpu_topsig.columns import Columns
from gpu_topsig.methods.base import Method
from gpu_topsig.methods.parameters import Parameters

if TYPE_CHECKING:
    from distributed import Client

# A column added to prepared rows during an evaluation. Equal numbers mean equal rows, so a matcher may
# remember by them what it has computed in earlier splits.
KEY = "key"
TEMPLATE, NEIGHBOUR = NEAREST = "template", "neighbour"


@dataclass(frozen=True)
class Gallery:
    """Enrolled entries: templates, single sequences, or a model's classes."""

    classes: np.ndarray  # the class of each entry
    model: Any  # whatever `score` needs


class Matcher(ABC):
    """Scores probes against a gallery. Subclass it for a classifier, and `DistanceMatcher` for a distance."""

    name: ClassVar[str]
    Options: ClassVar[type[Parameters]] = Parameters  # what users may set with `--option`
    learns: ClassVar[bool] = False  # whether `fit` must come before `enrol`
    exact_ranks: int | None = None  # if set, only so many nearest classes are scored exactly

    def __init__(
        self, method: Method, parameters: Any, options: Any = None, device: Device = CPU, client: Client | None = None
    ) -> None:
        self.method, self.parameters, self.device, self.client = method, parameters, device, client
        self.options: Any = options or self.Options()
        self.state: dict[str, np.ndarray] = {}  # all that `fit` learns, and all that `save` keeps
        self.fitted_on: Sequence[str] = ()  # ids

    def __repr__(self) -> str:
        fitted = f", fitted on {len(self.fitted_on):,} sequences" if self.state else ""
        return f"<Matcher {self.name} for {self.method.name}{fitted}>"

    @property
    def arrays(self) -> Sequence[str]:
        """The stored arrays that `prepare` is given."""
        return self.method.compared

    def prepare(self, stored: Columns) -> Columns:
        """Each row's features, from that row alone. Rows come in batches, so only the features need fit in memory."""
        return stored

    def mirror(self, prepared: Columns) -> Columns | None:
        """The rows' mirror images, or None if there is no such thing."""
        return None

    def fit(self, training: Columns, classes: np.ndarray) -> None:
        """Replace `state`. The rows are never probes, and their classes need not be the gallery's."""
        return

    @abstractmethod
    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: str) -> Gallery:
        """`nearest` is the protocol's choice of "template" or "neighbour", which a classifier ignores."""

    @abstractmethod
    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        """Distances (probe, entry). Lower is nearer, and they may be negative or infinite."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a fitted matcher as plain arrays, for `query(matcher=path)`."""
        from gpu_topsig.recognition.matchers.files import save

        save(self, path)


class DistanceMatcher(Matcher):
    """A distance between sequences, which `query` and `distances` can use as well as `evaluate`."""

    parts: Sequence[str] = ()  # the names of what `shares` divides a distance among

    def templates(self, gallery: Columns, classes: np.ndarray) -> Columns | None:
        """A prepared row for each class, or None if rows have no mean. The nearest neighbour then decides."""
        return None

    def encode(self, prepared: Columns) -> Columns:
        """The rows as the methods below take them. It may use `state`, and move them to the device."""
        return prepared

    @abstractmethod
    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        """A matrix (first, second)."""

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray | None:
        """A quick matrix that is nowhere above the exact distances, so that a search can pass over most rows."""
        return None

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray | None:
        """The terms (row, part) that add up to one probe's distance from each row, to full precision."""
        return None

    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: str) -> Gallery:
        templates = self.templates(gallery, classes) if nearest == TEMPLATE else None
        if templates is None:
            return Gallery(classes, self.encode(gallery))
        return Gallery(np.arange(classes.max() + 1), self.encode(templates))

    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        return self.distances(self.encode(probes), gallery.model)


def class_means(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The mean row of each class."""
    counts = np.bincount(classes)
    sums = np.add.reduceat(values[np.argsort(classes, kind="stable")], np.cumsum(counts) - counts, dtype=float)
    return sums / counts.reshape(-1, *[1] * (values.ndim - 1))


def class_minima(distances: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """From distances (probe, entry), the least for each class."""
    counts = np.bincount(classes)
    return np.minimum.reduceat(distances[:, np.argsort(classes, kind="stable")], np.cumsum(counts) - counts, axis=1)
