"""Numba compiles one kernel at a time in a process. So a machine's first sweep shares that work among several."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from gpu_topsig.backend.devices import cpu_count


def rehearse(rehearsals: Sequence[Callable[[], object]]) -> None:
    """Run these side by side, which leaves their kernels in the cache. Any that are left out compile when used."""
    first_few = rehearsals[: cpu_count()]
    if len(first_few) < 2:
        return
    with ExitStack() as stack:
        for other in first_few[1:]:
            with suppress(OSError):  # no process can be started
                stack.enter_context(_in_another_process(other))
        first_few[0]()


@contextmanager
def _in_another_process(function: Callable[[], object]) -> Iterator[None]:
    """Waits for it at the end. If it fails, so will the sweep's own call, which can say why."""
    program = f"from {function.__module__} import {function.__name__}; {function.__name__}()"
    folders = [folder for folder in sys.path if folder and isinstance(folder, str)]  # imports ignore anything else
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-P", "-c", program]  # -P keeps the working folder's files from being imported
    with subprocess.Popen(command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            yield
            process.wait()
        finally:
            process.kill()
