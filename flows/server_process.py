"""The local Prefect server's own process, which ends itself when it has been idle."""

import json
import os
import socket
import threading
import time
from dataclasses import asdict
from typing import Any

from ..storage.atomic import write_text
from .local_server import Server, last_server, life_lock, password, server_folder, state_path

_USUAL_PORT = 4242
_IDLE_SECONDS = 2 * 60 * 60


def main() -> None:
    previous = last_server()
    with life_lock().acquire(timeout=10):
        listener = _bind(previous.port if previous else _USUAL_PORT)
        server = Server(os.getpid(), listener.getsockname()[1])
        write_text(state_path(), json.dumps(asdict(server)))
        os.environ.update(_prefect_settings())
        _serve(listener, float(os.environ.get("NEARFIELD_SERVER_IDLE_SECONDS", _IDLE_SECONDS)))


def _bind(port: int) -> socket.socket:
    """Keep the last port if it is free, so that old links still work."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        return socket.create_server(("127.0.0.1", 0))


def _prefect_settings() -> dict[str, str]:
    return {
        "PREFECT_HOME": str(server_folder()),
        "PREFECT_SERVER_API_AUTH_STRING": password(),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(server_folder() / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "DO_NOT_TRACK": "1",
    }


def _serve(listener: socket.socket, idle_seconds: float) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(final=True)
    last_request: float | None = None

    async def noting_requests(scope: Any, receive: Any, send: Any) -> None:
        nonlocal last_request
        if scope["type"] != "lifespan":
            last_request = time.monotonic()
        await app(scope, receive, send)

    def stop_when_idle() -> None:
        nonlocal last_request
        while not server.started:
            time.sleep(0.1)
        last_request = time.monotonic()
        while (left := last_request + idle_seconds - time.monotonic()) > 0:
            time.sleep(left)
        server.should_exit = True

    config = uvicorn.Config(noting_requests, log_level="warning", timeout_graceful_shutdown=3)
    server = uvicorn.Server(config)
    threading.Thread(target=stop_when_idle, daemon=True).start()
    server.run([listener])


if __name__ == "__main__":
    main()
