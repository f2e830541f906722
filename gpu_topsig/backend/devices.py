"""The CPU and the GPU behind one small interface."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from queue import Empty, LifoQueue
from typing import Any, Literal, TypeAlias, TypeVar, get_args

import numpy as np
import psutil

from gpu_topsig.columns import bounded_spans, offsets_of
from gpu_topsig.errors import DeviceError, InputError

Result = TypeVar("Result")


class Device:
    """One CPU core. `xp` is the array library that owns the device's memory."""

    kind = "cpu"
    xp: Any = np
    lockstep = False  # whether lanes read together, and so want neighbouring addresses

    @property
    def name(self) -> str:
        return "CPU"

    def launch(self, kernel: Callable[..., None], jobs: int, lanes: int, *arrays: Any) -> None:
        """Run `kernel(jobs, *arrays)`, which sees each array as flat. A GPU gives each job `lanes` threads."""
        kernel(jobs, *(array.reshape(-1) for array in arrays))

    def upload(self, array: Any) -> Any:
        return np.ascontiguousarray(to_host(array))

    def addresses(self, arrays: Sequence[Any]) -> np.ndarray:
        return np.array([array.ctypes.data for array in arrays], np.int64)

    def scratch(self, sizes: np.ndarray, dtype: type) -> tuple[Any, np.ndarray]:
        """Working memory for jobs of these sizes, and each job's start. Jobs that run in turn share it."""
        return np.empty(sizes.max(initial=0), dtype), np.zeros_like(sizes)

    def batch_bytes(self) -> int:
        """How much working memory a batch should take: here, about what stays in the cache."""
        return 16 << 20

    def finish(self) -> None:
        """Wait for the work that this thread has queued."""

    def own_queue(self) -> AbstractContextManager[Any]:
        """Keeps this thread's work apart from other threads', so that their copies and kernels overlap."""
        return nullcontext()

    def map_batches(self, compute: Callable[[slice], Result], costs: np.ndarray) -> list[Result]:
        """Call `compute` on spans of items whose `costs`, in bytes, fit. Running out of memory halves a span."""
        spans = list(bounded_spans(costs, self.batch_bytes()))[::-1]
        results = []
        while spans:
            span = spans.pop()
            try:
                results.append(compute(span))
            except MemoryError:
                middle = (span.start + span.stop) // 2
                if middle == span.start:
                    raise
                spans += [slice(middle, span.stop), slice(span.start, middle)]
        return results


class Gpu(Device):
    """The current CUDA device."""

    kind = "gpu"
    lockstep = True

    def __init__(self) -> None:
        import cupy

        self.xp = cupy
        self._idle_streams: LifoQueue[Any] = LifoQueue()
        self._compiling = threading.Lock()
        self._compiled: set[Callable[..., None]] = set()

    @property
    def name(self) -> str:
        return self.xp.cuda.runtime.getDeviceProperties(self.xp.cuda.get_device_id())["name"].decode()

    def launch(self, kernel: Callable[..., None], jobs: int, lanes: int, *arrays: Any) -> None:
        from gpu_topsig.backend.cuda import bind

        if jobs:
            with nullcontext() if kernel in self._compiled else self._compiling:
                bind(kernel)((jobs,), (lanes,), (jobs, *(array.reshape(-1) for array in arrays)))
                self._compiled.add(kernel)

    def upload(self, array: Any) -> Any:
        return self.xp.asarray(array, order="C")

    def addresses(self, arrays: Sequence[Any]) -> np.ndarray:
        return np.array([array.data.ptr for array in arrays], np.int64)

    def scratch(self, sizes: np.ndarray, dtype: type) -> tuple[Any, np.ndarray]:
        starts = offsets_of(sizes)
        return self.xp.empty(int(starts[-1]), dtype), starts[:-1]

    def batch_bytes(self) -> int:
        """Enough for thousands of walks, which fill a card, while leaving room for other threads."""
        free = self.xp.cuda.runtime.memGetInfo()[0] + self.xp.get_default_memory_pool().free_bytes()
        return min(free // 16, 4 << 30)

    def finish(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    @contextmanager
    def own_queue(self) -> Iterator[None]:
        """CuPy pools memory by stream, so streams are used again."""
        try:
            stream = self._idle_streams.get_nowait()
        except Empty:
            stream = self.xp.cuda.Stream(non_blocking=True)
        try:
            with stream:
                yield
        finally:
            self._idle_streams.put(stream)
            self._share_memory()

    def _share_memory(self) -> None:
        """CuPy's pool only grows, and other workers and programs need the card too."""
        pool, (free, total) = self.xp.get_default_memory_pool(), self.xp.cuda.runtime.memGetInfo()
        if pool.free_bytes() > min(total // 3, free):
            pool.free_all_blocks()


CPU = Device()
DeviceChoice: TypeAlias = Literal["auto", "cpu", "gpu"]
DEVICES = get_args(DeviceChoice)


def to_host(array: Any) -> np.ndarray:
    if not is_on_gpu(array):
        return np.asarray(array)
    from cupyx import empty_pinned  # pooled, so the copy meets no page faults

    return array.get(out=empty_pinned(array.shape, array.dtype)) if array.nbytes > 1 << 16 else array.get()


def is_on_gpu(array: Any) -> bool:
    return hasattr(type(array), "__cuda_array_interface__")


def cpu_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else psutil.cpu_count() or 1


@cache
def why_no_gpu() -> str:
    """Empty if a CUDA device is usable."""
    try:
        import cupy
    except ImportError as error:
        return f'CuPy cannot be imported ({error}); install the extra "cu12" or "cu13"'
    try:
        return "" if cupy.cuda.runtime.getDeviceCount() else "CUDA sees no device"
    except RuntimeError as error:
        return f"CUDA sees no device ({error})"


@cache
def _gpu() -> Gpu:
    return Gpu()


def choose_device(choice: str = "auto") -> Device:
    if choice not in DEVICES:
        raise InputError(f"device must be one of {', '.join(DEVICES)}, not {choice!r}.")
    if choice == "gpu" and why_no_gpu():
        raise DeviceError(f"A GPU was asked for, but {why_no_gpu()}. Use device 'cpu' or 'auto' to go without.")
    return CPU if choice == "cpu" or why_no_gpu() else _gpu()
