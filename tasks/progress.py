"""How tasks tell whoever started the flow how far they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from prefect import get_run_logger

from ..storage.progress import Advance, Progress, unwatched
from .progress_artifact import ProgressArtifact


class Watcher:
    """Ignores everything. The command line draws progress bars instead."""

    def note(self, message: str) -> None: ...

    def begin(self, stage: str, total: int, unit: str) -> None: ...

    def advance(self, amount: float) -> None: ...

    def end(self, finished: bool) -> None: ...


_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
_advance: ContextVar[Advance] = ContextVar("advance", default=unwatched)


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


def advancer() -> Advance:
    """The function that moves the open bar. Any thread may call it."""
    return _advance.get()


@contextmanager
def progress_bar(stage: str, total: int, unit: str) -> Iterator[Advance]:
    if not total:
        yield unwatched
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


SHOWN = Progress(progress_bar, note)
