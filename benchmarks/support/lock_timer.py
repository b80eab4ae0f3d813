"""How long the interpreter's lock is held, by any thread, in Python or in C. For Linux.

The time is CPU time, so it does not grow when there are more threads than cores. It leaves out a
sleep with the lock held.
"""

import ctypes
import hashlib
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

_SUMS = "lock_held", "lock_longest"


class Seconds(NamedTuple):
    wall: float
    cpu: float
    held: float
    longest: float  # of the turns with the lock


def start_timer() -> None:
    """Runs this program again with lock_timer.c loaded, unless it is."""
    if not hasattr(ctypes.pythonapi, "learn_taken"):
        with TemporaryDirectory() as folder:
            source, library = Path(__file__).with_suffix(".c"), f"{folder}/lock_timer.so"
            subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
            sys.exit(subprocess.call(sys.orig_argv, env=os.environ | {"LD_PRELOAD": library}))
    ctypes.CDLL(None).learn_dropped()
    ctypes.pythonapi.learn_taken()
    _check()


def lock_timed(work: Callable[[], object]) -> Seconds:
    held, longest = (ctypes.c_double.in_dll(ctypes.pythonapi, n) for n in _SUMS)
    time.sleep(0)  # ends the turn that is under way
    held.value = longest.value = 0
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    time.sleep(0)
    return Seconds(time.perf_counter() - wall, time.process_time() - cpu, held.value, longest.value)


def _check() -> None:
    """On threads that time their own turns with the lock, between work that needs none."""
    data, known = bytes(1 << 21), []

    def take_turn(_: int) -> float:
        hashlib.sha512(data)
        start = time.thread_time()
        sum(range(1_000_000))  # long beside the handing over, which the timer also counts
        return time.thread_time() - start

    with ThreadPoolExecutor(16) as pool:
        found = lock_timed(lambda: known.extend(pool.map(take_turn, range(64)))).held
    print(f"A known {sum(known):.3f} s with the lock was timed as {found:.3f} s.\n", flush=True)
    if not 0.95 < found / sum(known) < 1.25:
        sys.exit("This interpreter's lock cannot be timed.")
