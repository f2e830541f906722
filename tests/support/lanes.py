"""A third binding of the kernels' primitives, which runs each lane on a thread of its own, as a GPU does.

Barriers and atomics are real, blocks run side by side, and each has its own scratch memory. It needs Linux's pthreads.
"""

import ctypes
import time
from ctypes import c_int, c_int64, c_uint, c_void_p
from functools import cache
from threading import Thread

import numba
import numpy as np
from numba.extending import intrinsic

from gpu_topsig.backend import primitives
from gpu_topsig.backend.devices import Device, Gpu
from gpu_topsig.backend.kernels import rebind
from gpu_topsig.backend.primitives import tail

LANES = 3  # which divides few sizes evenly
BLOCKS_AT_ONCE = 2
BARRIER_BYTES = 64  # room for a pthread_barrier_t
STUCK_SECONDS = 120

libc = ctypes.CDLL(None)
compile_function = numba.njit(nogil=True, error_model="numpy", _nrt=False)


def c_function(name, result, *arguments):
    return ctypes.CFUNCTYPE(result, *arguments)((name, libc))


def thread_variable():
    """The key of a number of which each thread has its own."""
    key = c_uint()
    assert libc.pthread_key_create(ctypes.byref(key), None) == 0
    return key.value


get_own = c_function("pthread_getspecific", c_int64, c_uint)
set_own = c_function("pthread_setspecific", c_int, c_uint, c_int64)
start_barrier = c_function("pthread_barrier_init", c_int, c_int64, c_void_p, c_uint)
wait_at_barrier = c_function("pthread_barrier_wait", c_int, c_int64)
sleep_microseconds = c_function("usleep", c_int, c_uint)

LANE, LANE_COUNT, BLOCK, BLOCK_COUNT, BARRIER = (thread_variable() for _ in range(5))


@intrinsic
def fetch_and_add(_, pointer, amount):
    def build(context, builder, signature, args):
        return builder.atomic_rmw("add", *args, "monotonic")

    return pointer.dtype(pointer, pointer.dtype), build


@intrinsic
def fetch_and_lower(_, pointer, value):
    def build(context, builder, signature, args):
        return builder.atomic_rmw("umin", *args, "monotonic")

    return pointer.dtype(pointer, pointer.dtype), build


@intrinsic
def load_afresh(_, pointer):
    def build(context, builder, signature, args):
        return builder.load_atomic(args[0], "monotonic", align=pointer.dtype.bitwidth // 8)

    return pointer.dtype(pointer), build


def reader_of(key):
    return compile_function(lambda: get_own(key))


@compile_function
def barrier():
    wait_at_barrier(get_own(BARRIER))


@compile_function
def atomic_add(values, index, amount):
    return fetch_and_add(tail(values, index), amount)


@compile_function
def atomic_min(values, index, value):
    sleep_microseconds(1)  # so that other lanes do overtake, however few the cores
    return fetch_and_lower(tail(values, index), value)


@compile_function
def latest(values, index):
    return load_afresh(tail(values, index))


PRIMITIVES = {
    primitives.lane: reader_of(LANE),
    primitives.lanes: reader_of(LANE_COUNT),
    primitives.block: reader_of(BLOCK),
    primitives.blocks: reader_of(BLOCK_COUNT),
    primitives.barrier: barrier,
    primitives.atomic_add: atomic_add,
    primitives.atomic_min: atomic_min,
    primitives.latest: latest,
}


@cache
def bind(compiled):
    """The threads' build of a kernel or a step."""
    return compile_function(rebind(compiled, PRIMITIVES, bind_step=bind))


class Lanes(Device):
    """The CPU, made to run kernels as a GPU does: with a block for each job, and several lanes in each."""

    scratch = Gpu.scratch

    def launch(self, kernel, jobs, lanes, *arrays):
        arguments = jobs, *(array.reshape(-1) for array in arrays)
        bound = bind(kernel)
        bound.compile(tuple(map(numba.typeof, arguments)))  # here, so that a test sees any error
        lanes = min(lanes, LANES)
        barriers = np.zeros((BLOCKS_AT_ONCE, BARRIER_BYTES), np.uint8)
        threads = []
        for first_job, memory in enumerate(barriers):
            assert start_barrier(memory.ctypes.data, None, lanes) == 0
            for lane in range(lanes):
                own = {LANE: lane, LANE_COUNT: lanes, BLOCK_COUNT: jobs, BARRIER: memory.ctypes.data}
                blocks = range(first_job, jobs, BLOCKS_AT_ONCE)
                threads.append(Thread(target=run_lane, args=(bound, arguments, own, blocks), daemon=True))
        run_together(threads)


def run_lane(kernel, arguments, own, blocks):
    for key, value in own.items():
        set_own(key, value)
    for block in blocks:
        set_own(BLOCK, block)
        kernel(*arguments)


def run_together(threads):
    """The last lane starts first, so that whatever it should have waited for is not yet there."""
    for thread in reversed(threads):
        thread.start()
    deadline = time.monotonic() + STUCK_SECONDS
    for thread in threads:
        thread.join(deadline - time.monotonic())
        assert not thread.is_alive(), "a lane is stuck, perhaps at a barrier that the others do not reach"
