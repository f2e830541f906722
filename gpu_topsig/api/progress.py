"""A progress bar for terminals, notebooks and the logs of batch jobs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from gpu_topsig.sweep.runner import Progress

LOG_SECONDS = 60
NOTEBOOK_SECONDS = 0.25


class _Rate(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        speed = task.completed / task.elapsed if task.elapsed else 0
        return Text(f"{speed:,.{0 if speed >= 10 else 1}f}/s", style="progress.data.speed")


class _Display(Progress):
    """Rich redraws a terminal by itself. A notebook's output is updated here, and a log gains a line at times."""

    def __init__(self, console: Console) -> None:
        columns = "{task.description}", bars.BarColumn(), bars.MofNCompleteColumn(), _Rate(), bars.TimeRemainingColumn()
        self.bar = bars.Progress(*columns, "left", console=console, redirect_stdout=False, refresh_per_second=4)
        self.console, self.shown = console, time.monotonic()
        self.cell: Any = None

    def connected(self, dashboard: str) -> None:
        self.console.print(f"Dashboard: {dashboard}", markup=False)

    def begin(self, activity: str, total: int) -> None:
        for task in self.bar.task_ids:
            self.bar.remove_task(task)
        self.bar.add_task(activity, total=total)

    def advance(self, count: int) -> None:
        self.bar.advance(self.bar.task_ids[0], count)
        interval = NOTEBOOK_SECONDS if self.console.is_jupyter else LOG_SECONDS
        if not self.bar.live.is_started and (self.bar.finished or time.monotonic() > self.shown + interval):
            self._show()

    def _show(self) -> None:
        table, self.shown = self.bar.make_tasks_table(self.bar.tasks), time.monotonic()
        if not self.console.is_jupyter:
            self.console.print(table)
        elif self.cell:
            self.cell.update(table)
        else:
            from IPython.display import display

            self.cell = display(table, display_id=True)


@contextmanager
def show_progress(shown: bool) -> Iterator[Progress]:
    """On standard error, which leaves standard output to results."""
    console = Console(stderr=True)
    if shown and console.is_terminal and not console.is_jupyter:
        with (display := _Display(console)).bar:
            yield display
    else:
        yield _Display(console) if shown else Progress()
