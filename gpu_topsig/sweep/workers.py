"""Who runs a sweep's tasks: a cluster, as in `cluster_workers`, or this process. The tasks are the same for both."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol, TypeVar

from gpu_topsig.backend.devices import DeviceChoice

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
