"""The CPU and the GPU behind one small interface."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, cached_property
from queue import Empty, LifoQueue
from typing import Any, Literal, TypeAlias, TypeVar, get_args

import numpy as np

from gpu_topsig.columns import bounded_spans, offsets_of
from gpu_topsig.errors import DeviceError, GpuFaultError, require_choice

DeviceChoice: TypeAlias = Literal["auto", "cpu", "gpu"]
DEVICES = get_args(DeviceChoice)

Result = TypeVar("Result")

CPU_BATCH_BYTES = 60 << 20  # as a GPU would take them. Here jobs share their scratch, which about halves that
MAX_GPU_BATCH_BYTES = 4 << 30
PINNED_COPY_BYTES = 1 << 16  # larger copies to the host go through pinned memory
SMALL_ARRAY_BYTES = 1 << 30  # CuPy builds a kernel afresh for arrays of over 2 GiB
DLPACK_CUDA = (2, 13)  # the types of device for a card's own memory, and for managed memory


class Device:
    """One CPU core. `xp` is the array library that owns the device's memory."""

    kind = "cpu"
    xp: Any = np
    fault = ""  # what it did to lose this process's trust

    @cached_property
    def name(self) -> str:
        """What to call it in a report."""
        return "CPU"

    def launch(self, kernel: Callable[..., None], jobs: int, lanes: int, *arrays: Any) -> None:
        """Run `kernel(jobs, *arrays)`, which sees each array as flat. A GPU gives each job `lanes` threads."""
        kernel(jobs, *(array.reshape(-1) for array in arrays))

    def upload(self, array: Any) -> Any:
        """The array, contiguous and in this device's memory. It is copied only if need be."""
        return np.ascontiguousarray(to_host(array))

    def addresses(self, arrays: Sequence[Any]) -> np.ndarray:
        """Where each array's data starts, for a kernel to read with `bytes_at`."""
        return np.array([array.ctypes.data for array in arrays], np.int64)

    def scratch(self, sizes: np.ndarray, dtype: type) -> tuple[Any, np.ndarray]:
        """Working memory for jobs of these sizes, and each job's start. Jobs that run in turn share it."""
        return np.empty(sizes.max(initial=0), dtype), np.zeros_like(sizes)

    def batch_bytes(self) -> int:
        """How much working memory a batch should take: here, about what stays in the cache."""
        return CPU_BATCH_BYTES

    def own_queue(self) -> AbstractContextManager[Any]:
        """Keep this thread's work apart from other threads', so that their copies and kernels overlap."""
        return nullcontext()

    def map_batches(self, compute: Callable[[slice], Result], costs: np.ndarray) -> list[Result]:
        """Call `compute` on spans of items whose `costs`, in bytes, fit. Running out of memory halves a span."""
        spans = deque(bounded_spans(costs, self.batch_bytes()))
        results = []
        while spans:
            span = spans.popleft()
            try:
                results.append(compute(span))
            except MemoryError:
                middle = (span.start + span.stop) // 2
                if middle == span.start:
                    raise
                spans.appendleft(slice(middle, span.stop))
                spans.appendleft(slice(span.start, middle))
        return results


