"""A GPU must prove itself. Wherever it disagrees with the CPU, or fails where the CPU does not, it is at fault.

A *self-check* is a function that takes small fixed cases through some kernels, on the device that it is given.
A card that gives a wrong answer or an error is not used again by this process.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias, TypeVar

import numpy as np

from gpu_topsig.backend.devices import CPU, Device, DeviceChoice, choose_device, warn_of_unused_gpu
from gpu_topsig.columns import Column, Columns, Ragged
from gpu_topsig.errors import GpuFaultError, GpuMemoryError

SelfCheck: TypeAlias = Callable[[Device], Columns]
Result = TypeVar("Result")

ROUNDING = 1e-3  # how far floats may differ between devices, as a share of the largest in their column
CUDA_OUT_OF_MEMORY = 2  # the status of an error outside CuPy's pool, in both the runtime and the driver

_passed: set[tuple[Device, SelfCheck]] = set()
_proving = threading.Lock()


def compute_on(choice: DeviceChoice, self_checks: Sequence[SelfCheck], compute: Callable[[Device], Result]) -> Result:
    """Call `compute` with a device that has passed these checks. Under "auto" the CPU takes over from a faulty GPU."""
    device = choose_device(choice)
    try:
        prove(device, self_checks)
        return guarded(compute, device)
    except GpuFaultError as fault:
        if choice == "gpu":
            raise
        warn_of_unused_gpu(fault.reason)
    return compute(CPU)


def prove(device: Device, self_checks: Sequence[SelfCheck]) -> None:
    """Raise `GpuFaultError` unless the device passes these checks, or has done so before."""
    with _proving:
        for self_check in self_checks:
            if device.kind == "gpu" and (device, self_check) not in _passed:
                run_self_check(self_check, device)
                _passed.add((device, self_check))


def prove_again() -> None:
    """Repeat every check that has been passed, since a card may have gone wrong while it worked."""
    for device, self_check in tuple(_passed):
        if not device.fault:
            with suppress(GpuMemoryError):  # another program may have filled it
                run_self_check(self_check, device)


def run_self_check(self_check: SelfCheck, device: Device) -> None:
    """Raise `GpuFaultError` unless the device gives what the CPU does."""

    def check(on: Device) -> Columns:
        with on.own_queue():
            return self_check(on)

    require_agreement(guarded(check, device), self_check(CPU), device, occasion="in its self-check")


def guarded(compute: Callable[[Device], Result], device: Device) -> Result:
    """Call `compute(device)`. After an error on a GPU the CPU tries too, which shows whose fault it was."""
    if device.kind == "cpu":
        return compute(device)
    try:
        return compute(device)
    except GpuFaultError:
        raise
    except Exception as error:
        failure = error
    compute(CPU)  # raises if the input is at fault
    # The failure is quoted and not chained, since a client without CuPy could not unpickle it.
    if isinstance(failure, MemoryError) or getattr(failure, "status", None) == CUDA_OUT_OF_MEMORY:
        raise GpuMemoryError(f"{device.name} ran out of memory ({failure})")
    raise _condemned(device, f"failed where the CPU does not ({type(failure).__name__}: {failure})")


def require_agreement(
    found: Mapping[str, Column], expected: Mapping[str, Column], device: Device, occasion: str
) -> None:
    """Raise `GpuFaultError` unless what the device `found` is what the CPU did."""
    wrong = disagreements(found, expected)
    if wrong:
        raise _condemned(device, f"gave wrong values {occasion} ({', '.join(wrong)})")


def disagreements(found: Mapping[str, Column], expected: Mapping[str, Column]) -> list[str]:
    """The names of the columns that differ."""
    return [name for name in expected if not _agree(found[name], expected[name])]


def _agree(found: Column, expected: Column) -> bool:
    if isinstance(found, Ragged) and isinstance(expected, Ragged):
        return _agree(found.offsets, expected.offsets) and _agree(found.values, expected.values)
    found, expected = np.asarray(found), np.asarray(expected)
    if expected.dtype.kind != "f" or found.shape != expected.shape:
        return np.array_equal(found, expected)
    largest = abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(found, expected, rtol=0, atol=ROUNDING * largest, equal_nan=True)


def _condemned(device: Device, deed: str) -> GpuFaultError:
    device.fault = f"{device.name} {deed}"
    return GpuFaultError(device.fault)
