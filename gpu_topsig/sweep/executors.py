"""Who runs a sweep's tasks: this process if the job is small, and otherwise a cluster. The tasks are the same."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any, Protocol, TypeVar

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.readers import png
from gpu_topsig.readers.files import Source, suffix_of
from gpu_topsig.readers.packed import PackedSource
from gpu_topsig.readers.paths import is_url
from gpu_topsig.sweep.inputs import FileInputs, IngestedInputs, Inputs

# A job within both limits takes about as long as starting a local cluster would, or less.
MAX_SMALL_INPUTS = 1000
MAX_SMALL_BYTES = 512 << 20  # once decoded

TASKS_PER_THREAD = 2  # one runs while the next waits

Tag = TypeVar("Tag")
Result = TypeVar("Result")


class Executors:
    """Gives out this process until a job needs the cluster, which then does everything until `stack` closes."""

    def __init__(
        self, method: AnyMethod, stack: ExitStack, open_cluster: Callable[[], AbstractContextManager["Executor"]]
    ) -> None:
        self._method = method
        self._stack = stack
        self._open_cluster = open_cluster
        self.current = Executor()
        self.has_cluster = False
        self.startup_seconds = 0.0

    def choose(self, inputs: Inputs, passes: int = 1) -> "Executor":
        """Who should work through these inputs so many times."""
        if not self.has_cluster and not is_small_job(self._method, inputs, passes):
            self.start_cluster()
        return self.current

    def start_cluster(self) -> None:
        if not self.has_cluster:
            started = time.perf_counter()
            self.current = self._stack.enter_context(self._open_cluster())
            self.has_cluster = True
            self.startup_seconds = time.perf_counter() - started


def is_small_job(method: AnyMethod, inputs: Inputs, passes: int) -> bool:
    """Whether there is nothing to do, or only a few small local inputs of a quick method."""
    if len(inputs) == 0:
        return True
    if not method.quick or len(inputs) * passes > MAX_SMALL_INPUTS:
        return False
    if isinstance(inputs, IngestedInputs):
        return not is_url(inputs.url)
    assert isinstance(inputs, FileInputs)
    sizes = (size for source in inputs.sources for size in _decoded_sizes(method, source))
    return all(total <= MAX_SMALL_BYTES for total in accumulate(sizes))


def _decoded_sizes(method: AnyMethod, source: Source) -> Iterator[float]:
    """The size of each PNG or array file of an input. Any other is infinite, since its decoder may crash."""
    if is_url(source.path) or isinstance(source, PackedSource):
        yield math.inf
        return
    try:
        files = method.reader.list_files(source)
        for name, size, _ in files.entries:
            if size == 0 or suffix_of(name) in (".npy", ".pkl"):
                yield size
            elif suffix_of(name) == ".png" and (header := png.read_header(files.read(name))):
                yield max(size, header.rows * header.columns)
            else:
                yield math.inf
    except (OSError, InputError):  # reading it will fail as quickly
        return
    except Exception:  # no one input may stop a sweep
        yield math.inf


class Future(Protocol):
    """A task that was submitted. As an argument of another task, it stands for its result."""

    def result(self) -> Any:
        """Wait for it to end. If it raised, so does this."""


class Completions(Protocol):
    """Yields futures as they end. More may be added meanwhile."""

    def add(self, future: Any) -> None:
        """Watch one more."""

    def __iter__(self) -> Iterator[Future]: ...


class Executor:
    """Runs each task at once, in this process and on the CPU. `ClusterExecutor` sends them to workers instead."""

    device: DeviceChoice = "cpu"  # what to tell the tasks that compute
    dashboard = ""  # its address, if there is one
    has_gpu = False
    computing_needs: dict[str, float] | None = None  # the resources without which no worker may compute
    deaths: tuple[type[Exception], ...] = ()  # what a task raises if its workers keep dying

    def threads(self) -> int:
        """How many tasks can run at once now. It is at least one."""
        return 1

    def submit(
        self, task: Callable[..., object], *args: object, needs: dict[str, float] | None = None, priority: int = 0
    ) -> Future:
        """Start `task(*args)` on a worker that has the resources it `needs`."""
        values = [argument.result() if isinstance(argument, _Finished) else argument for argument in args]
        return _Finished(task(*values))

    def completions(self) -> Completions:
        """A new set of futures to watch, with none in it."""
        return _InOrder()

    def killed_by(self, future: Any) -> bool:
        """Whether a task that has ended was given up because its workers kept dying. Any other error is raised."""
        return False

    def cancel(self, futures: Sequence[Any], sparing: Callable[..., object], seconds: float) -> None:
        """Drop these futures, once those of the task `sparing` have ended or had so many `seconds`."""

    def prove_gpus_again(self) -> None:
        """Have every GPU repeat its self-checks. Raises `GpuFaultError` if one fails them now."""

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
