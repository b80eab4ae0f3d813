"""Keeping the local server's port from other programs, should the server end during a command.

Prefect's clients would go on sending to it, with the password. A socket that is bound there and
does not listen has them refused, and lets no other program bind.
"""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .local_server import Server, server_folder

_held: dict[Server, socket.socket] = {}


def is_held(server: Server | None) -> bool:
    return server in _held


def hold_port(server: Server) -> None:
    """For as long as this process lives."""
    if not is_held(server):
        holder = _held[server] = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        with suppress(OSError):  # a server that does not share its port
            holder.bind((server.host, server.port))


@contextmanager
def holding_port(server: Server) -> Iterator[None]:
    """Beyond the block if the server has ended, since some client may still be trying it."""
    is_first, folder = not is_held(server), server_folder()
    hold_port(server)
    try:
        yield
    finally:
        if is_first and server.process(folder):
            _held.pop(server).close()
