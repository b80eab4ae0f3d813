"""Progress on stderr: live bars in a terminal, and a line now and then in a log."""

import time

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskProgressColumn, TextColumn
from rich.text import Text

from ..tasks.progress import Watcher
from .output import clock, one_line

_LOG_SECONDS = 15


def _figures(task: Task) -> str:
    unit, elapsed, total = task.fields["unit"], task.elapsed or 0.0, task.total or 0.0
    done = min(task.completed, total)
    rate = done / elapsed if elapsed else 0.0
    if unit == "bytes":
        counts = f"{decimal(int(done))} of {decimal(int(total))}, {decimal(int(rate))}/s"
    else:
        counts = f"{done:,.0f} of {total:,.0f} {unit}, {rate:,.0f}/s"
    if task.stop_time is not None:
        return f"{counts}, took {clock(elapsed)}"
    return f"{counts}, {clock((total - done) / rate)} left" if rate else counts


class _Figures(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(_figures(task))


class ProgressBars(Watcher):
    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False)
        self._live = self._console.is_interactive
        self._bar = Progress()
        self._logged = 0.0

    def note(self, message: str) -> None:
        self._console.print(Text(one_line(message)), soft_wrap=True)

    def begin(self, stage: str, total: int, unit: str) -> None:
        columns = TextColumn("{task.description:<7}"), BarColumn(18), TaskProgressColumn()
        self._bar = Progress(*columns, _Figures(), console=self._console, refresh_per_second=2)
        self._bar.add_task(stage, total=total, unit=unit)
        self._logged = time.monotonic()
        if self._live:
            self._bar.start()

    def advance(self, amount: float) -> None:
        for task in self._bar.tasks:
            self._bar.advance(task.id, amount)
            if not self._live and time.monotonic() - self._logged >= _LOG_SECONDS:
                self._log(task)

    def end(self, finished: bool) -> None:
        [task] = self._bar.tasks
        self._bar.update(task.id, completed=task.total if finished else None)
        self._bar.stop_task(task.id)
        if self._live:
            self._bar.stop()
        elif finished:
            self._log(task)
        self._bar = Progress()

    def _log(self, task: Task) -> None:
        self._logged = time.monotonic()
        self.note(f"{task.description}: {task.percentage:.0f}%, {_figures(task)}")
