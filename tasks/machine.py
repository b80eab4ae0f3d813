"""The memory that each process of a job has, from which `--memory` takes its default."""

import runpy
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from ..core.job.settings import WorkerSettings

Job = TypeVar("Job", bound=Any)


def memory_limit() -> int:
    """Dask's: the least of the machine's memory, its container's cgroup and `ulimit -m`.

    Its one module is run alone, since importing the package would cost every job half a second.
    """
    package = find_spec("distributed")
    assert package and package.origin
    return runpy.run_path(str(Path(package.origin).with_name("system.py")))["memory_limit"]()


def on_this_machine(job: Job, settings: WorkerSettings) -> Job:
    """A cluster's workers are elsewhere, and smaller ones may join later."""
    if settings.scheduler:
        return job
    return replace(job, available_memory=memory_limit() // (settings.workers * len(job.devices)))
