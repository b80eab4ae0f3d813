"""Starting, finding and stopping the local Prefect server. Imports no Prefect."""

import json
import os
import secrets
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ..storage.errors import NearfieldError

_START_SECONDS = 180
_STOP_SECONDS = 20


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def answers(self) -> bool:
        """Any request, this one too, also restarts the server's idle clock."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"{self.url}/api/health", timeout=5) as response:
                return response.status == 200
        except OSError:
            return False


def server_folder() -> Path:
    home = Path(os.environ.get("NEARFIELD_HOME") or "~/.nearfield").expanduser().absolute()
    folder = home / "server"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def life_lock() -> FileLock:
    """Held by the server for as long as it lives, so a stale process id is never trusted."""
    return FileLock(server_folder() / "server.lock")


def state_path() -> Path:
    return server_folder() / "server.json"


def password() -> str:
    """The `user:password` string that the API and the UI ask for."""
    path = server_folder() / "password"
    with FileLock(server_folder() / "password.lock"):
        if not path.exists() or not path.read_text():
            path.touch(mode=0o600)
            path.write_text(f"nearfield:{secrets.token_urlsafe(24)}")
        return path.read_text().strip()


def last_server() -> Server | None:
    """The server that was started last, alive or not."""
    try:
        return Server(**json.loads(state_path().read_text()))
    except (OSError, ValueError, TypeError):
        return None


def running_server() -> Server | None:
    try:
        with life_lock().acquire(timeout=0):
            return None
    except Timeout:
        return last_server()


def start_server(while_waiting: Callable[[], object] = lambda: None) -> Server:
    """Return the local server, starting it first if need be."""
    log = server_folder() / "server.log"
    # Commands that start together queue here, and all but the first find a server.
    with FileLock(server_folder() / "start.lock"):
        server = running_server()
        if server and server.answers():
            return server
        process = None if server else _spawn(log)
        while_waiting()
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            server = running_server()
            if server and server.answers():
                return server
            if process and process.poll() is not None:
                raise NearfieldError(f"The local Prefect server failed to start. See {log}.")
            if not server and not process:  # the one that was there was shutting down
                process = _spawn(log)
            time.sleep(0.1)
    raise NearfieldError(
        f"The local Prefect server does not answer. See {log}, and try `nearfield server stop`."
    )


def stop_server() -> bool:
    """Returns whether a server was running."""
    with FileLock(server_folder() / "start.lock"):
        server = running_server()
        if server is None:
            return False
        for stop_signal in (signal.SIGTERM, signal.SIGKILL):
            os.kill(server.pid, stop_signal)
            try:
                with life_lock().acquire(timeout=_STOP_SECONDS):
                    return True
            except Timeout:
                continue
    raise NearfieldError(f"The local Prefect server, process {server.pid}, did not stop.")


def _spawn(log: Path) -> subprocess.Popen[bytes]:
    # The user's own Prefect settings, a database address above all, must not reach this server.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
    environment["NEARFIELD_HOME"] = str(server_folder().parent)
    with log.open("wb") as output:
        return subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.server_process"],
            cwd=server_folder(),
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C in the terminal is for the run alone
        )
