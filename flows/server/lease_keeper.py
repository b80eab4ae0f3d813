"""Renews a run's concurrency lease from a process of its own.

Prefect renews it from a thread, which a long call that holds the interpreter keeps from running.
"""

import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

_LEASE_SECONDS = 300  # as Prefect's own renewals ask for
_RENEW_SECONDS = 60


@contextmanager
def kept_lease(lease: UUID | None) -> Iterator[None]:
    if lease is None:
        yield
        return
    command = [sys.executable, "-m", __name__, str(lease), str(_RENEW_SECONDS)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, stdin=subprocess.PIPE, **quiet) as keeper:  # pyright: ignore
        try:
            yield
        finally:
            keeper.kill()


def main(lease: str, seconds: str) -> None:
    """Until the run's process ends, which closes the pipe. A short run never costs an import."""
    while not select.select([sys.stdin], [], [], float(seconds))[0]:
        from prefect import get_client

        # The run holds the local server's port, and its own renewal reports what lasts.
        with suppress(Exception), get_client(sync_client=True) as client:
            client.renew_concurrency_lease(UUID(lease), _LEASE_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
