"""What a method is, as far as the sweep, the store and recognition are concerned."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from gpu_topsig.backend.devices import CPU, Device
from gpu_topsig.columns import Columns
from gpu_topsig.errors import InputError
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.readers.files import Files, Reader


@dataclass(frozen=True)
class Variable:
    """A stored array. `sizes` names the dimensions of one row or, if `ragged`, of one item in a row."""

    dtype: Any
    description: str
    sizes: Mapping[str, int] = field(default_factory=dict)
    ragged: bool = False
    heavy: bool = False  # so large that it is stored in smaller chunks
    counted_by: str = ""  # where an input yields several sequences: the array that counts each one's items

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes.values())


@dataclass(frozen=True)
class Context:
    """How to compute. None of it changes a result. `stage` times a named part of the work."""

    engine: str = "fast"
    device: Device = CPU
    stage: Callable[[str], AbstractContextManager[Any]] = nullcontext


@dataclass
class Computed:
    """A batch's results for configurations that differ only in derived parameters."""

    shared: Columns
    derived: list[Columns]  # for each configuration
    skipped: dict[int, str] = field(default_factory=dict)  # reasons, by row


class Method(ABC):
    """A frozen parameter set, a short pipeline and a distance.

    The pipeline is `load`, for one input on a CPU, then `compute`, for a batch on any device. Both, and
    `derive`, give a row for each input. `distances` and `diagrams` take a row for each sequence.
    """

    name: ClassVar[str]
    version: ClassVar[int]  # raise it when results change, and stores will gain a new configuration
    parameters: ClassVar[type[Parameters]]
    reader: Reader
    reading_parameters: ClassVar[tuple[str, ...]] = ()  # the only ones that `load` depends on
    derived_parameters: ClassVar[tuple[str, ...]] = ()  # changing these needs only the shared arrays
    facts: ClassVar[tuple[str, ...]] = ()  # the columns of the shared array "facts"
    compared: ClassVar[tuple[str, ...]] = ()  # the arrays that `distances` needs
    several: ClassVar[bool] = False  # whether an input yields several sequences, stored as `sequences.py` says
    uses_gpu: ClassVar[bool] = True
    ingested_by: ClassVar[str | None] = None  # the method whose stores hold what `load` gives

    @abstractmethod
    def shared_variables(self, parameters: Any) -> dict[str, Variable]:
        """The arrays that do not depend on the derived parameters."""

    def derived_variables(self, parameters: Any) -> dict[str, Variable]:
        return {}

    def coordinates(self, parameters: Any) -> dict[str, Sequence[Any]]:
        """Names for the positions along the variables' dimensions."""
        return {}

    def check(self, parameters: Any, engine: str) -> None:
        """Raise `InputError` if this engine cannot compute this configuration."""
        return

    def label_used(self, parameters: Any) -> str | None:
        """The label that results depend on, if any. `compute` finds its values in the column "cue"."""
        return None

    @abstractmethod
    def load(self, files: Files, parameters: Any) -> Columns:
        """One input as one row. Raises `EmptySequenceError` to skip it, or `InputError` to fail it."""

    @abstractmethod
    def compute(self, loaded: Columns, configurations: Sequence[Any], context: Context) -> Computed:
        """A batch's results. If it raises, the sweep tries smaller batches to find the row at fault."""

    def derive(self, shared: Columns, configurations: Sequence[Any]) -> list[Columns]:
        """The derived arrays, from stored shared ones."""
        return [{} for _ in configurations]

    def distances(self, first: Columns, second: Columns, parameters: Any) -> np.ndarray:
        """The method's own exact distance between each row of one batch and each of another."""
        raise InputError(f"A store of {self.name} has nothing to compare. Give it to `run` as the input.")

    def diagrams(self, shared: Columns, parameters: Any) -> list[dict[str, list[np.ndarray]]]:
        """For each row, its diagrams by name and then by dimension, in the units that users see."""
        raise InputError(f"A store of {self.name} has no barcodes. Give it to `run` as the input.")

    def facts_variable(self) -> Variable:
        description = f"For each sequence: {', '.join(self.facts)}."
        return Variable(np.int32, description, {"fact": len(self.facts)}, ragged=self.several)
