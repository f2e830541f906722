"""Decorators that turn module-level functions into compiled steps and kernels."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import xxhash
from numba.extending import is_jitted

from gpu_topsig.backend import primitives

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_STEP_OPTIONS: dict[str, Any] = _OPTIONS | {"forceinline": True, "_nrt": False}


def step(function: Function) -> Function:
    """A piece of a kernel, inlined where it is called. It allocates nothing."""
    return cast(Function, numba.njit(**_STEP_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """An entry point. Call it to run on the CPU, or give it to `Device.launch` to run on either device.

    Only kernels that are launched on a GPU must keep to the subset of Python that `cupyx.jit` compiles.
    """
    compiled = numba.njit(**_OPTIONS)(function)
    settings: Any = numba.config
    chosen, settings.CACHE_DIR = settings.CACHE_DIR, str(_cache_folder(function))
    try:
        compiled.enable_caching()
    except RuntimeError:
        warnings.warn("No folder can hold compiled kernels; set NUMBA_CACHE_DIR.", stacklevel=1)
    finally:
        settings.CACHE_DIR = chosen
    return cast(Function, compiled)


def _cache_folder(function: Any) -> Path:
    """A folder named after all that a kernel is built from, since Numba notices edits to its own file alone."""
    scope = function.__globals__.values()
    steps = {value.py_func.__code__.co_filename for value in scope if is_jitted(value)}
    digest = xxhash.xxh3_64(repr([value for value in scope if isinstance(value, int)]).encode())
    for path in sorted({function.__code__.co_filename, primitives.__file__, *steps}):
        digest.update(Path(path).read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(root), "gpu_topsig", digest.hexdigest())
