"""Work for the tests of workers, which import it from here."""

import errno
import logging
import os
import time

import numpy as np

from nearfield.storage.errors import MovedDatabase, warn_once
from nearfield.storage.mapping import map_array


def meet(folder, part, advance):
    """The first part ends only once another process has done one."""
    (folder / f"pid-{os.getpid()}").touch()
    deadline = time.monotonic() + 120
    while part == 0 and len(list(folder.glob("pid-*"))) < 2 and time.monotonic() < deadline:
        advance(0)
        time.sleep(0.1)
    return os.getpid()


def warn(part, advance):
    warn_once("Said of every part.")
    logging.getLogger("nearfield.core.any").warning("Logged of part %d.", part % 2)


class Unpicklable(OSError):
    def __reduce__(self):
        raise TypeError("it holds a socket")


def fail(message):
    warn_once("Said before failing.")
    raise MovedDatabase(message) from Unpicklable(errno.ENOSPC, "full")


def read_mapped(path, times, advance):
    from distributed import get_worker

    maps = [map_array(path) for _ in range(times)]  # each counts towards the resident size
    total = sum(int(one[::4096].sum()) for one in maps)
    time.sleep(1.5)
    return os.getpid(), total, get_worker().status.name


def allocate(size):
    held = np.ones(size, np.uint8)
    time.sleep(30)
    return len(held)
