"""How tasks tell whoever started the flow how far they are."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from prefect import get_run_logger

from .progress_artifact import ProgressArtifact


class Watcher:
    """Ignores everything. The command line draws progress bars instead."""

    def note(self, message: str) -> None: ...

    def begin(self, stage: str, total: int, unit: str) -> None: ...

    def advance(self, amount: float) -> None: ...

    def end(self, finished: bool) -> None: ...


_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
_advance: ContextVar[Callable[[float], None]] = ContextVar("advance", default=lambda amount: None)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def _current() -> Watcher:
    return _watcher.get() or Watcher()


def note(message: str) -> None:
    """Say something in the run's log and in the terminal."""
    get_run_logger().info("%s", message)
    _current().note(message)


def advancer() -> Callable[[float], None]:
    """The function that moves the open bar. Any thread may call it."""
    return _advance.get()


@contextmanager
def progress_bar(stage: str, total: int, unit: str) -> Iterator[Callable[[float], None]]:
    if not total:
        yield lambda amount: None
        return
    watcher, artifact = _current(), ProgressArtifact(f"{stage}: {total:,} {unit}", total)

    def advance(amount: float) -> None:
        watcher.advance(amount)
        artifact.advance(amount)

    watcher.begin(stage, total, unit)
    previous, finished = _advance.set(advance), False
    try:
        yield advance
        finished = True
    finally:
        _advance.reset(previous)
        watcher.end(finished)
        artifact.end(finished)


class StageTimes:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = round(self.seconds.get(stage, 0) + time.perf_counter() - start, 3)
