"""Where this machine's local server keeps its state, in a home that machines may share."""

import shutil
import socket
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from ...storage.atomic import replacing
from ...storage.errors import InputError
from ...storage.home import HOME_ADVICE, home_folder, local_folder
from ...storage.locks import require_locks

_DATABASE = "prefect.db"
_NETWORK_SYSTEMS = (
    *("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "panfs", "wekafs", "afs"),
    *("fuse.", "9p", "virtiofs"),
)


def host_folder(is_in_use_elsewhere: Callable[[Path], bool]) -> Path:
    """`server` belongs to the first machine that asks, and each other gets `server-NAME`."""
    host, first = socket.gethostname(), _made(home_folder() / "server")
    owner = first / "host"
    with FileLock(first / "host.lock"):
        if not (owner.exists() or is_in_use_elsewhere(first)):
            owner.write_text(host)
        is_own = owner.exists() and owner.read_text() == host
    return first if is_own else _made(home_folder() / f"server-{quote(host, safe='')}")


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        require_locks(folder, HOME_ADVICE)
    except OSError as error:
        raise InputError(
            f"The local server cannot write to {folder}: {error.strerror}. {HOME_ADVICE} "
            "Or run the job with --no-server."
        ) from error
    return folder


def database_path(folder: Path) -> Path:
    """SQLite's write-ahead log is not safe on network storage."""
    from ...storage.hashing import fingerprint

    if not _file_system(folder).startswith(_NETWORK_SYSTEMS):
        return folder / _DATABASE
    (local := local_folder() / f"server-{fingerprint(str(folder))[:16]}").mkdir(exist_ok=True)
    if not (local / _DATABASE).exists():
        for name in (f"{_DATABASE}-wal", _DATABASE):  # the history from before it was moved
            if (folder / name).exists():
                with replacing(local / name) as temporary:
                    shutil.copyfile(folder / name, temporary)
    return local / _DATABASE


def _file_system(folder: Path) -> str:
    import psutil

    mounts = {Path(one.mountpoint): one.fstype for one in psutil.disk_partitions(all=True)}
    real = folder.resolve()
    return next((mounts[place] for place in (real, *real.parents) if place in mounts), "")
