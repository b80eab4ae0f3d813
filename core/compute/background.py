"""Work that goes on in other threads while its caller prepares more."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self


class Background:
    """Holds one task more than it has threads, which bounds the memory.

    Leaving the block waits for them all, even on an error: what they write is kept for a resume.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads)
        self._tasks: deque[Future[Any]] = deque()

    def run(self, work: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Returns the results of earlier tasks that had to be waited for, in order."""
        self._tasks.append(self._pool.submit(work, *arguments))
        return self._wait(leaving=self._threads)

    def finish(self) -> list[Any]:
        return self._wait(leaving=0)

    def _wait(self, leaving: int) -> list[Any]:
        return [self._tasks.popleft().result() for _ in range(len(self._tasks) - leaving)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._pool.shutdown()
        if kind is None:
            self.finish()
