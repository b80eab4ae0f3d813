"""Once the local server has ended, nothing is sent to its port, which any program may take.

Prefect has several clients, over HTTP and WebSockets, and none has a hook for this. All of them
connect a socket, and Python tells an audit hook before that happens.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from ...tasks.watching import ServerLost, server_lost
from .local_server import Server, last_server, server_folder

_DRAIN_SECONDS = 20
_guarded: dict[tuple[str, int], Path] = {}  # the server's folder, by its address


def is_guarding() -> bool:
    return bool(_guarded)


def guard(server: Server) -> None:
    _guarded[server.reachable_host, server.port] = server_folder()
    _install()


@contextmanager
def guarding(server: Server) -> Iterator[None]:
    reports_errors = logging.raiseExceptions
    guard(server)
    try:
        yield
    finally:
        _send_what_is_queued()
        _guarded.pop((server.reachable_host, server.port), None)
        server_lost.clear()
        logging.raiseExceptions = reports_errors


def _send_what_is_queued() -> None:
    """Prefect would do so at exit, when nothing guards the port."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in (APILogWorker, EventsWorker):
        worker.drain_all(timeout=_DRAIN_SECONDS)


@cache
def _install() -> None:
    sys.addaudithook(_before_connecting)
    # Prefect's queues report each thing that they cannot send, to a logger that ignores its level.
    queues = logging.getLogger("prefect._internal.concurrency")
    queues.addFilter(lambda _: not server_lost.is_set())


def _before_connecting(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "socket.connect" or not isinstance(address := arguments[1], tuple):
        return
    if (folder := _guarded.get(address[:2])) is None:
        return
    now = last_server(folder)
    if server_lost.is_set() or not (now and now.port == address[1] and now.process(folder)):
        # Prefect's log handler would print an error for each batch that it cannot send.
        logging.raiseExceptions = False
        server_lost.set()
        raise ServerLost("The local Prefect server no longer answers.")
