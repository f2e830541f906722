"""Compiles the CUDA text that `cupyx.jit` generates with g++, and runs it on `runtime.cpp`, which checks it."""

import ctypes
import os
import re
import subprocess
import tempfile
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import xxhash
from cupyx.jit import _compile, _cuda_typerules, _cuda_types

from tests.emulator import arrays

HERE = Path(__file__).parent
BUILDS = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "gpu_topsig" / "emulator"
KERNEL_FLAGS = [
    *("-O1", "-include", str(HERE / "cuda.h")),
    "-fsanitize=thread,signed-integer-overflow,shift,integer-divide-by-zero",
    "--param=tsan-instrument-func-entry-exit=0",
]
AT_BARRIERS, IN_LOCKSTEP = 0, -1  # when lanes take turns. Any other number is about how many accesses a turn lasts

KEYS_STARTS = {
    "LAND_BASIN_KEYS_START": [4],
    "LAND_EDGE_KEYS_START": [],
    "WATER_BASIN_KEYS_START": [],
    "WATER_EDGE_KEYS_START": [],
}
# For each kernel: the fields of its job table that say where a job starts, and the arrays in which they do so.
STARTS = {
    "pack_frames": {"STACK_START": [1]},
    "voxelise": {"STACK_START": [1], "CELLS_START": [2, 3]},
    "sweep": {
        "CELLS_START": [1, 2],
        "LABELS_START": [3],
        "GRAPH_START": [4],
        "UPRIGHT_TALLY_START": [5],
        "OBLIQUE_TALLY_START": [],
    },
    "pair": {"GRAPH_START": [1], "LINKS_START": [2], "LIST_START": [3], "TALLY_START": [4], "OPPOSITE_TALLY_START": []},
    "list_lasting_loops": {"TALLY_START": [1]},
    "make_keys": KEYS_STARTS,
    "pair_by_height": {**KEYS_STARTS, "SCRATCH_START": [5], "FOREST_START": [6], "BARS_START": [7]},
    "count_births": {"CELLS_START": [3], "COUNTS_START": [4]},
    "draw": {"STACK_START": [3]},
    "count_bars": {"FIRST_BAR": [1, 1], "TOTALS_START": [3]},  # a bar is two entries
    "count_cells": {"FIRST_WORD": [3]},
}
FAR = 3 << 31


class KernelError(RuntimeError):
    """What a real card would leave undefined, such as an access out of bounds."""


@dataclass(frozen=True)
class Fault:
    """An edit to one kernel's CUDA text: the first match of a regular expression is replaced."""

    kernel: str
    pattern: str
    replacement: str

    def planted_in(self, code):
        code, edits = re.subn(self.pattern, self.replacement, code, count=1)
        assert edits, f"{self.kernel} no longer has {self.pattern}"
        return code


@dataclass
class Settings:
    turn: int = 64
    is_far: bool = False  # whether every job seems to start more than 2**32 entries into its arrays
    max_accesses: int = 0  # in one launch, which stops a kernel that would never end. Zero is no limit
    fault: Fault | None = None
    before_launch: Callable[[str, int], None] = lambda kernel, jobs: None
    launches: Counter = field(default_factory=Counter)


settings = Settings()
_seeds = count(1)
_running = threading.Lock()


def launch(raw_kernel, grid, block, arguments):
    """Takes the place of `_JitRawKernel.__call__`."""
    (blocks,), (lanes,), (jobs, *operands) = grid, block, arguments
    name = raw_kernel._func.__code__.co_name
    assert 0 < blocks < 1 << 31
    assert 0 < lanes <= 1024
    settings.launches[name] += 1
    settings.before_launch(name, jobs)
    for operand in operands:
        if not isinstance(operand, arrays.ndarray):
            raise TypeError(f"{type(operand)} is not supported for RawKernel")
        operand._memory.read()
    hosts = [operand._host for operand in operands]
    types = (_cuda_typerules.get_ctype_from_scalar(raw_kernel._mode, jobs), *map(_type_of, hosts))
    addresses = [host.ctypes.data for host in hosts]
    if settings.is_far and name in STARTS:
        _move_far(STARTS[name], raw_kernel._func.__globals__, hosts, addresses)
    spans = [(host.ctypes.data, host.nbytes, host.itemsize) for host in hosts]
    if name == "pack_frames":  # it reads arrays that it knows by their addresses alone
        spans += {(address, frames * area, 1) for address, _, frames, area in hosts[0].reshape(-1, 4).tolist()}
    spans = np.array(spans, np.int64)
    fault = settings.fault if settings.fault and settings.fault.kernel == name else None
    message = ctypes.create_string_buffer(400)
    with _running:
        _runtime().run_grid(
            _entry_point(raw_kernel, types, fault),
            (ctypes.c_void_p * 16)(*addresses),
            ctypes.c_void_p(spans.ctypes.data),
            *map(ctypes.c_int64, [len(spans), jobs, blocks, lanes, next(_seeds), settings.turn, settings.max_accesses]),
            message,
        )
    if message.value:
        raise KernelError(f"{name}: {message.value.decode()}")


def _type_of(host):
    return _cuda_types.CArray(host.dtype, host.ndim, host.flags.c_contiguous, host.nbytes <= 1 << 31)


def _move_far(starts, names, hosts, addresses):
    """Add FAR to the starts in a job table, and take as much off the addresses that they apply to."""
    hosts[0] = hosts[0].copy()
    addresses[0] = hosts[0].ctypes.data
    for start, positions in starts.items():
        hosts[0].reshape(-1, names["JOB_FIELDS"])[:, names[start]] += FAR
        for position in positions:
            addresses[position] -= FAR * hosts[position].itemsize


@cache
def _entry_point(raw_kernel, types, fault):
    if types not in raw_kernel._cached_codes:
        raw_kernel._cached_codes[types] = _compile.transpile(
            raw_kernel._func, ['extern "C"', "__global__"], raw_kernel._mode, types, _cuda_types.void
        )
    built = raw_kernel._cached_codes[types]
    code = built.code.replace('#include "cupy/float16.cuh"', "")
    operands = ", ".join(f"{{({kind.child_type}*)addresses[{index}]}}" for index, kind in enumerate(types[1:]))
    entry = f'extern "C" void enter(int jobs, void** addresses) {{ {built.func_name}(jobs, {operands}); }}'
    return ctypes.CDLL(_library(f"{fault.planted_in(code) if fault else code}\n{entry}", KERNEL_FLAGS)).enter


@cache
def _runtime():
    return ctypes.CDLL(_library((HERE / "runtime.cpp").read_text(), ["-O2"]), ctypes.RTLD_GLOBAL)


def _library(code, flags):
    """It is linked in a step of its own, or g++ would link the sanitisers' own hooks in place of ours."""
    digest = xxhash.xxh3_64_hexdigest(f"{code}{(HERE / 'cuda.h').read_text()}{flags}".encode())
    library = BUILDS / f"{digest}.so"
    if not library.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILDS) as folder:
            Path(folder, "kernel.cpp").write_text(code)
            options = ["-std=c++17", "-fPIC", "-fno-exceptions", "-mpopcnt", *flags]
            subprocess.run(["g++", *options, "-c", "kernel.cpp"], cwd=folder, check=True)
            subprocess.run(["g++", "-shared", "-Wl,-Bsymbolic", "kernel.o", "-o", "kernel.so"], cwd=folder, check=True)
            os.replace(Path(folder, "kernel.so"), library)
    return str(library)
