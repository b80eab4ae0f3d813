"""A flow's crew, whose steps are Prefect tasks.

The tasks stay in the flow's process, and wait there for their workers. prefect-dask would send the
server's password to the cluster, and need every worker to reach the server.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ..core.job.crew import Crew
from ..core.job.workers import Workers
from .progress import SHOWN
from .step import as_task
from .workers import current_workers

Outcome = TypeVar("Outcome")


class TaskCrew(Crew):
    def __init__(self, root: Path) -> None:
        super().__init__(SHOWN)
        self._folder = root.name

    @property
    def workers(self) -> Workers | None:
        return current_workers()

    def _step(self, name: str, work: Callable[[], Outcome], part: str | None = None) -> Outcome:
        return as_task(name, name if part is None else f"{name} {part} for {self._folder}", work)
