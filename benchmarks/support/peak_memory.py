"""What a command allocates, on Linux: resident anonymous memory, which leaves out mapped files."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from support.common import NEARFIELD


def allocated(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("RssAnon"))


def imports_alone(modules: str) -> int:
    command = [sys.executable, "-c", f"import {modules}; input('ready\\n')"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        size = allocated(process.pid)
        process.communicate(b"\n")
    return size


def with_peak(*arguments: object) -> tuple[dict[str, Any], int]:
    """A command's summary, and the most that it held in any of its hundredths of a second."""
    peak, command = 0, [NEARFIELD, *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            peak = max(peak, allocated(process.pid))
            time.sleep(0.01)
        return json.load(process.stdout), peak
