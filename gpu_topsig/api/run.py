"""Sweeps from Python, with a progress bar for terminals, notebooks and the logs of batch jobs."""

from __future__ import annotations

import inspect
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.gait.parameters import ClipParameters, GaitParameters
from gpu_topsig.methods.parameters import documents
from gpu_topsig.methods.registry import DEFAULT_METHOD, MethodChoice, choose_method
from gpu_topsig.shape.parameters import ShapeParameters
from gpu_topsig.store.files import DamageError
from gpu_topsig.sweep.executors import Progress
from gpu_topsig.sweep.register import RegistrationOptions
from gpu_topsig.sweep.run import Options, Summary, sweep
from gpu_topsig.topology.engines import Engine
from gpu_topsig.volume.parameters import VolumeParameters

if TYPE_CHECKING:
    from distributed import Client
    from IPython.display import DisplayHandle

# How often progress is shown where it cannot be redrawn.
LOG_SECONDS = 60
NOTEBOOK_SECONDS = 0.25


@documents(GaitParameters, marker="{gait}")
@documents(AttractorParameters, marker="{attractor}")
@documents(VolumeParameters, marker="{volume}")
@documents(ShapeParameters, marker="{shape}")
def run(
    input: str | os.PathLike[str],
    store: str | os.PathLike[str],
    *,
    method: MethodChoice = DEFAULT_METHOD,
    engine: Engine = "fast",
    device: DeviceChoice = "auto",
    client: Client | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    dashboard: str | None = None,
    recheck: bool = False,
    add: bool = False,
    readmit: bool = False,
    pattern: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    forget_labels: bool = False,
    progress: bool = True,
    **parameters: Any,
) -> Summary:
    """Compute every sequence of a data set that a store lacks, or that has failed or changed.

    Parameters
    ----------
    input : path or URL
        The data set, or a store that `ingest` has filled.
    store : path or URL
        The store to fill. It is made if it does not exist.
    method : str or subclass of Method, default 'gait'
        What to compute: 'gait', 'attractor', 'volume', 'shape', an installed method's name, or a class of your own.
    engine : {'fast', 'gudhi'}, default 'fast'
        What finds the bars. Both give the same store.
    device : {'auto', 'cpu', 'gpu'}, default 'auto'
        Where to compute. Under 'auto', each worker uses a GPU if it has one.
    client : distributed.Client, optional
        The cluster to use. Without this or `scheduler`, a local one is started and then stopped, unless the
        job is a few small local inputs and `workers`, `dashboard` and `device='gpu'` are left out.
    workers : int, optional
        The size of that local cluster. By default it has a worker for each core, or for each GPU.
    scheduler : str, optional
        The address of a running cluster, or its scheduler file.
    dashboard : str, default '127.0.0.1:8787'
        Where the local cluster serves its dashboard.
    recheck : bool, default False
        Hash every input, instead of trusting sizes and times to show what has changed.
    add : bool, default False
        Enrol these inputs beside those that the store has, even from another data set, and mark none as vanished.
        Without `recheck`, an input that would replace a stored result is refused.
    readmit : bool, default False
        Take in again those of the inputs that `remove` has erased. Otherwise they are left out.
    pattern : str, optional
        How paths give labels, such as '{subject}/{condition}-{take}/{view}'. Known layouts need none.
        The store remembers it for later runs.
    labels : path or URL, optional
        A CSV file of labels, which prevail over any `labels.csv` at the data set's root. The store remembers its
        place, and later runs read it again.
    forget_labels : bool, default False
        First forget the pattern and the tables that earlier runs named.
    progress : bool, default True
        Show a progress bar on standard error.
    **parameters
        The method's parameters, which are listed below. A list of values makes a grid.

    Returns
    -------
    Summary
        How many inputs are ok, skipped and failed, and how many were computed this time.

    Notes
    -----
    The parameters of 'gait':

    {gait}

    The parameters of 'attractor':

    {attractor}

    The parameters of 'volume':

    {volume}

    The parameters of 'shape':

    {shape}

    Examples
    --------
    >>> summary = ts.run("topsig-demo/walks", "grid.zarr", windows=[16, 24], progress=False)
    >>> summary.ok, summary.configurations
    (16, ['windows=16', 'windows=24'])
    """
    chosen = choose_method(method)
    chosen.parameters.require_known(parameters, other_keywords=inspect.signature(run).parameters)
    label_table = None if labels is None else os.fspath(labels)
    registration = RegistrationOptions(recheck, add, readmit, pattern, label_table, forget_labels)
    options = Options(engine, device, client, workers, scheduler, dashboard, registration)
    with _show_progress(progress) as display:
        try:
            return sweep(input, store, chosen, parameters, options, display)
        except DamageError:  # a sweep begins by mending its store
            return sweep(input, store, chosen, parameters, options, display)


