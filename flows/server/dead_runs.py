"""Ending as Crashed the local server's runs whose process has died.

Each process holds a lock on a list of its runs. Unlike a heartbeat, that is not fooled by a laptop
that sleeps or a server that was down.
"""

import os
import secrets
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from uuid import UUID

from filelock import BaseFileLock, FileLock, Timeout

from .local_server import server_folder

MESSAGE = "The run's process died. The same run goes on from its last finished piece."


def claim_run(run: str) -> None:
    listing = Path(_own_lock(os.getpid(), server_folder()).lock_file).with_suffix(".runs")
    with listing.open("a") as file:
        print(run, file=file)


@cache
def _own_lock(pid: int, folder: Path) -> BaseFileLock:
    lock = FileLock(folder / "processes" / f"{secrets.token_hex(8)}.lock", thread_local=False)
    lock.acquire()
    return lock


def end_dead_runs(client: Any) -> None:
    for listing in (server_folder() / "processes").glob("*.runs"):
        with suppress(Timeout), FileLock(listing.with_suffix(".lock")).acquire(timeout=0):
            for run in listing.read_text().split():
                _crash(client, UUID(run))
            listing.unlink()
            listing.with_suffix(".lock").unlink(missing_ok=True)


def _crash(client: Any, run: UUID) -> None:
    from prefect.client.schemas.filters import FlowRunFilter
    from prefect.states import Cancelled, Crashed

    own = FlowRunFilter.model_validate({"id": {"any_": [run]}})
    for found in client.read_flow_runs(flow_run_filter=own):
        if found.state.is_running() or found.state.is_cancelling():
            state = Crashed(message=MESSAGE) if found.state.is_running() else Cancelled()
            client.set_flow_run_state(run, state)
        if not found.state.is_completed():
            _crash_tasks(client, own)


def _crash_tasks(client: Any, own: Any) -> None:
    from prefect.client.schemas.filters import TaskRunFilter
    from prefect.states import Crashed

    running = TaskRunFilter.model_validate({"state": {"type": {"any_": ["RUNNING"]}}})
    for task in client.read_task_runs(flow_run_filter=own, task_run_filter=running):
        client.set_task_run_state(task.id, Crashed(message=MESSAGE), force=True)
