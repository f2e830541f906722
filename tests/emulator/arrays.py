"""A stand-in for CuPy on NumPy's memory, which refuses what CuPy refuses.

Nothing converts implicitly, and operands may not be mixed. There are only the functions and keywords that the installed
CuPy has. `empty` gives garbage, and an array may not be used on one stream while another may still be writing it.
"""

import inspect
import os
import re
import threading
import weakref
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import cupy as real_cupy
import numpy as np

NAME = "Emulated GPU"
MEMORY = 12 << 30
DLPACK_CUDA = 2

_NOISE = np.random.default_rng(0).integers(0, 256, 1 << 16, np.uint8)
_thread = threading.local()


class Stream:
    """Work runs at once, but counts as unfinished until the stream is waited for."""

    def __init__(self, non_blocking=False):
        self.queued = self.finished = 0

    def synchronize(self):
        self.finished = self.queued

    def __enter__(self):
        self._outer, _thread.stream = current_stream(), self

    def __exit__(self, *_):
        _thread.stream = self._outer


_NULL_STREAM = Stream()


def current_stream():
    return getattr(_thread, "stream", _NULL_STREAM)


@contextmanager
def current_card(card):
    """Each thread has its own choice. All choices lead to the same emulated card."""
    outer, _thread.card = cupy.cuda.get_device_id(), card
    try:
        yield
    finally:
        _thread.card = outer


class Pool:
    """CuPy's memory pool. It also notes its peak, and how many bytes have gone to the host."""

    def __init__(self):
        self.held = self.peak = self.limit = self.downloaded = 0
        self._lock = threading.RLock()

    def take(self, size):
        with self._lock:
            if size > 0 and 0 < self.limit < self.held + size:
                raise real_cupy.cuda.memory.OutOfMemoryError(size, self.held, self.limit)
            self.held += size
            self.peak = max(self.peak, self.held)

    def set_limit(self, size):
        self.limit = size

    def total_bytes(self):
        return self.held

    def free_bytes(self):
        return 0

    def free_all_blocks(self):
        pass


pool = Pool()


class Memory:
    """One allocation, and the queued work that last wrote it."""

    def __init__(self, size):
        pool.take(size)
        weakref.finalize(self, pool.take, -size)
        self.write()

    def write(self):
        self.stream = current_stream()
        self.stream.queued += 1
        self.ticket = self.stream.queued

    def read(self):
        if self.stream is not current_stream() and self.stream.finished < self.ticket:
            raise RuntimeError("An array was used on one stream while another may still be writing it.")


class ndarray:
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, host, memory=None):
        self._host = host
        self._memory = memory or Memory(host.nbytes)

    def get(self, out=None):
        self._memory.read()
        current_stream().synchronize()
        pool.downloaded += self._host.nbytes
        if out is None:
            return self._host.copy()
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self._host
        return out

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        if not callable(getattr(real_cupy.ndarray, name)):
            return _wrap(getattr(self._host, name), [self])

        def method(*arguments, **keywords):
            _require_keywords(name, keywords)
            if name in ("sort", "fill"):
                self._memory.write()
            return _call(getattr(np.ndarray, name), (self, *arguments), keywords)

        return method

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *arguments, **keywords):
        return _call(getattr(ufunc, method), arguments, keywords)

    def __array_function__(self, function, types, arguments, keywords):
        if not hasattr(real_cupy, function.__name__) or any(kind is not ndarray for kind in types):
            return NotImplemented
        return getattr(cupy, function.__name__)(*arguments, **keywords)

    def __dlpack_device__(self):
        return DLPACK_CUDA, 0

    def __dlpack__(self, *, dl_device=None, **options):
        if dl_device is not None and dl_device[0] != DLPACK_CUDA:
            return self.get().__dlpack__(**options)
        return self  # in place of a capsule

    def __getitem__(self, index):  # CuPy takes NumPy's arrays as indices
        return _call(np.ndarray.__getitem__, (self, index), {}, host_allowed=True)

    def __setitem__(self, index, value):
        _unwrap(self, [])[_unwrap(index, [], host_allowed=True)] = _unwrap(value, [])
        self._memory.write()

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __reduce__(self):
        return asarray, (self.get(),)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())


