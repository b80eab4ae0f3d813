"""Keeping a server that has died, or hangs, from holding up a run.

Left to itself, Prefect tries each request again for minutes, and does not let a process end while
it has logs or events to send.
"""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any

import httpx
from prefect import get_client, settings
from prefect.context import SyncClientContext
from prefect.events.clients import get_events_client
from prefect.events.worker import EventsWorker, ProcessPoolForwardingEventsClient
from prefect.logging.handlers import set_api_log_sink

from ...tasks.watching import Contact, ServerLost, current_contact, in_contact, is_watched
from .local_server import SILENT_SECONDS

_ASK_SECONDS = 2
_LOG_SECONDS = 1
_LOGS_IN_A_REQUEST = 100


@contextmanager
def keeping_contact() -> Iterator[None]:
    """For a flow, and those that it calls. A server that answers again is used again."""
    if current_contact() or not settings.get_current_settings().api.url:
        yield
        return
    contact, ended = Contact(), threading.Event()

    def refuse_if_lost(request: httpx.Request) -> None:
        if contact.is_lost:
            raise ServerLost("The Prefect server no longer answers.")

    options = {"timeout": SILENT_SECONDS, "event_hooks": {"request": [refuse_if_lost]}}
    with in_contact(contact), _asking(contact), SyncClientContext(options) as own:
        try:
            with _own_logs(contact, own.client, ended), _own_events(contact, ended):
                yield
        finally:
            ended.set()
            contact.finish()
        is_watched()  # which warns of a loss in the last moments


@contextmanager
def impatient_client() -> Iterator[Any]:
    with (
        settings.temporary_settings({settings.PREFECT_CLIENT_MAX_RETRIES: 0}),
        get_client({"timeout": SILENT_SECONDS}, sync_client=True) as client,
    ):
        yield client


def is_silent(client: Any) -> bool:
    error = client.api_healthcheck()
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.is_server_error
    return error is not None


def wait_for_events() -> None:
    """Prefect looks up a flow for the first event of its run, and for each until that succeeds."""
    if contact := current_contact():
        contact.wait_for(EventsWorker.instance().wait_until_empty)


@contextmanager
def _asking(contact: Contact) -> Iterator[None]:
    done = threading.Event()

    def keep_asking() -> None:
        if not done.wait(_ASK_SECONDS):  # a short run is spared this client
            with impatient_client() as client:
                while not done.is_set():
                    contact.is_lost = is_silent(client)
                    done.wait(_ASK_SECONDS)

    (asker := threading.Thread(target=copy_context().run, args=[keep_asking], daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        contact.join(asker)


@contextmanager
def _own_logs(contact: Contact, client: Any, ended: threading.Event) -> Iterator[None]:
    logs: SimpleQueue[dict[str, Any]] = SimpleQueue()

    def send() -> None:
        while not (ended.wait(_LOG_SECONDS) and logs.empty()):
            while batch := [logs.get() for _ in range(min(logs.qsize(), _LOGS_IN_A_REQUEST))]:
                for log in batch:
                    log.pop("__payload_size__", None)  # Prefect's note to itself
                with suppress(Exception):
                    client.create_logs(batch)

    contact.send_in_background(send)
    set_api_log_sink(logs.put)
    try:
        yield
    finally:
        set_api_log_sink(None)


@contextmanager
def _own_events(contact: Contact, ended: threading.Event) -> Iterator[None]:
    """Task runs reach the server only as events. Prefect's own process pools forward them so."""
    events: SimpleQueue[Any] = SimpleQueue()

    async def send() -> None:
        async with get_events_client() as client:
            while not (ended.is_set() and (events.empty() or contact.is_lost)):
                if events.empty():
                    await asyncio.sleep(0.05)
                else:
                    await client.emit(events.get()[1])

    def keep_sending() -> None:
        while True:
            with suppress(Exception):
                asyncio.run(send())
            if ended.wait(_ASK_SECONDS):
                return

    contact.send_in_background(keep_sending)
    EventsWorker.set_client_override(ProcessPoolForwardingEventsClient, event_queue=events)
    worker = EventsWorker.instance()
    try:
        yield
    finally:
        EventsWorker.set_client_override(None)
        contact.wait_for(worker.drain)