class Gpu(Device):
    """A CUDA device, by its number among the visible ones."""

    kind = "gpu"

    def __init__(self, card: int = 0) -> None:
        self.xp = _cupy()
        self.card = card
        self._idle_streams: LifoQueue[Any] = LifoQueue()
        self._compiling = threading.Lock()
        self._compiled: set[Callable[..., None]] = set()

    @cached_property
    def properties(self) -> dict[str, Any]:
        """What CUDA says of the card. It is kept, since after some errors CUDA answers no more."""
        return self.xp.cuda.runtime.getDeviceProperties(self.card)

    @cached_property
    def name(self) -> str:
        return self.properties["name"].decode()

    @property
    def description(self) -> str:
        """Its name, its memory and the newest CUDA that its driver serves."""
        major, minor = divmod(self.xp.cuda.runtime.driverGetVersion() // 10, 100)
        return f"{self.name}, {self.properties['totalGlobalMem'] / 2**30:.0f} GiB, driver for CUDA {major}.{minor}"

    def why_unusable(self) -> str:
        """The reason why kernels cannot be compiled for the card, or an empty string if they can."""
        from cupy_backends.cuda.libs import nvrtc

        try:
            capability = 10 * self.properties["major"] + self.properties["minor"]
            oldest = min(nvrtc.getSupportedArchs())
        except (ImportError, OSError, RuntimeError) as error:
            return f'CUDA\'s compiler cannot be used ({error}); install the extra "cu12" or "cu13"'
        if capability < oldest:
            return (
                f"the card has compute capability {capability / 10}, and this CUDA toolkit needs {oldest / 10}; "
                'the extra "cu12" serves cards from 5.0'
            )
        return ""

    def launch(self, kernel: Callable[..., None], jobs: int, lanes: int, *arrays: Any) -> None:
        from gpu_topsig.backend.cuda import bind

        if not jobs:
            return
        # A kernel takes only an address from each. So a short view serves, and the build that was checked always runs.
        flat_arrays = [array.reshape(-1)[: SMALL_ARRAY_BYTES // array.itemsize] for array in arrays]
        # The first launch compiles the kernel, which one thread at a time may do.
        guard = nullcontext() if kernel in self._compiled else self._compiling
        with guard:
            bind(kernel)((jobs,), (lanes,), (jobs, *flat_arrays))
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
        free, _total = self.xp.cuda.runtime.memGetInfo()
        available = free + self.xp.get_default_memory_pool().free_bytes()
        return min(available // 16, MAX_GPU_BATCH_BYTES)

    @contextmanager
    def own_queue(self) -> Iterator[None]:
        """A new thread starts on the first card, whichever its parent had chosen."""
        cuda = self.xp.cuda
        with nullcontext() if cuda.get_device_id() == self.card else cuda.Device(self.card), self._own_stream():
            yield

    @contextmanager
    def _own_stream(self) -> Iterator[None]:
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
        """Hand back idle memory. CuPy's pool only grows, and other workers and programs need the card too."""
        pool = self.xp.get_default_memory_pool()
        free, total = self.xp.cuda.runtime.memGetInfo()
        if pool.free_bytes() > min(total // 3, free):
            pool.free_all_blocks()


CPU = Device()


def choose_device(choice: DeviceChoice = "auto") -> Device:
    """The device that was asked for. With "auto" it is a GPU if one is usable, and otherwise the CPU."""
    require_choice("device", choice, DEVICES)
    if choice == "cpu":
        return CPU
    obstacle = why_no_gpu()
    if not obstacle:
        return _gpu()
    if choice == "gpu":
        if gpu_fault():
            raise GpuFaultError(obstacle)
        raise DeviceError(f"A GPU was asked for, but {obstacle}. Use device 'cpu' or 'auto' to go without.")
    if why_card_goes_unused():
        warn_of_unused_gpu(obstacle)
    return CPU


@cache
def warn_of_unused_gpu(reason: str) -> None:
    """Tell the user, once, why a GPU that is there goes unused."""
    warnings.warn(f"A GPU goes unused, since {reason}. The CPU computes instead.", stacklevel=1)


def why_no_gpu() -> str:
    """The reason why no CUDA device is usable, or an empty string if one is."""
    return _why_no_card() or why_card_goes_unused()


def why_card_goes_unused() -> str:
    """The same, but empty if there is no card at all."""
    return why_card_is_unusable() or gpu_fault()


def gpu_fault() -> str:
    """What the card has done to lose this process's trust, if anything."""
    return "" if _why_no_card() else _gpu().fault


@cache
def why_card_is_unusable() -> str:
    """The reason why kernels cannot be compiled for the card. It is empty if they can, or if there is no card."""
    return "" if _why_no_card() else _gpu().why_unusable()


@cache
def _why_no_card() -> str:
    try:
        return "" if _cupy().cuda.runtime.getDeviceCount() else "CUDA sees no device"
    except ImportError as error:
        return f'CuPy cannot be imported ({error}); install the extra "cu12" or "cu13"'
    except RuntimeError as error:
        return f"CUDA sees no device ({error})"


def visible_gpus() -> list[Gpu]:
    """Every card, in the order of `CUDA_VISIBLE_DEVICES`. Listing them takes none for this process."""
    count = 0 if _why_no_card() else _cupy().cuda.runtime.getDeviceCount()
    return [_numbered_gpu(card) for card in range(count)]


def cupy_for_arrays() -> Any:
    """CuPy, or None if it can reach no card. A card that must not compute can still give up its arrays."""
    return None if _why_no_card() else _gpu().xp


def _gpu() -> Gpu:
    """This thread's current card."""
    try:
        return _numbered_gpu(_cupy().cuda.get_device_id())
    except RuntimeError:  # after some faults CUDA answers no more
        return _numbered_gpu(0)


_numbered_gpu = cache(Gpu)


def _cupy() -> Any:
    import cupy

    return cupy


def to_host(array: Any) -> np.ndarray:
    """An array from either device as a NumPy array."""
    if not is_on_gpu(array):
        return np.asarray(array)
    if array.nbytes <= PINNED_COPY_BYTES:
        return array.get()
    from cupyx import empty_pinned  # pooled, so the copy meets no page faults

    return array.get(out=empty_pinned(array.shape, array.dtype))


def is_on_gpu(array: object) -> bool:
    """Whether an array of any library is in a CUDA card's memory. Asking does not import CuPy."""
    if hasattr(array, "__dlpack_device__"):  # it comes first, since PyTorch has the other for tensors on the CPU too
        return array.__dlpack_device__()[0] in DLPACK_CUDA
    return hasattr(type(array), "__cuda_array_interface__")


def cpu_count() -> int:
    """How many cores this process may use, given its affinity and any container's quota."""
    import dask.system

    return dask.system.cpu_count()
