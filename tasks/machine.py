"""The memory that each process of a job has, from which `--memory` takes its default."""

import os
import resource
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from ..core.job.settings import WorkerSettings

Job = TypeVar("Job", bound=Any)

_CGROUP = Path("/sys/fs/cgroup")
_LIMITS = "memory.max", "memory.high", "memory.low"
_VERSION_1_LIMITS = "memory/memory.limit_in_bytes", "memory/memory.soft_limit_in_bytes"


def memory_limit() -> int:
    """The least of the machine's memory, its container's cgroup and `ulimit -m`.

    Dask has the same function, but importing it would cost every job half a second.
    """
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits.append(resource.getrlimit(resource.RLIMIT_RSS)[1])
    for name in (*_LIMITS, *_VERSION_1_LIMITS):
        with suppress(OSError, ValueError):  # it may say `max`
            limits.append(int((_CGROUP / name).read_text()))
    return min(limit for limit in limits if limit > 0)


def on_this_machine(job: Job, settings: WorkerSettings) -> Job:
    """A cluster's workers are elsewhere, and smaller ones may join later."""
    if settings.scheduler:
        return job
    return replace(job, available_memory=memory_limit() // (settings.workers * len(job.devices)))
