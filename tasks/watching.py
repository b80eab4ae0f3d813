"""Prefect only watches. Work goes on as plain calls with no server, or while it is silent."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from ..core.job import interrupts
from ..storage.errors import NearfieldError, warn_once

_LOST = (
    "The Prefect server no longer answers. The work goes on without it, "
    "and the UI may not show the rest of this run."
)

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")


class ServerLost(NearfieldError):
    """Not an `OSError`, which Prefect's clients would try again for minutes."""


class Contact:
    """A run's contact with its server. Nothing waits for a server that is lost."""

    def __init__(self, is_lost: bool = False) -> None:
        self.is_lost = is_lost
        self._senders: list[threading.Thread] = []

    def send_in_background(self, send: Callable[[], object]) -> None:
        self._senders.append(_started(send))

    def wait_for(self, send: Callable[[], object]) -> None:
        self.join(_started(send))

    def finish(self) -> None:
        for sender in self._senders:
            self.join(sender)

    def join(self, thread: threading.Thread) -> None:
        """Never left at once, since one that is in pydantic's code as Python ends aborts it."""
        thread.join(0.2)
        while thread.is_alive() and not self.is_lost:
            thread.join(0.1)


def _started(work: Callable[[], object]) -> threading.Thread:
    (thread := threading.Thread(target=copy_context().run, args=[work], daemon=True)).start()
    return thread


_without_server = ContextVar("without_server", default=False)
_contact: ContextVar[Contact | None] = ContextVar("contact", default=None)
_attempts: ContextVar[list[Future[Any]] | None] = ContextVar("attempts", default=None)


@contextmanager
def _setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def no_server() -> Iterator[None]:
    """Run the flows called inside this block with no Prefect server and no open port."""
    with _setting(_without_server, True):
        yield


@contextmanager
def in_contact(contact: Contact) -> Iterator[None]:
    with _setting(_contact, contact):
        yield


def current_contact() -> Contact | None:
    return _contact.get()


def is_watched() -> bool:
    if _without_server.get():
        return False
    if is_lost := bool((contact := _contact.get()) and contact.is_lost):
        warn_once(_LOST)
    return not is_lost


def tell_server(send: Callable[[], object]) -> None:
    """For what only the UI shows."""
    try:
        if is_watched():
            with interrupts.held_back():
                send()
    except Exception as error:
        if not _is_from_server(error, refusals_too=True):
            raise
        warn_once(_LOST)


def _is_from_server(error: BaseException | None, refusals_too: bool) -> bool:
    import httpx

    kinds = ServerLost, httpx.HTTPError if refusals_too else httpx.TransportError
    while error and not isinstance(error, kinds):
        error = error.__cause__
    return error is not None


def recorded(work: Callable[Arguments, Outcome]) -> Callable[Arguments, Outcome]:
    """The function to give Prefect, so that `watched` learns its outcome first-hand."""

    @wraps(work)
    def recording(*arguments: Arguments.args, **named: Arguments.kwargs) -> Outcome:
        attempt: Future[Outcome] = Future()
        if (attempts := _attempts.get()) is not None:
            attempts.append(attempt)
        try:
            with _setting(_attempts, None), interrupts.let_through():
                outcome = work(*arguments, **named)
        except BaseException as error:
            attempt.set_exception(error)
            raise
        attempt.set_result(outcome)
        return outcome

    return recording


def watched(through_prefect: Callable[[], Outcome], directly: Callable[[], Outcome]) -> Outcome:
    """Both call one `recorded` function. If Prefect fails around it, its own outcome counts."""
    attempts: list[Future[Outcome]] = []
    with _setting(_attempts, attempts), interrupts.handled():
        if not is_watched():
            return directly()
        try:
            with interrupts.held_back():
                return through_prefect()
        except Exception as error:
            is_own = attempts and attempts[-1].exception() is error
            if is_own or not _is_from_server(error, refusals_too=bool(attempts)):
                raise
        warn_once(_LOST)
        if attempts:
            return attempts[-1].result()
        with in_contact(Contact(is_lost=True)):  # its steps would have no run to belong to
            return directly()
