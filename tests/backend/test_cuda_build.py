"""Compiles every kernel that the product launches for a GPU, on a machine that need not have one."""

from pathlib import Path

import numpy as np
import pytest

from gpu_topsig.backend.devices import CPU, Device
from tests.support.gpu import SELF_CHECKS, launched_kernels

pytestmark = pytest.mark.slow

cupy = pytest.importorskip("cupy", reason="the cuda-compile dependency group is not installed")


@pytest.fixture
def launches(monkeypatch):
    """Each kernel that the self-checks launch, with the types of its arrays."""
    seen = {}
    launch = Device.launch

    def record(device, kernel, jobs, lanes, *arrays):
        seen[kernel] = [array.dtype for array in arrays]
        launch(device, kernel, jobs, lanes, *arrays)

    monkeypatch.setattr(Device, "launch", record)
    for self_check in SELF_CHECKS:
        self_check(CPU)
    return seen


def cuda_source(kernel, dtypes):
    from cupyx.jit import _compile, _cuda_types

    from gpu_topsig.backend.cuda import bind

    types = [_cuda_types.int32, *(_cuda_types.CArray(np.dtype(dtype), 1, True, True) for dtype in dtypes)]
    return _compile.transpile(bind(kernel)._func, ['extern "C"', "__global__"], "cuda", types, _cuda_types.void)


def compile_for_hopper(built):
    from cuda.pathfinder import find_nvidia_header_directory
    from cupy_backends.cuda.libs import nvrtc

    bundled = Path(cupy.__file__).parent / "_core" / "include"
    folders = [bundled, *(bundled / "cupy" / "_cccl").iterdir(), find_nvidia_header_directory("cudart")]
    headers = "".join(f'#include "cupy/{name}.cuh"\n' for name in ("complex", "carray", "atomics"))
    program = nvrtc.createProgram(headers + built.code, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(
            program,
            (
                *built.options,
                "-arch=sm_90",
                "--device-as-default-execution-space",
                *(f"-I{folder}" for folder in folders),
            ),
        )
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    return nvrtc.getCUBIN(program)


def test_every_kernel_has_a_self_check_and_compiles_to_machine_code(launches):
    assert {kernel.__name__ for kernel in launches} == launched_kernels()
    for kernel, dtypes in launches.items():
        assert kernel.__name__.encode() in compile_for_hopper(cuda_source(kernel, dtypes))
