"""Prefect only watches. Work goes on as plain calls with no server, or once it is lost."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import httpx

from ..core.job import interrupts
from ..storage.errors import NearfieldError, warn_once

_LOST = (
    "The Prefect server no longer answers. The work goes on without it, "
    "and the UI will not show the rest of this run."
)

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")

server_lost = threading.Event()
_without_server = ContextVar("without_server", default=False)
_attempts: ContextVar[list[Future[Any]] | None] = ContextVar("attempts", default=None)


class ServerLost(NearfieldError):
    """Not an `OSError`, which Prefect's clients would try again for minutes."""


@contextmanager
def no_server() -> Iterator[None]:
    """Run the flows called inside this block with no Prefect server and no open port."""
    token = _without_server.set(True)
    try:
        yield
    finally:
        _without_server.reset(token)


def may_open_ports() -> bool:
    return not _without_server.get()


def is_watched() -> bool:
    if _without_server.get():
        return False
    if is_lost := server_lost.is_set():
        warn_once(_LOST)
    return not is_lost


def tell_server(send: Callable[[], object]) -> None:
    """For what only the UI shows."""
    try:
        if is_watched():
            with interrupts.held_back():
                send()
    except Exception as error:
        if not _is_from_server(error):
            raise
        warn_once(_LOST)


def _is_from_server(error: Exception) -> bool:
    """An asynchronous client wraps `ServerLost` in a group."""
    return server_lost.is_set() or isinstance(error, httpx.HTTPError)


def recorded(work: Callable[Arguments, Outcome]) -> Callable[Arguments, Outcome]:
    """The function to give Prefect, so that `watched` learns its outcome first-hand."""

    @wraps(work)
    def recording(*arguments: Arguments.args, **named: Arguments.kwargs) -> Outcome:
        attempt: Future[Outcome] = Future()
        if (attempts := _attempts.get()) is not None:
            attempts.append(attempt)
        token = _attempts.set(None)
        try:
            with interrupts.let_through():
                outcome = work(*arguments, **named)
        except BaseException as error:
            attempt.set_exception(error)
            raise
        finally:
            _attempts.reset(token)
        attempt.set_result(outcome)
        return outcome

    return recording


def watched(through_prefect: Callable[[], Outcome], directly: Callable[[], Outcome]) -> Outcome:
    """Both call one `recorded` function. If Prefect fails around it, its own outcome counts."""
    attempts: list[Future[Outcome]] = []
    token = _attempts.set(attempts)
    try:
        with interrupts.handled():
            if not is_watched():
                return directly()
            try:
                with interrupts.held_back():
                    return through_prefect()
            except Exception as error:
                is_own = attempts and attempts[-1].exception() is error
                if is_own or not (_is_from_server(error) if attempts else server_lost.is_set()):
                    raise
            warn_once(_LOST)
            return attempts[-1].result() if attempts else directly()
    finally:
        _attempts.reset(token)
