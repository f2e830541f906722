"""A GPU on the CPU, for machines that have no card.

After `install()`, the package's own `Gpu` class runs on `arrays` that refuse what CuPy refuses, and on `kernels` that
are the generated CUDA text, compiled by g++. Dask's workers preload this module, and so have a card each.
It says nothing of speed, and cannot show faults that come from a real card's weaker ordering of memory.
"""

import json
import os
import platform
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import dask.config

from gpu_topsig.backend import devices, trust

ROOT = Path(__file__).parents[2]


def why_unavailable():
    """What this machine lacks for the emulator, or an empty string."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "the GPU emulator needs Linux on x86-64"
    if not shutil.which("g++"):
        return "the GPU emulator needs g++"
    if not find_spec("cupy"):
        return "the GPU emulator needs CuPy, from the dependency group cuda-compile"
    return ""


def install():
    """Give an emulated card to this process, and to any Dask worker that it starts."""
    import cupyx
    from cupyx.jit._interface import _JitRawKernel

    from tests.emulator import arrays, dask_cuda, kernels

    _JitRawKernel.__call__ = kernels.launch
    cupyx.empty_pinned = arrays.garbage
    devices._cupy = lambda: arrays.cupy
    sys.modules["dask_cuda"] = sys.modules["dask_cuda.utils"] = dask_cuda
    dask.config.set({"distributed.worker.preload": [__name__]})
    os.environ["DASK_DISTRIBUTED__WORKER__PRELOAD"] = json.dumps([__name__])
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    new_card()


def new_card():
    """Replace the card with a sound one that has yet to prove itself, and return its settings."""
    from tests.emulator import arrays, kernels

    kernels.settings = kernels.Settings()
    arrays.pool.set_limit(0)
    trust._passed.clear()
    for remembered in (devices._numbered_gpu, devices._why_no_card, devices.why_card_is_unusable):
        remembered.cache_clear()
    devices.warn_of_unused_gpu.cache_clear()
    return kernels.settings


def dask_setup(worker):
    install()
