"""Limits on users' files, far above what real ones need."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

RECORD_CHARACTERS = 1 << 28
DIMENSIONS = 1 << 16
LABEL_CHARACTERS = 1 << 12
_ALWAYS_UNPACKED = 1 << 27
_EXPANSION = 200  # text expands about fivefold

_is_own: ContextVar[bool] = ContextVar("is_own", default=False)


@contextmanager
def own_files() -> Iterator[None]:
    """What this run has packed may expand any number of times."""
    previous = _is_own.set(True)
    try:
        yield
    finally:
        _is_own.reset(previous)


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > _ALWAYS_UNPACKED + _EXPANSION * packed and not _is_own.get():
        raise OSError(f"it expands over {_EXPANSION}-fold; if that is meant, save it uncompressed")


def check_record(characters: int) -> None:
    if characters > RECORD_CHARACTERS:
        raise OSError(f"a record is over the limit of {RECORD_CHARACTERS:,} characters")
