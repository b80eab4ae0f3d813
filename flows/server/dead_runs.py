"""Ending the local server's runs whose process has gone.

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
_OUTLIVED = "The run finished while the server was down."


def claim_run(run: str) -> None:
    _list(run, ".runs")


def note_completion(run: str) -> None:
    """For the next server, of a run that outlived its own."""
    _list(run, ".completed")


def _list(run: str, ending: str) -> None:
    listing = Path(_own_lock(os.getpid(), server_folder()).lock_file).with_suffix(ending)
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
            completed = listing.with_suffix(".completed")
            finished = completed.read_text().split() if completed.exists() else []
            for run in listing.read_text().split():
                _end(client, UUID(run), run in finished)
            for path in (listing, completed, listing.with_suffix(".lock")):
                path.unlink(missing_ok=True)


def _end(client: Any, run: UUID, has_finished: bool) -> None:
    from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
    from prefect.states import Cancelled, Completed, Crashed

    def ended() -> Any:
        return Completed(message=_OUTLIVED) if has_finished else Crashed(message=MESSAGE)

    own = FlowRunFilter.model_validate({"id": {"any_": [run]}})
    running = TaskRunFilter.model_validate({"state": {"type": {"any_": ["RUNNING"]}}})
    for found in client.read_flow_runs(flow_run_filter=own):
        if found.state.is_running() or found.state.is_cancelling():
            client.set_flow_run_state(run, ended() if found.state.is_running() else Cancelled())
        if not found.state.is_completed():
            for task in client.read_task_runs(flow_run_filter=own, task_run_filter=running):
                client.set_task_run_state(task.id, ended(), force=True)
