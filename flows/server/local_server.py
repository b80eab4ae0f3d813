"""Starting, finding and stopping the local Prefect server. Imports no Prefect."""

import ipaddress
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from ...storage.errors import InputError, NearfieldError
from .server_folders import host_folder

LOOPBACK = "127.0.0.1"
_MODULE = f"{__package__}.server_process"
SILENT_SECONDS = 10  # after which a server counts as lost
_START_SECONDS = 180
_STOP_SECONDS = 20


class SilentServer(NearfieldError):
    """It takes connections, and answers nothing."""


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    host: str = LOOPBACK

    @property
    def reachable_host(self) -> str:
        return LOOPBACK if self.host == "0.0.0.0" else self.host

    @property
    def url(self) -> str:
        return f"http://{self.reachable_host}:{self.port}"

    def answers(self) -> bool:
        """Any request, this one too, also restarts the server's idle clock."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"{self.url}/api/health", timeout=5) as response:
                return response.status == 200
        except (OSError, HTTPException):
            return False

    def process(self, folder: Path) -> psutil.Process | None:
        """Only if that id belongs, on this machine, to the server of that folder."""
        with suppress(psutil.Error, OSError):
            found = psutil.Process(self.pid)
            if _MODULE in found.cmdline() and os.path.samefile(found.cwd(), folder):
                return found
        return None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.IPv4Address(host).is_loopback
    except ValueError:
        raise InputError(f"--host {host} is not an IPv4 address such as {LOOPBACK}.") from None


def server_folder() -> Path:
    return host_folder(_is_in_use_elsewhere)


def _is_in_use_elsewhere(folder: Path) -> bool:
    server = running_server(folder)
    return server is not None and server.process(folder) is None


def life_lock(folder: Path | None = None) -> FileLock:
    """Held by the server for as long as it lives."""
    return FileLock((folder or server_folder()) / "server.lock")


def state_path(folder: Path | None = None) -> Path:
    return (folder or server_folder()) / "server.json"


def starting_mark() -> Path:
    """There until the server first answers, which tells a slow start from a hang."""
    return server_folder() / "server.starting"


def password() -> str:
    """The `user:password` string that the API and the UI ask for."""
    path = server_folder() / "password"
    with FileLock(server_folder() / "password.lock"):
        if not path.exists() or not path.read_text():
            path.touch(mode=0o600)
            path.write_text(f"nearfield:{secrets.token_urlsafe(24)}")
        return path.read_text().strip()


def last_server(folder: Path | None = None) -> Server | None:
    """The server that was started last, alive or not."""
    try:
        return Server(**json.loads(state_path(folder).read_text()))
    except (OSError, ValueError, TypeError):
        return None


def running_server(folder: Path | None = None) -> Server | None:
    try:
        with life_lock(folder).acquire(timeout=0):
            return None
    except Timeout:
        return last_server(folder)


def start_server(
    while_waiting: Callable[[], object] = lambda: None,
    host: str | None = None,
    port: int | None = None,
) -> Server:
    """Return the local server, starting it first if need be."""
    log = server_folder() / "server.log"
    # Commands that start together queue here, and all but the first find a server.
    with FileLock(server_folder() / "start.lock"):
        server, asked = running_server(), time.monotonic()
        if server and (host or server.host, port or server.port) != (server.host, server.port):
            raise InputError(
                f"The local server already runs at {server.host}:{server.port}. "
                "Run `nearfield server stop` first."
            )
        if server and server.answers():
            return server
        address = _free_address(host or LOOPBACK, port) if not server else []
        process = None if server else _spawn(log, address)
        deadline = asked + (_START_SECONDS if starting_mark().exists() else SILENT_SECONDS)
        if process:
            while_waiting()
        while time.monotonic() < deadline:
            server = running_server()
            if server and server.answers():
                return server
            if process and process.poll() is not None:
                raise NearfieldError(f"The local Prefect server failed to start. See {log}.")
            if not server and not process:  # the one that was there was shutting down
                process, deadline = _spawn(log, address), time.monotonic() + _START_SECONDS
            time.sleep(0.1)
    raise SilentServer(
        f"The local Prefect server does not answer. See {log}, and try `nearfield server stop`."
    )


def stop_server() -> bool:
    """Returns whether a server was running."""
    with FileLock(server_folder() / "start.lock"):
        server = running_server()
        if server is None:
            return False
        if (process := server.process(server_folder())) is None:
            raise NearfieldError(
                f"Process {server.pid} here is not the server that holds {server_folder()}, so "
                "nothing was stopped. Stop it on the machine or in the container that started it."
            )
        for stop_signal in (signal.SIGTERM, signal.SIGKILL):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(stop_signal)
            try:
                with life_lock().acquire(timeout=_STOP_SECONDS):
                    return True
            except Timeout:
                continue
    raise NearfieldError(f"The local Prefect server, process {server.pid}, did not stop.")


def _free_address(host: str, port: int | None) -> list[str]:
    try:
        socket.create_server((host, port or 0)).close()
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port or 0}: {error.strerror}.") from error
    return [host, str(port or 0)]


def _spawn(log: Path, address: list[str]) -> subprocess.Popen[bytes]:
    # The user's own Prefect settings, a database address above all, must not reach this server.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
    environment["NEARFIELD_HOME"] = str(server_folder().parent)
    starting_mark().touch()
    with log.open("wb") as output:
        return subprocess.Popen(
            [sys.executable, "-m", _MODULE, *address],
            cwd=server_folder(),
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C in the terminal is for the run alone
        )
