"""The device of the process that does the work, whichever a job names."""

from collections.abc import Iterator
from contextlib import contextmanager

_own: list[str] = []  # not a context variable, which a shard's own threads would not see


def own_device(name: str) -> str:
    """A job names its devices as the command sees them. A worker has one, and calls it cuda:0."""
    return _own[-1] if _own and name != "cpu" else name


@contextmanager
def working_on(device: str) -> Iterator[None]:
    _own.append(device)
    try:
        yield
    finally:
        _own.pop()
