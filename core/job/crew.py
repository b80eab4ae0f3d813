"""Who does the work of a stage."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import TypeVar

from ...storage.progress import SILENT, Advance, Progress, unwatched
from ..compute.working_memory import within_device_memory
from .workers import Workers

Outcome = TypeVar("Outcome")


class Crew:
    """Steps run in the caller's thread, or on `workers`. A flow's crew makes a task of each.

    So `work` is a function of a module, and its arguments and outcome are small. If a GPU runs
    out of memory, it is called again.
    """

    def __init__(self, progress: Progress = SILENT, workers: Workers | None = None) -> None:
        self.progress, self._workers = progress, workers

    @property
    def workers(self) -> Workers | None:
        return self._workers

    def shards(self, asked: int = 1) -> int:
        """Into how many parts to cut work, where more of them cost a little more."""
        return max(asked, self.workers.shards()) if self.workers else asked

    def here(self, name: str, work: Callable[..., Outcome], *arguments: object) -> Outcome:
        """A step that stays in this process, so its arguments and outcome may be anything."""
        return self._step(name, partial(work, *arguments))

    def one(self, name: str, work: Callable[..., Outcome], *arguments: object) -> Outcome:
        """A step that cannot be cut."""
        shard = partial(_without_progress, work, arguments)
        return self._step(name, partial(self._run, shard, unwatched))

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

            def step(number: int) -> Outcome:
                part = over[number]
                label = part if isinstance(part, str) else f"{number + 1} of {len(over)}"
                shard = partial(work, *shared, part)
                return self._step(name, partial(self._run, shard, advance), label)

            steps = [partial(step, number) for number in range(len(over))]
            return self.workers.side_by_side(steps) if self.workers else [one() for one in steps]

    def _step(self, name: str, work: Callable[[], Outcome], part: str | None = None) -> Outcome:
        return work()

    def _run(self, shard: Callable[[Advance], Outcome], advance: Advance) -> Outcome:
        if self.workers:
            return self.workers.run(shard, advance)
        return within_device_memory(shard, advance)


def _without_progress(
    work: Callable[..., Outcome], arguments: Sequence[object], advance: Advance
) -> Outcome:
    return work(*arguments)


def even_parts(count: int, parts: int, unit: int = 1) -> list[slice]:
    """At most so many slices of `count` rows, each of whole units but for the last."""
    units = -(-count // unit)
    parts = min(parts, units)
    edges = [min(units * number // max(parts, 1) * unit, count) for number in range(parts + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges)]
