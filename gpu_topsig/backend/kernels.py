"""Decorators that turn module-level functions into compiled steps and kernels."""

import gc
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FunctionType
from typing import Any, NoReturn, TypeAlias, TypeVar, cast

import numba
import xxhash
from numba.core import event
from numba.core.registry import CPUDispatcher
from numba.extending import is_jitted

from gpu_topsig.backend import primitives

Function = TypeVar("Function", bound=Callable[..., Any])
Scope: TypeAlias = dict[str, Any]  # a module's global names

_OPTIONS: dict[str, Any] = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_STEP_OPTIONS: dict[str, Any] = _OPTIONS | {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True}


class _Kernel(CPUDispatcher):
    """Compiling makes so many objects that looking for garbage meanwhile would take a tenth of its time."""

    def compile(self, sig: Any) -> Any:
        if not gc.isenabled():  # whoever turned it off, perhaps another thread here, turns it on again
            return super().compile(sig)
        gc.disable()
        try:
            return super().compile(sig)
        finally:
            gc.enable()


class _Step(CPUDispatcher):
    """A function with no entry from Python. Building one for each step would make compiling a third slower."""

    def __call__(self, *arguments: Any, **named: Any) -> NoReturn:
        raise TypeError(f"{self.py_func.__name__} is a step, which only a kernel or another step can call.")


def step(function: Function) -> Function:
    """Mark a piece of a kernel. It is inlined where it is called, and may allocate nothing."""
    return cast(Function, _Step(function, targetoptions=dict(_STEP_OPTIONS)))


def kernel(function: Function) -> Function:
    """Mark an entry point. Call it to run on the CPU, or give it to `Device.launch` to run on either device.

    Only kernels that are launched on a GPU must keep to the subset of Python that `cupyx.jit` compiles.
    """
    compiled = _Kernel(function, targetoptions=dict(_OPTIONS))
    # Numba takes the folder from a global setting, which is put back for other users of Numba.
    settings: Any = numba.config
    usual_folder = settings.CACHE_DIR
    settings.CACHE_DIR = str(_cache_folder(function))
    try:
        compiled.enable_caching()
    except RuntimeError:
        warnings.warn("No folder can hold compiled kernels; set NUMBA_CACHE_DIR.", stacklevel=1)
    finally:
        settings.CACHE_DIR = usual_folder
    return cast(Function, compiled)


def is_compiled(kernel: Any) -> bool:
    """Whether this machine has the kernel in its cache. So it counts if there is no cache to put it in."""
    folder = getattr(getattr(kernel, "stats", None), "cache_path", None)
    return not folder or any(Path(folder).glob(f"*.{kernel.__name__}-*.nbc"))


@contextmanager
def on_compiling(tell: Callable[[], object]) -> Iterator[None]:
    """Meanwhile, call `tell` whenever this thread starts to compile a kernel, rather than to load it."""
    token = _to_tell.set(tell)
    try:
        yield
    finally:
        _to_tell.reset(token)


class _CompileListener(event.Listener):
    def on_start(self, event: event.Event) -> None:
        tell = _to_tell.get()
        if tell and isinstance(event.data["dispatcher"], _Kernel):
            tell()

    def on_end(self, event: event.Event) -> None:
        """There is nothing to tell."""


_to_tell: ContextVar[Callable[[], object] | None] = ContextVar("to_tell", default=None)
event.register("numba:compile", _CompileListener())


def rebind(compiled: Any, replacements: Mapping[Any, Any], bind_step: Callable[[Any], Any]) -> FunctionType:
    """A kernel's or step's code for another compiler: with these primitives, and each step through `bind_step`."""
    function = compiled.py_func
    scope = dict(function.__globals__)
    names_used = scope.keys() & function.__code__.co_names
    for name in names_used:
        value = scope[name]
        if is_jitted(value):
            scope[name] = bind_step(value)
        elif callable(value) and value in replacements:
            scope[name] = replacements[value]
    return FunctionType(function.__code__, scope)


def _cache_folder(function: Callable[..., Any]) -> Path:
    """A folder named after all that a kernel is built from, since Numba notices edits to its own file alone."""
    digest = xxhash.xxh3_64(Path(primitives.__file__).read_bytes())
    for path, scope in sorted(_source_modules(function).items()):
        constants = [value for value in scope.values() if isinstance(value, int)]
        digest.update(Path(path).read_bytes())
        digest.update(repr(constants).encode())
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(root), "gpu_topsig", digest.hexdigest())


def _source_modules(function: Callable[..., Any]) -> dict[str, Scope]:
    """The kernel's module, those whose steps it imports, those whose steps they import, and so on, by path."""
    modules: dict[str, Scope] = {}
    waiting = [function]
    while waiting:
        source = waiting.pop()
        path = source.__code__.co_filename
        if path not in modules:
            modules[path] = source.__globals__
            waiting += [value.py_func for value in source.__globals__.values() if is_jitted(value)]
    return modules
