"""Who does the work of a stage."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import TypeVar

from ...storage.progress import SILENT, Progress, unwatched
from ..compute.working_memory import within_device_memory

Outcome = TypeVar("Outcome")


class Crew:
    """This one works in the caller's thread. A flow's crew makes tasks, and may have workers.

    So `work` is a function of a module, and its arguments and outcome are small. If a GPU runs
    out of memory, it is called again.
    """

    def __init__(self, progress: Progress = SILENT) -> None:
        self.progress = progress

    def shards(self, asked: int = 1) -> int:
        """Into how many parts to cut work, where more of them cost a little more."""
        return asked

    def here(self, name: str, work: Callable[..., Outcome], *arguments: object) -> Outcome:
        """A step that stays in this process, so its arguments and outcome may be anything."""
        return work(*arguments)

    def one(self, name: str, work: Callable[..., Outcome], *arguments: object) -> Outcome:
        """A step that cannot be cut."""
        return within_device_memory(lambda _: work(*arguments), unwatched)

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
            return [within_device_memory(partial(work, *shared, part), advance) for part in over]


def even_parts(count: int, parts: int, unit: int = 1) -> list[slice]:
    """At most so many slices of `count` rows, each of whole units but for the last."""
    units = -(-count // unit)
    parts = min(parts, units)
    edges = [min(units * number // max(parts, 1) * unit, count) for number in range(parts + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges)]
