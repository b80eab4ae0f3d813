"""Who does the work of a stage."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ..storage.progress import SILENT, Progress

Outcome = TypeVar("Outcome")


class Crew:
    """This one works in the caller's thread. A flow's crew makes tasks, and may have workers.

    So `work` is a function of a module, and its arguments and outcome are small.
    """

    def __init__(self, progress: Progress = SILENT) -> None:
        self.progress = progress

    def shards(self, asked: int = 1) -> int:
        """Into how many parts to cut work, where more of them cost a little more."""
        return asked

    def one(self, name: str, work: Callable[..., Outcome], *arguments: object) -> Outcome:
        """A step that cannot be cut."""
        return work(*arguments)

    def each(
        self,
        name: str,
        work: Callable[..., Outcome],
        *shared: object,
        over: Sequence[object],
        total: int = 0,
        unit: str = "",
    ) -> list[Outcome]:
        """`work(*shared, part, advance)` for every part. Their advances add up to `total`."""
        with self.progress.bar(name, total if over else 0, unit) as advance:
            return [work(*shared, part, advance) for part in over]
