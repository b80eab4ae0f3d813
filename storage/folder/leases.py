"""A reader's hold on a snapshot or a piece: a shared file lock, which dies with its process."""

import fcntl
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .manifest import lease_path


class FileLease:
    def __init__(self, path: Path) -> None:
        self.release = lambda: None
        # A snapshot that is not yet published has no lock file, and some file systems no locks.
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY)
            self.release = weakref.finalize(self, os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)


class Lease(FileLease):
    def __init__(self, root: Path, snapshot: str) -> None:
        super().__init__(lease_path(root, snapshot))


@contextmanager
def unless_leased(path: Path) -> Iterator[bool]:
    """Yield whether no reader holds the file. If so, none can take it during the block."""
    with path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            free = False
        else:
            free = True
        yield free
