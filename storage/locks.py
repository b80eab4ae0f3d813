"""Whether a folder's file system has locks, which runs need to keep out of each other's way."""

import fcntl
from pathlib import Path
from tempfile import TemporaryFile

from .errors import InputError


def require_locks(folder: Path, advice: str = "Use a folder on another one.") -> None:
    with TemporaryFile(dir=folder) as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            raise InputError(
                f"The file system of {folder} has no file locks ({error.strerror}). Lustre needs "
                f"the mount option `flock`, and NFS its lock service. {advice}"
            ) from error
