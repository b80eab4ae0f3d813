"""What runs in a worker. It imports no Prefect, and never needs the server or its password."""

import dataclasses
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from ...storage.errors import NearfieldError
from ...storage.progress import Advance
from ...storage.warning_log import collecting_warnings
from ..compute.own_device import working_on
from ..compute.working_memory import within_device_memory

_PACKAGE = __name__.partition(".")[0]
_REPORT_SECONDS = 0.5
_ONE_AT_A_TIME = threading.Lock()  # a shard uses all of its worker's threads

Shard = Callable[[Advance], Any]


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


def run_shard(shard: Shard, on_gpu: bool, threads: int, report: Advance) -> Reply:
    """`report` gets the progress twice a second at most, and may raise to stop the work."""
    reply, reporter = Reply(), _Reporter(report)
    with _ONE_AT_A_TIME, _keeping_warnings(reply.warnings):
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(threads)
        try:
            reporter.flush()
            with working_on("cuda:0" if on_gpu else "cpu"):
                reply.outcome = within_device_memory(shard, reporter.advance)
            reporter.flush()
        except NearfieldError as error:
            reply.failure = Failure.of(error)
    return reply


def own_gpu() -> str | None:
    """The same text for all processes that work on one card, as the driver names it."""
    import torch

    if not torch.cuda.is_available():
        return None
    card = torch.cuda.get_device_properties(0)
    # The slices of a card may give its own UUID.
    part = f" ({os.environ.get('CUDA_VISIBLE_DEVICES')})" if "MIG" in card.name else ""
    return f"{card.uuid}{part}"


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


class _Reporter:
    def __init__(self, report: Advance) -> None:
        self._report, self._adding = report, threading.RLock()
        self._amount, self._sent = 0.0, time.monotonic()

    def advance(self, amount: float) -> None:
        with self._adding:
            self._amount += amount
            if time.monotonic() - self._sent > _REPORT_SECONDS:
                self.flush()

    def flush(self) -> None:
        self._report(float(self._amount))
        self._amount, self._sent = 0.0, time.monotonic()
