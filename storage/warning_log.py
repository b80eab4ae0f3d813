"""A run's warnings. Any code may give one, and the summary, the report and the log all get it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

_MOST_LISTED = 100  # each of a corpus's files may have a warning of its own

Summary = TypeVar("Summary", bound=Any)
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class WarningLog:
    def __init__(self, tell: Callable[[str], object] | None = None) -> None:
        self._tell = tell
        self._messages: dict[str, None] = {}

    def add(self, message: str) -> bool:
        """Whether it is new here."""
        if message in self._messages:
            return False
        self._messages[message] = None
        if self._tell:
            self._tell(message)
        return True

    @property
    def messages(self) -> list[str]:
        return list(self._messages)


_open: ContextVar[tuple[WarningLog, ...]] = ContextVar("warning_logs", default=())


@contextmanager
def collecting_warnings(tell: Callable[[str], object] | None = None) -> Iterator[WarningLog]:
    """Those given in the block, even if they were given before it. `tell` gets each as it comes."""
    token = _open.set((*_open.get(), log := WarningLog(tell)))
    try:
        yield log
    finally:
        _open.reset(token)


def warn_once(message: str) -> None:
    """Once in a run, which may read a file several times. Outside any, once in the process."""
    are_new = [log.add(message) for log in _open.get()]
    if not are_new:
        _log_once(message)
    elif are_new[0]:
        _log(message)


def _log(message: str) -> None:
    logging.getLogger(__name__).warning("%s", message)


_log_once = lru_cache(_log)


def in_this_context(work: Callable[[Item], Outcome]) -> Callable[[Item], Outcome]:
    """For a pool's threads, whose warnings would otherwise belong to no run."""
    context = copy_context()
    return lambda item: context.copy().run(work, item)


def warnings_so_far() -> list[str]:
    """Those of the innermost run, for its summary and its report."""
    messages = logs[-1].messages if (logs := _open.get()) else []
    listed = messages[:_MOST_LISTED]
    if others := len(messages) - len(listed):
        listed.append(f"{others:,} more warnings are only on stderr and in the run's log.")
    return listed


def with_warnings(summary: Summary) -> Summary:
    """A job's summary, with all of the run's warnings and any that it came with."""
    if not hasattr(summary, "warnings"):
        return summary
    for message in summary.warnings:
        warn_once(message)
    return replace(summary, warnings=warnings_so_far())
