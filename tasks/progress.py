"""How tasks tell the terminal and the Prefect UI how far they are."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, cast

from ..storage.errors import warn_once
from ..storage.progress import Advance, Progress, unwatched
from .watching import is_watched, tell_server

_UPDATE_SECONDS = 5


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

    def log() -> None:
        from prefect import get_run_logger

        get_run_logger().info("%s", message)

    tell_server(log)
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


SHOWN = Progress(progress_bar, note, warn_once)


class ProgressArtifact:
    """Sent from a thread, so that a slow or absent server never holds up the work."""

    def __init__(self, description: str, total: float) -> None:
        self._description, self._total, self._done = description, total, 0.0
        self._ended = threading.Event()
        self._thread = threading.Thread(target=copy_context().run, args=[self._send], daemon=True)
        self._thread.start()

    def advance(self, amount: float) -> None:
        self._done += amount

    def end(self, finished: bool) -> None:
        self._done = self._total if finished else self._done
        self._ended.set()
        self._thread.join(1)

    def _send(self) -> None:
        artifact, ended = None, False
        while not ended and is_watched():
            from prefect.artifacts import create_progress_artifact, update_progress_artifact

            ended = self._ended.wait(_UPDATE_SECONDS if artifact else 1)
            percent = round(min(100 * float(self._done) / self._total, 100), 1)
            with suppress(Exception):  # whatever the client raises, the next update tries again
                if artifact:
                    update_progress_artifact(cast(Any, artifact), percent)
                else:
                    artifact = create_progress_artifact(percent, description=self._description)