def _add_operators():
    def operator(name, in_place=False):
        def operate(self, *others):
            result = _call(getattr(np.ndarray, name), (self, *others), {})
            if in_place:
                self._memory.write()
            return result

        setattr(ndarray, name, operate)

    arithmetic = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
    for name in [*arithmetic, "and", "or", "xor", "lshift", "rshift"]:
        operator(f"__{name}__")
        operator(f"__r{name}__")
        operator(f"__i{name}__", in_place=True)
    for name in ["lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"]:
        operator(f"__{name}__")


_add_operators()


def _call(function, arguments, keywords, host_allowed=False):
    """Call NumPy on the memory behind the arguments."""
    operands = []
    on_host = {name: _unwrap(value, operands, host_allowed) for name, value in keywords.items()}
    result = function(*_unwrap(arguments, operands, host_allowed), **on_host)
    if isinstance(keywords.get("out"), ndarray):
        keywords["out"]._memory.write()
    return _wrap(result, operands)


def _unwrap(value, operands, host_allowed=False):
    if isinstance(value, ndarray):
        value._memory.read()
        operands.append(value)
        return value._host
    if isinstance(value, np.ndarray) and not host_allowed:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return type(value)(_unwrap(item, operands, host_allowed) for item in value)
    return value


def _wrap(result, operands):
    if isinstance(result, tuple):
        return tuple(_wrap(item, operands) for item in result)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    result = np.asarray(result)  # CuPy has no scalars
    if result.dtype.kind not in "biufc":
        raise ValueError(f"Unsupported dtype {result.dtype}")
    shared = (array._memory for array in operands if np.may_share_memory(result, array._host))
    return ndarray(result, next(shared, None))


def _require_keywords(method, keywords):
    for keyword in keywords.keys() - _keywords_of(method):
        raise TypeError(f"{method}() got an unexpected keyword argument {keyword!r}")


@cache
def _keywords_of(method):
    """CuPy's methods are compiled, and have their signatures on the first line of their docstrings."""
    signature = getattr(real_cupy.ndarray, method).__doc__.splitlines()[0]
    return set(re.findall(r"(\w+)[=,)]", signature))


def garbage(shape, dtype=float):
    array = np.empty(shape, dtype)
    octets = array.reshape(-1).view(np.uint8)
    octets[:] = np.resize(_NOISE, len(octets))
    return array


def asarray(array, dtype=None, order=None):
    if isinstance(array, ndarray):
        return _call(np.asarray, (array, dtype, order), {})
    return _wrap(np.array(array, dtype, order=order or "K"), [])


class Module:
    """NumPy's functions, under the names and signatures that one of CuPy's modules has."""

    def __init__(self, real, numpy):
        self._real, self._numpy = real, numpy

    def __getattr__(self, name):
        real = getattr(self._real, name)
        if inspect.ismodule(real):
            return Module(real, getattr(self._numpy, name))
        if isinstance(real, type):
            return real
        on_host = garbage if name == "empty" else getattr(self._numpy, name)

        def function(*arguments, **keywords):
            if inspect.isfunction(real):
                inspect.signature(real).bind(*arguments, **keywords)
            return _call(on_host, arguments, keywords, host_allowed=name == "array")

        return function


cupy = Module(real_cupy, np)
cupy.ndarray = ndarray
cupy.asarray = asarray
cupy.from_dlpack = lambda array: array.__dlpack__(stream=1)
cupy.get_default_memory_pool = lambda: pool
cupy.cuda = SimpleNamespace(
    Device=current_card,
    Stream=Stream,
    get_current_stream=current_stream,
    get_device_id=lambda: getattr(_thread, "card", 0),
    runtime=SimpleNamespace(
        driverGetVersion=lambda: 13000,
        getDeviceCount=lambda: int(os.environ.get("CUDA_VISIBLE_DEVICES") != ""),
        getDeviceProperties=lambda _: {"name": NAME.encode(), "major": 9, "minor": 0, "totalGlobalMem": MEMORY},
        memGetInfo=lambda: (MEMORY - pool.held, MEMORY),
    ),
)