@documents(ClipParameters)
def ingest(input: str | os.PathLike[str], masks: str | os.PathLike[str], **options: Any) -> Summary:
    """Decode silhouettes once, into a store of cropped masks that `run` then takes as its input.

    Parameters
    ----------
    input : path or URL
        The data set.
    masks : path or URL
        The store to fill. It resumes as any store does.
    **options
        Any of `run`'s options for the cluster, the sources, the labels and the progress bar, and these parameters:

        {parameters}

    Returns
    -------
    Summary
        As for `run`.

    Examples
    --------
    >>> ts.ingest("topsig-demo/walks", "masks.zarr", progress=False).ok
    16
    """
    return run(input, masks, method="masks", **options)


@contextmanager
def _show_progress(shown: bool) -> Iterator[Progress]:
    """Draws on standard error, which leaves standard output to results."""
    if not shown:
        yield Progress()
        return
    console = Console(stderr=True)
    display = _Display(console)
    if console.is_terminal and not console.is_jupyter:
        with display.bar:
            yield display
    else:
        yield display


class _Rate(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        speed = task.completed / task.elapsed if task.elapsed else 0
        decimals = 0 if speed >= 10 else 1
        return Text(f"{speed:,.{decimals}f}/s", style="progress.data.speed")


class _Display(Progress):
    """Rich redraws a terminal by itself. A notebook's output is updated here, and a log gains a line at times."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.bar = bars.Progress(
            "{task.description}",
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            _Rate(),
            bars.TimeRemainingColumn(),
            "left",
            console=console,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self.last_shown = time.monotonic()
        self.has_mentioned_compiling = False
        self.notebook_output: DisplayHandle | None = None

    def connected(self, dashboard: str) -> None:
        self.console.print(f"Dashboard: {dashboard}", markup=False)

    def waiting(self) -> None:
        self.console.print("Waiting for the cluster's first worker.")

    def compiling(self) -> None:
        if not self.has_mentioned_compiling:
            self.has_mentioned_compiling = True
            self.console.print("Compiling for this machine. Later runs will start at once.")

    def begin(self, activity: str, total: int) -> None:
        for task in self.bar.task_ids:
            self.bar.remove_task(task)
        self.bar.add_task(activity, total=total)

    def advance(self, count: int) -> None:
        self.bar.advance(self.bar.task_ids[0], count)
        if self.bar.live.is_started:
            return
        interval = NOTEBOOK_SECONDS if self.console.is_jupyter else LOG_SECONDS
        if self.bar.finished or time.monotonic() > self.last_shown + interval:
            self._show()

    def _show(self) -> None:
        table = self.bar.make_tasks_table(self.bar.tasks)
        self.last_shown = time.monotonic()
        if not self.console.is_jupyter:
            self.console.print(table)
        elif self.notebook_output:
            self.notebook_output.update(table)
        else:
            from IPython.display import display

            self.notebook_output = display(table, display_id=True)
