"""Pointing Prefect at the user's own server, or else at the local one."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import httpx
from prefect import settings
from prefect.context import FlowRunContext
from prefect.utilities.urls import url_for

from ...storage.errors import InputError, first_line
from ...storage.proxies import bypass_proxies, check_proxies
from ...tasks.progress import note
from ...tasks.watching import Contact, in_contact
from .contact import impatient_client
from .dead_runs import claim_run
from .held_port import hold_port, holding_port, is_held
from .local_server import Server, SilentServer, last_server, password, running_server, start_server

_KEEP_ALIVE_SECONDS = 60


@contextmanager
def prefect_server(while_starting: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Run the flows called inside this block as the command line does.

    They use the Prefect server or Cloud workspace that is configured. With none, they use
    Nearfield's local server, which is started if it is not running. That takes about as long as
    importing a flow, which `while_starting` can do meanwhile. If the server hangs, they warn and
    run without it.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(required_server(while_starting))
        except SilentServer:
            stack.enter_context(in_contact(Contact(is_lost=True)))
        yield


@contextmanager
def required_server(while_starting: Callable[[], object] = lambda: None) -> Iterator[None]:
    """The same server, for what cannot be done without one."""
    bypass_proxies()
    check_proxies()
    if url := settings.get_current_settings().api.url:
        if not is_held(_local_server()):  # by a block around this one
            _check_reachable(url)
        yield
        return
    server = start_server(while_starting)
    bypass_proxies(server.reachable_host)
    local: dict[Any, Any] = {
        settings.PREFECT_API_URL: f"{server.url}/api",
        settings.PREFECT_UI_URL: f"{server.url}/v2",
        settings.PREFECT_API_AUTH_STRING: password(),
        settings.PREFECT_CLIENT_MAX_RETRIES: 1,  # so that `serve` and its runs soon notice its end
    }
    with (
        holding_port(server),
        settings.temporary_settings(local),
        _every(_KEEP_ALIVE_SECONDS, server.answers),
    ):
        yield


def describe_server() -> str:
    """Starts nothing. Raises if the server that a run would use does not answer."""
    check_proxies()
    if url := settings.get_current_settings().api.url:
        _check_reachable(url)
        return f"{url}, as configured"
    if (server := running_server()) is None:
        return "local, and not running. The next run starts it"
    if not server.answers():
        raise InputError(f"{server.url} does not answer. Try `nearfield server stop`.")
    return f"local, at {server.url}"


def announce_run() -> None:
    """Tell the user where to watch the current flow run, and the local server whose it is."""
    context = FlowRunContext.get()
    if context is None or (run := context.flow_run) is None:
        return
    if is_local := local_server_in_use():
        claim_run(str(run.id))
    if run.deployment_id and (server := _local_server()):
        hold_port(server)  # the run may outlive `serve`
    if not (run.deployment_id or run.parent_task_run_id):
        note(f"Run: {url_for(run) or run.name}")
        if is_local:
            note("To sign in, paste what `nearfield server password` prints.")


def local_server_in_use() -> bool:
    return running_server() is not None and _local_server() is not None


def _local_server() -> Server | None:
    """If Prefect points at it, alive or not."""
    server, url = last_server(), settings.get_current_settings().api.url
    return server if server and url == f"{server.url}/api" else None


def _check_reachable(url: str) -> None:
    try:
        with impatient_client() as client:
            client.hello()
    except httpx.ReadTimeout as error:
        raise SilentServer(f"The Prefect server that is configured, {url}, hangs.") from error
    except Exception as error:  # refused or not let in
        raise InputError(
            f"Cannot use the Prefect server that is configured, {url}: {first_line(error)}. "
            "Start it, or unset PREFECT_API_URL to use Nearfield's local server."
        ) from error


@contextmanager
def _every(seconds: float, action: Callable[[], object]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            action()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
