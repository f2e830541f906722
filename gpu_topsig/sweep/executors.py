"""Who runs a sweep's tasks: a cluster, as in `cluster_workers`, or this process. The tasks are the same for both."""

import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any, Protocol, TypeVar

import numpy as np

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import FACTS, AnyMethod
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.readers.files import Source
from gpu_topsig.readers.paths import is_url
from gpu_topsig.store.layout import Configuration
from gpu_topsig.store.table import split_into_blocks
from gpu_topsig.sweep.inputs import FileInputs, IngestedInputs, Inputs

TASKS_PER_THREAD = 2  # one runs while the next waits

Tag = TypeVar("Tag")
Result = TypeVar("Result")


class Future(Protocol):
    """A task that was submitted. As an argument of another task, it stands for its result."""

    def result(self) -> Any:
        """Wait for it to end. If it raised, so does this."""


class Completions(Protocol):
    """Yields futures as they end. More may be added meanwhile."""

    def add(self, future: Any) -> None:
        """Watch one more."""

    def __iter__(self) -> Iterator[Future]: ...


class Workers(ABC):
    """Runs a sweep's tasks."""

    device: DeviceChoice = "cpu"  # what to tell the tasks that compute
    dashboard = ""  # its address, if there is one
    has_gpu = False
    computing_needs: dict[str, float] | None = None  # the resources without which no worker may compute
    deaths: tuple[type[Exception], ...] = ()  # what a task raises if its workers keep dying

    @abstractmethod
    def threads(self) -> int:
        """How many tasks can run at once now. It is at least one."""

    @abstractmethod
    def submit(
        self, task: Callable[..., object], *args: object, needs: dict[str, float] | None = None, priority: int = 0
    ) -> Future:
        """Start `task(*args)` on a worker that has the resources it `needs`."""

    @abstractmethod
    def completions(self) -> Completions:
        """A new set of futures to watch, with none in it."""

    @abstractmethod
    def killed_by(self, future: Any) -> bool:
        """Whether a task that has ended was given up because its workers kept dying. Any other error is raised."""

    @abstractmethod
    def cancel(self, futures: Sequence[Any], sparing: Callable[..., object], seconds: float) -> None:
        """Drop these futures, once those of the task `sparing` have ended or had so many `seconds`."""

    def prove_gpus_again(self) -> None:
        """Have every GPU repeat its self-checks. Raises `GpuFaultError` if one fails them now."""
        return

    def map(
        self, task: Callable[..., Result], calls: Iterator[tuple[Tag, tuple[object, ...]]]
    ) -> Iterator[tuple[Tag, Result]]:
        """For each (tag, arguments), yield (tag, result), in any order. Only a few calls are submitted at a time."""
        tags: dict[Future, Tag] = {}
        completions = self.completions()

        def submit_more() -> None:
            room = max(0, TASKS_PER_THREAD * self.threads() - len(tags))
            for tag, arguments in islice(calls, room):
                submitted = self.submit(task, *arguments)
                tags[submitted] = tag
                completions.add(submitted)

        submit_more()
        for future in completions:
            yield tags.pop(future), future.result()
            submit_more()


class ThisProcess(Workers):
    """Runs each task as it is submitted, on the CPU. It is for jobs that take less time than starting a cluster."""

    def threads(self) -> int:
        return 1

    def submit(
        self, task: Callable[..., object], *args: object, needs: dict[str, float] | None = None, priority: int = 0
    ) -> Future:
        values = [argument.result() if isinstance(argument, _Finished) else argument for argument in args]
        return _Finished(task(*values))

    def completions(self) -> Completions:
        return _InOrder()

    def killed_by(self, future: Future) -> bool:
        return False

    def cancel(self, futures: Sequence[Future], sparing: Callable[..., object], seconds: float) -> None:
        """Every task has ended already."""


@dataclass(eq=False)
class _Finished:
    value: object

    def result(self) -> object:
        return self.value


