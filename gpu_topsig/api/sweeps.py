"""Sweeps from Python."""

import os
from typing import Any

from gpu_topsig.api.progress import show_progress
from gpu_topsig.methods.registry import choose_method
from gpu_topsig.sweep.runner import Client, Options, Summary, sweep


def run(
    input: str | os.PathLike[str],
    store: str | os.PathLike[str],
    *,
    method: str = "gait",
    engine: str = "fast",
    device: str = "auto",
    client: Client | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    dashboard: str | None = None,
    recheck: bool = False,
    pattern: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **parameters: Any,
) -> Summary:
    """Compute every sequence below `input` that `store` lacks, or that has failed or changed.

    Other keywords are the method's parameters; a list of values makes a grid. Work goes to `client`, or to
    `scheduler` (an address or a scheduler file), or else to a local cluster of `workers` processes whose
    dashboard is at `dashboard`. `recheck` hashes every input instead of trusting sizes and times.
    Labels come from the path `pattern` and the CSV file `labels`.
    """
    table = None if labels is None else os.fspath(labels)
    options = Options(engine, device, client, workers, scheduler, dashboard, recheck, pattern, table)
    with show_progress(progress) as display:
        return sweep(input, store, choose_method(method), parameters, options, display)


def ingest(input: str | os.PathLike[str], masks: str | os.PathLike[str], **options: Any) -> Summary:
    """Decode silhouettes once into a store of cropped masks, which `run` then takes as its input.

    It takes `run`'s keywords, and resumes as `run` does.
    """
    return run(input, masks, method="masks", **options)
