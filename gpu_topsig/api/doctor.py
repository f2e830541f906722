"""Examines a machine, or each worker of a cluster: what is installed, and whether each device computes rightly."""

import platform
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import metadata, util
from typing import Literal

import numpy as np

from gpu_topsig.backend.devices import CPU, Device, Gpu, cpu_count, visible_gpus, why_no_gpu
from gpu_topsig.backend.trust import disagreements, guarded, run_self_check
from gpu_topsig.columns import Columns, join
from gpu_topsig.errors import GpuFaultError
from gpu_topsig.gait.cropping import crop
from gpu_topsig.gait.method import Gait
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.geometry.walkers import Walker, film
from gpu_topsig.methods.base import Context
from gpu_topsig.sweep.cluster import connect, why_no_dask_cuda
from gpu_topsig.sweep.cluster_executor import ask_each, code_of_workers, code_version, in_thread, version_mismatch
from gpu_topsig.topology.cubical.self_check import check_engine_kernels
from gpu_topsig.volume.method import Volume

TIMED_SECONDS = 0.1
TIMED_BATCHES = (1, 8, 64, 512)


@dataclass
class DeviceReport:
    """How one device fared. An unusable one cannot be tried, and a faulty one was tried and failed."""

    name: str
    status: Literal["ok", "unusable", "faulty"]
    remark: str
    walks_per_second: float | None = None


@dataclass
class MachineReport:
    """What one process has. Its first device is the CPU. A worker with other code has only a `problem`."""

    version: str = ""
    python: str = ""
    system: str = ""
    cores: int = 0
    packages: dict[str, str] = field(default_factory=dict)
    devices: list[DeviceReport] = field(default_factory=list)
    why_no_gpu: str = ""  # why a sweep would use none
    problem: str = ""

    @property
    def is_sound(self) -> bool:
        """Whether every device that could be tried gave the right answers."""
        return not self.problem and all(device.status != "faulty" for device in self.devices)


def examine_this_machine() -> MachineReport:
    """With all of its cards, as a local sweep would use them."""
    report = _examine(cards=None)
    report.why_no_gpu = report.why_no_gpu or why_no_dask_cuda()
    return report


def examine_workers(scheduler: str) -> dict[str, MachineReport]:
    """Each worker of a running cluster, by name. A worker uses only the first card that it sees."""
    with connect("cpu", workers=None, scheduler=scheduler, dashboard=None, decoding=False) as client:
        workers = code_of_workers(client)
        alike = [address for address, (_, version) in workers.items() if version == code_version()]
        reports = ask_each(client, in_thread, partial(_examine, cards=1), workers=alike) if alike else {}
    by_name = {}
    for address, (name, version) in workers.items():
        problem = f"Worker {name} stopped answering." if address in alike else version_mismatch(name, version)
        by_name[str(name)] = reports.get(address, MachineReport(problem=problem))
    return by_name


def _examine(cards: int | None) -> MachineReport:
    cpu = _examine_cpu()
    gpus = [_examine_gpu(gpu) for gpu in visible_gpus()[:cards]]
    return MachineReport(
        version=code_version(),
        python=platform.python_version(),
        system=platform.platform(),
        cores=cpu_count(),
        packages=_packages(),
        devices=[cpu, *gpus],
        why_no_gpu=why_no_gpu(),
    )


def _examine_cpu() -> DeviceReport:
    found = check_engine_kernels(CPU)
    if util.find_spec("gudhi") is None:
        return DeviceReport(CPU.name, "ok", "unchecked, as GUDHI is not installed", _walks_per_second(CPU))
    wrong = disagreements(found, check_engine_kernels(CPU, engine="gudhi"))
    if wrong:
        return DeviceReport(CPU.name, "faulty", f"the engines disagree ({', '.join(wrong)})")
    return DeviceReport(CPU.name, "ok", "agrees with GUDHI; timed on one core", _walks_per_second(CPU))


def _examine_gpu(gpu: Gpu) -> DeviceReport:
    if gpu.why_unusable():
        return DeviceReport(f"GPU {gpu.card}", "unusable", gpu.why_unusable())
    if gpu.fault:  # in an earlier sweep on this worker
        return DeviceReport(gpu.description, "faulty", gpu.fault)
    try:
        for self_check in dict.fromkeys([*Gait().self_checks(), *Volume().self_checks()]):
            run_self_check(self_check, gpu)
        return DeviceReport(gpu.description, "ok", "agrees with the CPU", guarded(_walks_per_second, gpu))
    except GpuFaultError as fault:
        return DeviceReport(gpu.description, "faulty" if gpu.fault else "unusable", fault.reason)


def _walks_per_second(device: Device) -> float:
    """From masks to both signatures, in the first batch that is large enough to time."""
    rng = np.random.default_rng(0)
    walk = crop(film(Walker.random(rng), rng)).columns()
    _seconds(walk, device)  # it compiles
    for size in TIMED_BATCHES:
        seconds = _seconds(join([walk] * size), device)
        if seconds > TIMED_SECONDS:
            break
    return size / seconds


def _seconds(masks: Columns, device: Device) -> float:
    started = time.perf_counter()
    with device.own_queue():
        Gait().compute(masks, [GaitParameters()], Context("fast", device))
    return time.perf_counter() - started


def _packages() -> dict[str, str]:
    """The versions of this package's requirements, with those of its extras that are installed."""
    versions = {}
    with suppress(metadata.PackageNotFoundError):  # it is run from a folder, without being installed
        for requirement in metadata.requires("gpu-topsig") or []:
            name = re.split(r"[^\w.-]", requirement)[0]
            with suppress(metadata.PackageNotFoundError):
                versions[name] = metadata.version(name)
    return dict(sorted(versions.items()))
