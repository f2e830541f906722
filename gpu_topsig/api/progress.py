"""A progress bar for terminals and notebooks."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from gpu_topsig.sweep.runner import Progress

LOG_SECONDS = 60


class _Rate(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        speed = task.completed / task.elapsed if task.elapsed else 0
        return Text(f"{speed:,.{0 if speed >= 10 else 1}f}/s", style="progress.data.speed")


class _Display(Progress):
    def __init__(self, display: bars.Progress) -> None:
        self.display = display
        self.task: bars.TaskID | None = None
        self.redraws = display.console.is_terminal or display.console.is_jupyter
        self.logged = time.monotonic()

    def connected(self, dashboard: str) -> None:
        self.display.console.print(f"Dashboard: {dashboard}", markup=False)

    def begin(self, activity: str, total: int) -> None:
        if self.task is not None:
            self.display.remove_task(self.task)
        self.task = self.display.add_task(activity, total=total)

    def advance(self, count: int) -> None:
        if self.task is not None:
            self.display.advance(self.task, count)
        # A batch job's log cannot redraw a bar, so it gets a line now and then.
        if not self.redraws and time.monotonic() > self.logged + LOG_SECONDS:
            self.display.console.print(self.display.get_renderable())
            self.logged = time.monotonic()


@contextmanager
def show_progress(shown: bool) -> Iterator[Progress]:
    """On standard error, which leaves standard output to results."""
    if not shown:
        yield Progress()
        return
    columns = (
        "{task.description}",
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        _Rate(),
        bars.TimeRemainingColumn(),
        "left",
    )
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False, refresh_per_second=4) as display:
        yield _Display(display)
