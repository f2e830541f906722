"""What a method is, as far as the sweep, the store and recognition are concerned."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from gpu_topsig.backend.devices import CPU, Device
from gpu_topsig.backend.trust import SelfCheck
from gpu_topsig.columns import Columns
from gpu_topsig.errors import InputError
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.readers.files import Files, Reader
from gpu_topsig.topology.engines import Engine

P = TypeVar("P", bound=Parameters)

FACTS = "facts"  # the shared array of a method that has `Method.facts`
LABEL_VALUES = "label_values"  # the column in which `compute` finds the label that `Method.label_used` names

# One sequence's barcodes: by name, then by dimension, an array of (birth, death) rows.
NamedDiagrams: TypeAlias = dict[str, list[np.ndarray]]


@dataclass(frozen=True)
class Variable:
    """An array that a method stores, with a row for each input.

    Parameters
    ----------
    dtype : data type
        A NumPy type, or `str` for text of any length.
    description : str
        What it holds. It is stored with the array.
    sizes : mapping of str to int, optional
        The names and sizes of one row's dimensions or, if it is ragged, of one item's.
    ragged : bool, default False
        Whether rows hold different numbers of items. Its column is then a `Ragged`.
    heavy : bool, default False
        Whether rows are so large that they should be stored in smaller chunks.
    counted_by : str, optional
        Where an input yields several sequences: the array that says how many items each of them has.
    never_blank : bool, default False
        Whether no result is all zeros. In a store of format 1, an absent chunk then shows damage.
    optional : bool, default False
        For text or a ragged array: whether most rows are blank. `compute` may leave it out of a batch in which all
        are, and a store has no files for such chunks.

    Examples
    --------
    >>> Variable(np.int32, "Counts of bars.", {"plane": 8, "window": 24}).shape
    (8, 24)
    """

    dtype: DTypeLike
    description: str
    sizes: Mapping[str, int] = field(default_factory=dict)
    ragged: bool = False
    heavy: bool = False
    counted_by: str = ""
    never_blank: bool = False
    optional: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row, or of one item if it is ragged."""
        return tuple(self.sizes.values())


@dataclass(frozen=True)
class Context:
    """How to compute. None of it changes a result.

    Parameters
    ----------
    engine : {'fast', 'gudhi'}, default 'fast'
        What finds the barcodes.
    device : Device, default the CPU
        Where kernels run.
    stage : callable, optional
        `with context.stage("name"):` times a part of the work for the Dask dashboard.

    Examples
    --------
    >>> Context().device.name
    'CPU'
    """

    engine: Engine = "fast"
    device: Device = CPU
    stage: Callable[[str], AbstractContextManager[object]] = nullcontext


@dataclass
class Computed:
    """A batch's results, for configurations that differ only in their derived parameters.

    Parameters
    ----------
    shared : dict of str to column
        The arrays of `Method.shared_variables`, with a row for each input.
    derived : list of dict, optional
        For each configuration, the arrays of `Method.derived_variables`. Leave it out if there are none.
    skipped : dict of int to str, optional
        The rows that turned out to have nothing to compute from, and why.

    Examples
    --------
    >>> Computed({"mean": np.zeros((2, 3))}, skipped={1: "Nothing moves."}).skipped
    {1: 'Nothing moves.'}
    """

    shared: Columns
    derived: list[Columns] = field(default_factory=list)
    skipped: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Side:
    """One side of a comparison, as `Method.locate_differences` is given it: a sequence, or a template of several."""

    stored: Columns  # the matcher's arrays, with a row for each sequence
    mirrored: np.ndarray  # whether each was mirrored before it was compared or averaged
    prepared: Columns  # the one row that was compared


@dataclass(frozen=True)
class Differences:
    """Where a probe and an entry differ. The pictures are (row, column) on one grid, and face as the probe does."""

    probe: np.ndarray
    entry: np.ndarray
    shares: np.ndarray  # each cell's share of the distance
    part_rows: dict[str, range]  # for the matcher's parts that lie in some rows only: those rows


