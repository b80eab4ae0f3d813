"""What runs in a worker. It imports no Prefect, and never needs the server or its password."""

import dataclasses
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from ...storage.errors import NearfieldError
from ...storage.warning_log import collecting_warnings
from ..compute.working_memory import within_device_memory

_PACKAGE = __name__.partition(".")[0]
_REPORT_SECONDS = 0.5
_ONE_AT_A_TIME = threading.Lock()  # a shard uses all of its worker's threads


@dataclasses.dataclass(frozen=True)
class Assignment:
    token: Path  # a file that is there for as long as the run wants the work
    device: str


class Failure(NamedTuple):
    """An error of ours. Dask would cut a long message, and lose the type if a cause is odd."""

    kind: type[NearfieldError]
    arguments: tuple[Any, ...]
    attributes: dict[str, Any]
    errno: int | None  # of its cause, which decides on another try

    @classmethod
    def of(cls, error: NearfieldError) -> Self:
        cause = error.__cause__
        while cause and not (isinstance(cause, OSError) and cause.errno):
            cause = cause.__cause__
        return cls(type(error), error.args, vars(error), getattr(cause, "errno", None))

    def error(self) -> NearfieldError:
        error = self.kind.__new__(self.kind)
        error.args = self.arguments
        vars(error).update(self.attributes)
        error.__cause__ = OSError(self.errno, "on a worker") if self.errno else None
        return error


@dataclasses.dataclass
class Reply:
    outcome: Any = None
    failure: Failure | None = None
    warnings: list[str] = dataclasses.field(default_factory=list)


class Host(NamedTuple):
    """What a shard needs of the process that it runs in."""

    threads: int
    report: Callable[[str, float], object]  # progress, under a run's name


own_host: list[Host] = []  # in a process of ours, which is no Dask worker


def _dask_host() -> Host:
    from distributed import get_worker

    worker = get_worker()
    return Host(worker.state.nthreads, worker.log_event)


def run_shard(assignment: Assignment, work: Callable[..., Any], *arguments: Any) -> Reply:
    import torch

    host, reply = own_host[0] if own_host else _dask_host(), Reply()
    reporter = _Reporter(host, assignment.token)
    with _ONE_AT_A_TIME, _keeping_warnings(reply.warnings):
        try:
            reporter.flush()
            torch.set_num_threads(host.threads)
            here = partial(work, *on_device(arguments, assignment.device))
            reply.outcome = within_device_memory(here, reporter.advance)
            reporter.flush()
        except NearfieldError as error:
            reply.failure = Failure.of(error)
    return reply


def without_progress(work: Callable[..., Any], *arguments: Any) -> Any:
    """For work that takes no `advance` as its last argument."""
    return work(*arguments[:-1])


class _Keeper(logging.Handler):
    def __init__(self, messages: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._messages = messages

    def emit(self, record: logging.LogRecord) -> None:
        self._messages.append(record.getMessage())


@contextmanager
def _keeping_warnings(messages: list[str]) -> Iterator[None]:
    """And printing none, since a local worker shares the user's terminal."""
    logger, keeper = logging.getLogger(_PACKAGE), _Keeper(messages)
    logger.addHandler(keeper)
    propagated, logger.propagate = logger.propagate, False
    try:
        with collecting_warnings():  # a worker outlives the run that it told
            yield
    finally:
        logger.propagate = propagated
        logger.removeHandler(keeper)


def on_device(value: Any, device: str) -> Any:
    """With each job's devices replaced: a worker calls its one GPU cuda:0.

    Whatever names no other device is returned as it is, not built again.
    """
    if isinstance(value, list | tuple):
        moved = [on_device(one, device) for one in value]
        if all(new is old for new, old in zip(moved, value, strict=True)):
            return value
        return getattr(value, "_make", type(value))(moved)
    if isinstance(value, dict):
        values = list(value.values())
        moved = on_device(values, device)
        return value if moved is values else dict(zip(value, moved, strict=True))
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return value
    changes = {}
    for name in (field.name for field in dataclasses.fields(value) if field.init):
        old = getattr(value, name)
        if (new := _moved_field(name, old, device)) is not old:
            changes[name] = new
    return dataclasses.replace(value, **changes) if changes else value


def _moved_field(name: str, value: Any, device: str) -> Any:
    if name == "device" and isinstance(value, str):
        return value if value == device else device
    if name == "devices" and isinstance(value, tuple):
        return value if value == (device,) else (device,)
    return on_device(value, device)


def own_gpu() -> str | None:
    """The same text for all processes that work on one card, as the driver names it."""
    import torch

    if not torch.cuda.is_available():
        return None
    card = torch.cuda.get_device_properties(0)
    # The slices of a card may give its own UUID.
    part = f" ({os.environ.get('CUDA_VISIBLE_DEVICES')})" if "MIG" in card.name else ""
    return f"{card.uuid}{part}"


class _Reporter:
    def __init__(self, host: Host, token: Path) -> None:
        self._host, self._token = host, token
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
            self._host.report(self._token.name, float(self._amount))
        self._amount, self._sent = 0.0, time.monotonic()
