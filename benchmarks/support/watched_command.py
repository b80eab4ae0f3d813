"""A command's time, memory, files and disk traffic, as Linux counts them."""

import json
import os
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.common import NEARFIELD
from support.peak_memory import allocated


@dataclass
class Watched:
    summary: dict[str, Any]
    seconds: float
    memory: int  # at the peak, without mapped files
    files: int  # at the peak
    read: int  # from the disk
    written: int
    own_cpu_share: float  # the rest is that of its workers


def forget(*paths: Path) -> None:
    """Drop these files from the page cache, so that the next read of them is counted."""
    for path in paths:
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            with file.open("rb") as opened:
                os.fsync(opened.fileno())
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def disk_bytes(counter: str, pid: int | str = "self") -> int:
    counters = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(counters[counter])


def watched(out: Path, *arguments: object) -> Watched:
    command = [NEARFIELD, *map(str, arguments), "--out", str(out), "--json"]
    start, memory, files, samples = time.perf_counter(), 0, 0, 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        # Not reaped at once, so that its counters can still be read.
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            with suppress(ProcessLookupError):
                memory = max(memory, allocated(process.pid))
            if (samples := samples + 1) % 20 == 0:
                files = max(files, sum(len(names) for _, _, names in os.walk(out)))
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        times = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        traffic = [disk_bytes(name, process.pid) for name in ("read_bytes", "write_bytes")]
        summary = json.load(process.stdout)
    own_share = sum(map(int, times[:2])) / sum(map(int, times))
    return Watched(summary, seconds, memory, files, *traffic, own_share)