class Method(ABC, Generic[P]):
    """A way from input files to stored arrays, with the matchers that compare them.

    A sweep calls `load` for each input, on a CPU, and then `compute` for a batch of them, on any device.
    Both take and give *columns*: a dictionary of arrays that each have a row for every input. A subclass
    sets the first four attributes, and defines `shared_variables`, `load` and `compute`. It is made with no
    arguments and keeps no state, since it travels to every worker.

    Attributes
    ----------
    name : str
        What `method=` and the store call it: letters, digits, hyphens and underscores.
    version : int
        Raise it when results change. Stores then gain a new configuration beside the old.
    parameters : type
        Its subclass of `Parameters`.
    reader : Reader
        Finds its inputs, as `FileReader` does.
    reading_parameters : tuple of str
        The parameters that `load` depends on. Configurations that agree in them share one reading.
    cutting_parameters : tuple of str
        Those of the reading parameters that only `cut` needs, so that a grid of them reads each input once.
    derived_parameters : tuple of str
        The parameters that only `derive` needs, so that changing them reads no input again.
    facts : tuple of str
        Whole numbers that describe each sequence, which become columns of the store's table.
    added_in : mapping of str to int
        For arrays and facts that its first version lacked, the version that added each. Older configurations
        are read without them.
    compared : tuple of str
        The arrays that its matchers are given, unless they ask for others.
    barcode_arrays : tuple of str
        The shared arrays that `derive` and `diagrams` are given. By default they are given all.
    several : bool
        Whether one input yields several sequences, stored as `gpu_topsig.methods.sequences` describes.
    mostly_one : bool
        Whether most inputs of such a method yield one. That keeps its input's id, and is stored as if it were the only.
    uses_gpu : bool
        Whether `compute` can use `context.device`. A sweep checks a share of a GPU's results on the CPU: whole
        numbers must be equal, and floats within a thousandth of the largest in their array.
    quick : bool
        Whether an ordinary input takes only milliseconds. A few small ones then run in the caller's own process,
        which spares the seconds that a cluster takes to start.
    ingested_by : str or None
        The method whose stores hold what `load` gives, and so can stand for the input files.
    short_means : str
        What `is_short` finds, in words.

    Examples
    --------
    The manual's page "Write a method" has a whole one. The built-in methods are made in the same way:

    >>> from gpu_topsig.gait.method import Gait
    >>> issubclass(Gait, ts.Method), Gait.derived_parameters
    (True, ('windows',))
    """

    name: ClassVar[str]
    version: ClassVar[int]
    parameters: type[P]
    reader: Reader
    cutting_parameters: ClassVar[tuple[str, ...]] = ()
    derived_parameters: ClassVar[tuple[str, ...]] = ()
    facts: ClassVar[tuple[str, ...]] = ()
    added_in: ClassVar[Mapping[str, int]] = {}
    compared: ClassVar[tuple[str, ...]] = ()
    barcode_arrays: ClassVar[tuple[str, ...]] = ()
    several: ClassVar[bool] = False
    mostly_one: ClassVar[bool] = False
    uses_gpu: ClassVar[bool] = False
    quick: ClassVar[bool] = False
    ingested_by: ClassVar[str | None] = None
    short_means: ClassVar[str] = "too short"

    @property
    def reading_parameters(self) -> tuple[str, ...]:
        """By default all but the derived ones, which is always right, though a grid may then read more often."""
        return tuple(name for name in self.parameters.names() if name not in self.derived_parameters)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Method) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    # What is stored

    @abstractmethod
    def shared_variables(self, parameters: P) -> dict[str, Variable]:
        """The arrays, by name, that do not depend on the derived `parameters`."""

    def derived_variables(self, parameters: P) -> dict[str, Variable]:
        """The arrays, by name, that `derive` makes for these `parameters`."""
        return {}

    def coordinates(self, parameters: P) -> dict[str, Sequence[str | int]]:
        """For these `parameters`, names for the positions along the variables' dimensions."""
        return {}

    def facts_variable(self) -> Variable:
        """The shared array "facts", which a method that has `facts` lists among its variables."""
        description = f"For each sequence: {', '.join(self.facts)}."
        return Variable(np.int32, description, {"fact": len(self.facts)}, ragged=self.several and not self.mostly_one)

    # How it is computed

    def check(self, parameters: P, engine: Engine) -> None:
        """Raise `InputError` if this `engine` cannot compute with these `parameters`."""
        return

    def label_used(self, parameters: P) -> str | None:
        """The label that results depend on under these `parameters`, if any.

        `compute` then finds its values in the column "label_values".
        """
        return None

    @abstractmethod
    def load(self, files: Files, parameters: P) -> Columns:
        """Read one input's `files` under these `parameters`, as columns of one row.

        Raise `EmptySequenceError` to skip the input, or `InputError` to fail it.
        """

    def cut(self, loaded: Columns, parameters: P) -> Columns:
        """The `loaded` rows, with their sequences cut as `compute` cuts them under these `parameters`."""
        return loaded

    @abstractmethod
    def compute(self, loaded: Columns, configurations: Sequence[P], context: Context) -> Computed:
        """The results for a batch of `loaded` rows, computed as `context` says.

        The `configurations` differ only in their derived parameters. If this raises, the sweep tries smaller
        batches until it finds the row at fault.
        """

    def derive(self, shared: Columns, configurations: Sequence[P]) -> list[Columns]:
        """For each of the `configurations`, the derived arrays, from the stored `shared` ones."""
        return [{} for _ in configurations]

    def self_checks(self) -> Sequence[SelfCheck]:
        """Functions of a module that take small fixed cases through its kernels, on the device that they are given.

        Each returns columns. A GPU computes for a sweep only once it has given the same ones as the CPU.
        """
        return ()

    def kernels(self) -> Sequence[Callable[..., object]]:
        """Some Numba kernels that every sweep on a CPU runs.

        Until they are compiled, a sweep warms up: it runs the `self_checks` side by side, and then one input alone.
        """
        return ()

    # How it is used

    def matchers(self) -> Sequence[type[Any]]:
        """The subclasses of `Matcher` that compare its sequences, with the default first."""
        return ()

    def diagrams(self, shared: Columns, parameters: P) -> list[NamedDiagrams]:
        """Each sequence's barcodes in the units that users see, from its `shared` arrays and their `parameters`."""
        raise InputError(f"A store of {self.name} has no barcodes.")

    def locate_differences(self, matcher: Any, probe: Side, entry: Side) -> Differences | None:
        """Where on the body the `matcher` finds a `probe` and a gallery's `entry` to differ, if that can be said."""
        return None

    def frames(self, loaded: Columns, parameters: P) -> np.ndarray:
        """Masks (frame, row, column) that show one `loaded` input as it is measured under these `parameters`.

        Without this, `explain` refuses `frames=True`.
        """
        raise NotImplementedError

    def is_short(self, facts: Mapping[str, np.ndarray]) -> np.ndarray | bool:
        """From each sequence's `facts`: whether it is too short to trust. Evaluations count or drop those."""
        return False

    def may_face_either_way(self, facts: Mapping[str, np.ndarray], parameters: P) -> np.ndarray | bool:
        """From each sequence's `facts` under these `parameters`: whether to try its mirror image as well."""
        return False


AnyMethod: TypeAlias = Method[Any]
