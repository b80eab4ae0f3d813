"""The local Prefect server's own process, which ends itself when it has been idle."""

import json
import logging
import os
import socket
import sys
import threading
import time
from dataclasses import asdict
from typing import Any

from ...storage.atomic import write_text
from .busy_database import patient
from .dead_runs import end_dead_runs
from .local_server import (
    LOOPBACK,
    Server,
    last_server,
    life_lock,
    password,
    server_folder,
    starting_mark,
    state_path,
)
from .server_folders import database_path

_USUAL_PORT = 4242
_DEAD_RUN_SECONDS = 5
_LEASES_ON_DISK = "prefect.server.concurrency.lease_storage.filesystem"
_IDLE_SECONDS = 2 * 60 * 60


def main(host: str = LOOPBACK, port: str = "0") -> None:
    previous = last_server()
    with life_lock().acquire(timeout=10):
        listener = _bind(host, int(port) or (previous.port if previous else _USUAL_PORT))
        # Commands hold the port beside it. Set before binding, this would join another server's.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        os.dup(listener.fileno())  # so that no other program gets the port while this one ends
        server = Server(os.getpid(), listener.getsockname()[1], host)
        write_text(state_path(), json.dumps(asdict(server)))
        os.environ.update(_prefect_settings())
        threading.Thread(target=_watch_for_dead_runs, args=[server], daemon=True).start()
        _serve(listener, float(os.environ.get("NEARFIELD_SERVER_IDLE_SECONDS", _IDLE_SECONDS)))


def _bind(host: str, port: int) -> socket.socket:
    """Keep the last port if it is free, so that old links still work."""
    try:
        return socket.create_server((host, port))
    except OSError:
        return socket.create_server((host, 0))


def _prefect_settings() -> dict[str, str]:
    return {
        "PREFECT_HOME": str(server_folder()),
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{database_path(server_folder())}",
        "PREFECT_SERVER_API_AUTH_STRING": password(),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(server_folder() / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        # A slot whose lease was only in memory would stay taken after a restart.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": _LEASES_ON_DISK,
        "DO_NOT_TRACK": "1",
    }


def _watch_for_dead_runs(server: Server) -> None:
    while not server.answers():
        time.sleep(1)
    from prefect.client.orchestration import SyncPrefectClient

    options: dict[str, Any] = {"auth_string": password(), "httpx_settings": {"trust_env": False}}
    client = SyncPrefectClient(f"{server.url}/api", **options)
    while True:
        try:
            end_dead_runs(client)
        except Exception:  # the list stays, for the next round
            logging.exception("Could not end a dead run.")
        time.sleep(_DEAD_RUN_SECONDS)


def _serve(listener: socket.socket, idle_seconds: float) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    from .server_reports import PREFIX, reports_app

    app, reports = patient(create_app(final=True)), reports_app()
    last_request: float | None = None

    async def noting_requests(scope: Any, receive: Any, send: Any) -> None:
        nonlocal last_request
        if scope["type"] != "lifespan":
            last_request = time.monotonic()
        await (reports if scope.get("path", "").startswith(PREFIX) else app)(scope, receive, send)

    def stop_when_idle() -> None:
        nonlocal last_request
        while not server.started:
            time.sleep(0.1)
        starting_mark().unlink(missing_ok=True)
        last_request = time.monotonic()
        while (left := last_request + idle_seconds - time.monotonic()) > 0:
            time.sleep(left)
        server.should_exit = True

    config = uvicorn.Config(noting_requests, log_level="warning", timeout_graceful_shutdown=3)
    server = uvicorn.Server(config)
    threading.Thread(target=stop_when_idle, daemon=True).start()
    server.run([listener])


if __name__ == "__main__":
    main(*sys.argv[1:])
