"""A reader's hold on a snapshot: a shared file lock, which dies with the process that has it."""

import fcntl
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .manifest import lease_path


class Lease:
    def __init__(self, root: Path, snapshot: str) -> None:
        self.release = lambda: None
        # A snapshot that is not yet published has no lock file, and some file systems no locks.
        with suppress(OSError):
            descriptor = os.open(lease_path(root, snapshot), os.O_RDONLY)
            self.release = weakref.finalize(self, os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)


@contextmanager
def unless_leased(root: Path, snapshot: str) -> Iterator[bool]:
    """Yield whether no reader holds the snapshot. If so, none can take it during the block."""
    with lease_path(root, snapshot).open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            free = False
        else:
            free = True
        yield free
