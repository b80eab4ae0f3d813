"""Folders for what belongs to no job: the local server, copies of remote input, and caches."""

import os
import stat
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

HOME_ADVICE = "Set NEARFIELD_HOME to a folder on a local disk."


def home_folder() -> Path:
    if named := os.environ.get("NEARFIELD_HOME"):
        return Path(named).expanduser().absolute()
    usual = os.path.expanduser("~/.nearfield")
    return Path(usual) if _is_writable(usual) else local_folder()


@cache
def local_folder() -> Path:
    """This user's own, among the machine's temporary files."""
    import tempfile

    folder = Path(tempfile.gettempdir(), f"nearfield-{os.getuid()}")
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    found = folder.lstat()
    # Compiled code is loaded from here, so it must not be a folder that another user has made.
    if found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700:
        return folder
    return Path(tempfile.mkdtemp(prefix="nearfield-"))


def _is_writable(folder: str) -> bool:
    """Or can be made."""
    while os.path.isabs(folder) and not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    return os.path.isabs(folder) and os.path.isdir(folder) and os.access(folder, os.W_OK)


def find_room_for_caches() -> None:
    """Libraries keep theirs in the user's home, and Numba raises at import if it cannot."""
    usual = {
        "NUMBA_CACHE_DIR": os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "numba"),
        "TRITON_CACHE_DIR": "~/.triton",
        "PREFECT_HOME": "~/.prefect",
    }
    for name, folder in usual.items():
        folder = os.path.expanduser(folder)
        has_profiles = name == "PREFECT_HOME" and os.path.isdir(folder)
        if not (os.environ.get(name) or has_profiles or _is_writable(folder)):
            os.environ[name] = str(local_folder() / name.partition("_")[0].lower())
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()
