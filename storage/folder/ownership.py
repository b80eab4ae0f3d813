"""Who may write to an output folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import DamagedError, NearfieldError
from ..locks import require_locks
from .manifest import Manifest, holds_manifest, read_manifest
from .pieces import CHECKED, SCRATCH

# Written first, so that the folder of a killed run is still known to be ours.
_MARKER = ".nearfield"
_LOCK = ".lock"


def is_output_folder(path: Path) -> bool:
    """A folder of the marker's name is `~/.nearfield`, which makes no result of a home."""
    return (path / _MARKER).is_file() or holds_manifest(path)


def output_folder_above(path: Path) -> Path | None:
    return next(filter(is_output_folder, path.resolve().parents), None)


def current_manifest(root: Path) -> Manifest | None:
    """The result that a run is about to replace, if there is one that can be read."""
    if holds_manifest(root):
        with suppress(DamagedError):
            return read_manifest(root)
    return None


def claim(root: Path) -> None:
    root.mkdir(parents=True, exist_ok=True)
    (root / _MARKER).touch()


@contextmanager
def sole_writer(root: Path) -> Iterator[None]:
    """The lock dies with this process."""
    require_locks(root)
    try:
        lock = FileLock(root / _LOCK).acquire(timeout=0)
    except Timeout:
        raise NearfieldError(
            f"Another run is writing to {root}. Try again when it has ended."
        ) from None
    with lock:
        shutil.rmtree(root / SCRATCH, ignore_errors=True)
        try:
            (root / CHECKED).mkdir(parents=True, exist_ok=True)
            yield
        finally:
            shutil.rmtree(root / SCRATCH, ignore_errors=True)
