"""Saying that Numba is compiling. This does not import it, since a run may need no kernel."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...storage.warning_log import in_this_context

NOTICE = "Compiling for this CPU, which takes some seconds. Later runs reuse the result."

_untold: dict[object, Callable[[str], object]] = {}  # of the runs in this process


@contextmanager
def telling_of_compiling(note: Callable[[str], object]) -> Iterator[None]:
    """Once, if any thread compiles a kernel in the block. Loading one from the cache is silent."""
    _untold[run := object()] = in_this_context(note)
    try:
        yield
    finally:
        _untold.pop(run, None)


def tell_of_compiling() -> None:
    for run in list(_untold):
        if note := _untold.pop(run, None):
            note(NOTICE)
