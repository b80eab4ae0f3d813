"""What runs in a Dask worker. It imports no Prefect, and never needs the server or its password."""

import dataclasses
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..storage.errors import NearfieldError

_REPORT_SECONDS = 0.5
_ONE_AT_A_TIME = threading.Lock()  # a shard uses all of its worker's threads


@dataclasses.dataclass(frozen=True)
class Assignment:
    token: Path  # a file that is there for as long as the run wants the work
    device: str
    memory: int | None


def run_shard(assignment: Assignment, work: Callable[..., Any], *arguments: Any) -> Any:
    import torch
    from distributed import get_worker

    from ..core.devices import limit_device_memory

    worker = get_worker()
    reporter = _Reporter(worker, assignment.token)
    with _ONE_AT_A_TIME:
        reporter.flush()
        torch.set_num_threads(worker.state.nthreads)
        limit_device_memory(assignment.device, assignment.memory)
        outcome = work(*(on_device(one, assignment.device) for one in arguments), reporter.advance)
        reporter.flush()
    return outcome


def on_device(value: Any, device: str) -> Any:
    """A job with each of its devices replaced: a worker calls its one GPU cuda:0."""
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return value
    own = {"device": device, "devices": (device,)}
    names = (field.name for field in dataclasses.fields(value))
    changes = {name: own.get(name) or on_device(getattr(value, name), device) for name in names}
    return dataclasses.replace(value, **changes)


def has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


class _Reporter:
    def __init__(self, worker: Any, token: Path) -> None:
        self._worker, self._token = worker, token
        self._amount, self._sent = 0.0, time.monotonic()
        self._adding = threading.RLock()

    def advance(self, amount: float) -> None:
        with self._adding:
            self._amount += amount
            if time.monotonic() - self._sent > _REPORT_SECONDS:
                self.flush()

    def flush(self) -> None:
        """Dask cannot interrupt a task, so this is also where a cancelled run's work stops."""
        if not self._token.exists():
            raise NearfieldError(f"The run has ended, or this worker cannot see {self._token}.")
        if self._amount:
            self._worker.log_event(self._token.name, float(self._amount))
        self._amount, self._sent = 0.0, time.monotonic()
