"""Who may write to an output folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import DamagedError, InputError, NearfieldError
from ..inputs.remote import require_local
from .job_records import MANIFEST, RECORD_FILES, RecordFile
from .manifest import Manifest, holds_manifest, read_manifest
from .pieces import SCRATCH

# Written first, so that the folder of a killed run is still known to be ours.
_MARKER = ".nearfield"
_LOCK = ".lock"
_SYSTEM_FILES = {".DS_Store", "Thumbs.db", "lost+found"}


def is_output_folder(path: Path) -> bool:
    return (path / _MARKER).exists() or holds_manifest(path)


def check_output_folder(root: Path, record: RecordFile | None = MANIFEST) -> None:
    """Refuse a folder that holds anything but our own work."""
    if root.exists() and not root.is_dir():
        raise InputError(f"--out {root} is a file. Name a new or empty folder.")
    if not root.exists():
        return
    names = sorted({path.name for path in root.iterdir()} - _SYSTEM_FILES)
    if names and not is_output_folder(root):
        raise InputError(
            f"--out {root} holds files that Nearfield did not write, such as {names[0]}. "
            "Name a new or empty folder."
        )
    for other in RECORD_FILES:
        if record not in (other, None) and other.is_in(root):
            raise InputError(
                f"--out {root} holds another job's {other.holds}. Name another folder."
            )
        other.refuse_newer(root)


def current_manifest(root: Path) -> Manifest | None:
    """The result that a run is about to replace, if there is one that can be read."""
    if holds_manifest(root):
        with suppress(DamagedError):
            return read_manifest(root)
    return None


@contextmanager
def writing_to(out: Path, record: RecordFile | None = MANIFEST) -> Iterator[Path]:
    """Be the folder's only writer, and get its real path. The lock dies with this process."""
    require_local(out)
    root = Path(out).expanduser().resolve()
    check_output_folder(root, record)
    try:
        root.mkdir(parents=True, exist_ok=True)
        (root / _MARKER).touch()
    except OSError as error:
        raise InputError(f"Cannot write to --out {root}: {error.strerror}.") from error
    try:
        lock = FileLock(root / _LOCK).acquire(timeout=0)
    except Timeout:
        raise NearfieldError(
            f"Another run is writing to {root}. Try again when it has ended."
        ) from None
    with lock:
        shutil.rmtree(root / SCRATCH, ignore_errors=True)
        try:
            yield root
        finally:
            shutil.rmtree(root / SCRATCH, ignore_errors=True)
