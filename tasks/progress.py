"""How tasks tell the terminal and the Prefect UI how far they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..storage.errors import warn_once
from ..storage.progress import Advance, Progress, unwatched
from .artifacts import ProgressArtifact
from .watching import tell_server


class Watcher:
    """Ignores everything. The command line draws progress bars instead."""

    def note(self, message: str) -> None: ...

    def begin(self, stage: str, total: int, unit: str) -> None: ...

    def advance(self, amount: float) -> None: ...

    def end(self, finished: bool) -> None: ...


_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def _current() -> Watcher:
    return _watcher.get() or Watcher()


def log(message: str) -> None:
    """Say something in the log that the UI shows."""

    def send() -> None:
        from prefect import get_run_logger

        get_run_logger().info("%s", message)

    tell_server(send)


def note(message: str) -> None:
    """Say something there and in the terminal."""
    log(message)
    _current().note(message)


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
    finished = False
    try:
        yield advance
        finished = True
    finally:
        watcher.end(finished)
        artifact.end(finished)


SHOWN = Progress(progress_bar, note, warn_once)
