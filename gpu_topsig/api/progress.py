"""A progress bar for terminals, notebooks and the logs of batch jobs."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from gpu_topsig.sweep.reporting import Progress

if TYPE_CHECKING:
    from IPython.display import DisplayHandle

LOG_SECONDS = 60
NOTEBOOK_SECONDS = 0.25


@contextmanager
def show_progress(shown: bool) -> Iterator[Progress]:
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
