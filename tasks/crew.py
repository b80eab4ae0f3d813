"""A flow's crew: a Prefect task for each step, which hands it to a worker if there are any."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from ..core.job.crew import Crew
from ..core.job.worker_side import without_progress
from .progress import SHOWN, progress_bar
from .step import as_task
from .workers import each, enough_shards, on_worker

_SHARDS_PER_LOCAL_WORKER = 2

Outcome = TypeVar("Outcome")


class TaskCrew(Crew):
    def __init__(self, root: Path) -> None:
        super().__init__(SHOWN)
        self._folder = root.name

    def shards(self, asked: int = 1) -> int:
        return enough_shards(asked, _SHARDS_PER_LOCAL_WORKER)

    def here(self, name: str, work: Callable[..., Outcome], *arguments: object) -> Outcome:
        return as_task(name, name, partial(work, *arguments))

    def one(self, name: str, work: Callable[..., Outcome], *arguments: object) -> Outcome:
        return as_task(name, name, partial(on_worker, without_progress, work, *arguments))

    def each(
        self,
        name: str,
        work: Callable[..., Outcome],
        *shared: object,
        over: Sequence[object],
        total: int = 0,
        unit: str = "",
    ) -> list[Outcome]:
        def run(number: int) -> Outcome:
            part = over[number] if isinstance(over[number], str) else f"{number + 1} of {len(over)}"
            title = f"{name} {part} for {self._folder}"
            return as_task(name, title, partial(on_worker, work, *shared, over[number]))

        with progress_bar(name, total if over else 0, unit):
            return each(run, over=range(len(over)))
