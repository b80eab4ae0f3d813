"""The memory for a job's own blocks of work: on the host, and on a GPU that runs out."""

import gc
import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from ...storage.errors import InputError, NearfieldError, first_line, warn_once
from ...storage.progress import Advance

MIB = 1 << 20
DEFAULT_WORKING_MEMORY = 4 << 30  # where nothing is known of the machine
_LEAST_WORKING = 16 * MIB
_LEAST_DEFAULT = 1 << 30  # from here on, memory does not move the pieces of embedding or cleaning
_HALVINGS = 6
_NO_DEVICE_MEMORY = "CUDA out of memory", "CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED"

Outcome = TypeVar("Outcome")


@dataclass
class _Attempt:
    share: float
    heeds_it: bool = False


_attempt: ContextVar[_Attempt] = ContextVar("attempt")


def working_memory(limit: int | None, reserved: int, available: int | None) -> int:
    """`reserved` is what the job needs however small its blocks are."""
    if limit is None:
        return default_memory(available)
    if limit < reserved + _LEAST_WORKING:
        needed = -(-(reserved + _LEAST_WORKING) // MIB)
        raise InputError(f"--memory is too small for this job. Give it at least {needed}MiB.")
    return limit - reserved


def default_memory(available: int | None) -> int:
    """Half at most, as mapped files need the rest. A power of two, so that like machines agree."""
    if available is None:
        return DEFAULT_WORKING_MEMORY
    return max((1 << available.bit_length()) // 4, _LEAST_DEFAULT)


def device_share() -> float:
    """Of a GPU's spare memory, what this attempt at a step may count on."""
    attempt = _attempt.get(_Attempt(1))
    attempt.heeds_it = True
    return attempt.share


def within_device_memory(work: Callable[[Advance], Outcome], advance: Advance) -> Outcome:
    """Each time that the GPU runs out, `work` starts again, and counts on half as much of it.

    So it must open its own back end, which then takes smaller blocks to the same result.
    """
    progress, cause = _Furthest(advance), ""
    for halvings in range(_HALVINGS + 1):
        if halvings:
            warn_once("The GPU ran out of memory, so some work is done again in smaller parts.")
            gc.collect()  # a thread's error and its frames, with their tensors, hold each other
        token = _attempt.set(attempt := _Attempt(0.5**halvings))
        try:
            return work(progress.from_the_start())
        except RuntimeError as error:  # by its words, since cuBLAS and the driver have no one type
            if not any(words in str(error) for words in _NO_DEVICE_MEMORY):
                raise
            cause = first_line(error)
        finally:
            _attempt.reset(token)
        if not attempt.heeds_it:  # as in loading a model, which would only fail again
            break
    raise NearfieldError(
        "The GPU has too little free memory. Free some, or choose other --devices. "
        f"Finished pieces are kept. {cause}"
    )


class _Furthest:
    """Progress of work that may start again, which counts only where it gets further."""

    def __init__(self, advance: Advance) -> None:
        self._advance, self._lock = advance, threading.Lock()
        self._told = self._repeated = 0.0

    def from_the_start(self) -> Advance:
        self._repeated = self._told
        return self._add

    def _add(self, amount: float) -> None:
        with self._lock:
            new = amount - min(amount, self._repeated) if self._repeated else amount
            self._repeated -= amount - new
            self._told += new
        self._advance(new)
