"""python -m benchmarks [SUITE...]"""

import os
import runpy
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks import plain_gudhi
from benchmarks.attractor import attractor
from benchmarks.audits import audits
from benchmarks.calls import calls
from benchmarks.checksums import checksums
from benchmarks.engine import engine
from benchmarks.gpu import gpu_engine, gpu_sweeps
from benchmarks.interfaces import interfaces
from benchmarks.measure import Finding
from benchmarks.recordings import recordings
from benchmarks.search import search
from benchmarks.shapes import shapes
from benchmarks.sweeps import scale, sweeps
from benchmarks.video import video
from benchmarks.volume import volume
from benchmarks.workload import Workload
from gpu_topsig.backend.devices import choose_device, cpu_count, why_no_gpu


def main(
    suites: Annotated[list[str] | None, typer.Argument(help="Default: all that this machine can run.")] = None,
    data: Annotated[Path | None, typer.Option(envvar="TOPSIG_DATA", help="Real data sets. Default: synthetic.")] = None,
    work: Annotated[Path | None, typer.Option(help="Keep generated inputs here, for the next run.")] = None,
    small: Annotated[int, typer.Option(help="Sequences in the smaller sweeps. Other sizes follow from it.")] = 2_000,
    large: Annotated[int, typer.Option(help="Sequences in the larger sweeps.")] = 20_000,
    baseline: Annotated[Path | None, typer.Option(help="A Python file whose signature(stack) is the baseline.")] = None,
) -> None:
    """Time each interface beside its baseline."""
    signature = runpy.run_path(os.fspath(baseline))["signature"] if baseline else plain_gudhi.signature
    known: dict[str, Callable[[Workload], Iterator[Finding]]] = {
        "scale": scale,  # first, as it measures this process's memory
        "engine": partial(engine, baseline=signature),
        "sweeps": sweeps,
        "interfaces": interfaces,
        "calls": calls,
        "checksums": checksums,
        "audits": audits,
        "search": search,
        "attractor": attractor,
        "volume": volume,
        "shapes": shapes,
        "video": video,
        "recordings": recordings,
        "gpu-engine": gpu_engine,
        "gpu-sweeps": gpu_sweeps,
    }
    if not suites:
        suites = [name for name in known if not (name.startswith("gpu") and why_no_gpu())]
    unknown = [name for name in suites if name not in known]
    if unknown:
        raise typer.BadParameter(f"{', '.join(unknown)}: the suites are {', '.join(known)}.")

    gpu = "no GPU" if why_no_gpu() else choose_device("gpu").name
    print(f"{cpu_count()} cores, {gpu}, {data or 'synthetic data'}")
    with TemporaryDirectory() as temporary:
        workload = Workload(data, work or Path(temporary), small, large)
        for name in suites:
            print(f"\n{name}")
            for finding in known[name](workload):
                print(finding, flush=True)


if __name__ == "__main__":
    typer.run(main)