class _InOrder:
    def __init__(self) -> None:
        self._futures: deque[Future] = deque()

    def add(self, future: Future) -> None:
        self._futures.append(future)

    def __iter__(self) -> Iterator[Future]:
        while self._futures:
            yield self._futures.popleft()


SMALL_JOB_SECONDS = 2.0  # about what it costs to start a local cluster


class Staffing:
    """Gives out this process or the cluster. Once `start` has made that, it does everything until `stack` closes."""

    def __init__(self, stack: ExitStack, start: Callable[[], AbstractContextManager[Workers]]) -> None:
        self._stack = stack
        self._start = start
        self._cluster: Workers | None = None
        self.startup_seconds = 0.0

    @property
    def has_cluster(self) -> bool:
        """Whether it has been started."""
        return self._cluster is not None

    @property
    def workers(self) -> Workers:
        """The cluster's workers if it has been started, and otherwise this process."""
        return self._cluster or ThisProcess()

    @property
    def dashboard(self) -> str:
        """The address of the cluster's dashboard. It is empty if there is no cluster."""
        return self.workers.dashboard

    def cluster(self) -> Workers:
        """The cluster's workers, which are started if need be."""
        if self._cluster is None:
            started = time.perf_counter()
            self._cluster = self._stack.enter_context(self._start())
            self.startup_seconds = time.perf_counter() - started
        return self._cluster

    def expect(self, costs: Iterable[float]) -> None:
        """Start the cluster if a job whose parts take so many seconds needs it. Only enough to tell are looked at."""
        if not self.has_cluster and any(total > SMALL_JOB_SECONDS for total in accumulate(costs)):
            self.cluster()

    def workers_for(self, costs: Iterable[float]) -> Workers:
        """Who should run such a job."""
        self.expect(costs)
        return self.workers


LEAST_INPUT_SECONDS = 0.001  # listing, hashing and storing, whatever the method does


def costs_of_inputs(inputs: Inputs, parameter_sets: Sequence[Parameters], method: AnyMethod) -> Iterator[float]:
    """To read these inputs, and to compute them with each set of parameters, if there are any."""
    if isinstance(inputs, IngestedInputs):
        return costs_of_rows(inputs.url, inputs.configuration, inputs.rows, parameter_sets, method)
    assert isinstance(inputs, FileInputs)
    return (_cost_of_source(source, parameter_sets, method) for source in inputs.sources)


def costs_of_rows(
    url: str, stored: Configuration, rows: np.ndarray, parameter_sets: Sequence[Parameters], method: AnyMethod
) -> Iterator[float]:
    """The same for rows of a store, going by the facts that one of its configurations has recorded."""
    table = stored.shared_table(url)
    for block in split_into_blocks(np.sort(rows)):
        if is_url(url) or stored.method.several or not stored.facts:
            yield math.inf
            return
        facts = dict(zip(stored.facts, table.read_dense(FACTS, block).T, strict=True))
        yield len(block) * LEAST_INPUT_SECONDS + method.seconds_from_facts(facts, parameter_sets)


def _cost_of_source(source: Source, parameter_sets: Sequence[Parameters], method: AnyMethod) -> float:
    if is_url(source.path):  # there is no telling how long a server takes
        return math.inf
    try:
        return LEAST_INPUT_SECONDS + method.seconds_from_files(method.reader.list_files(source), parameter_sets)
    except (OSError, InputError):  # reading it will fail as quickly
        return LEAST_INPUT_SECONDS
    except Exception:  # no one input may stop a sweep
        return math.inf


class Progress:
    """Is told how a sweep goes. This one shows nothing, and its subclasses draw a bar."""

    def connected(self, dashboard: str) -> None:
        """The cluster answers, and has its dashboard at this address."""

    def waiting(self) -> None:
        """The cluster has no worker yet."""

    def compiling(self) -> None:
        """A kernel is being compiled, which a machine does once. Any thread may call this, for each kernel."""

    def begin(self, activity: str, total: int) -> None:
        """An activity starts, on `total` inputs."""

    def advance(self, count: int) -> None:
        """This many more inputs are done. It is negative if their results were lost."""
