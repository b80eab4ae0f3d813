"""What makes a job's stages a flow. It imports Prefect only if a server watches."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from ..core.job.kinds import JOBS
from ..storage.warning_log import collecting_warnings
from ..tasks.watching import recorded, watched
from .stages import run_stages

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")


def job_flow(stages: Callable[Arguments, Outcome]) -> Callable[Arguments, Outcome]:
    """For `run_NAME`, where NAME is a job of `core/job/kinds.py`."""
    job = JOBS[stages.__name__.removeprefix("run_").replace("_", "-")]

    @wraps(stages)
    def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Outcome:
        given = inspect.signature(stages).bind(*arguments, **named).arguments
        if job.source and isinstance(paths := given[job.source.parameter], list | tuple):
            given[job.source.parameter] = [str(p) if isinstance(p, Path) else p for p in paths]

        def through_prefect() -> Outcome:
            from .prefect_flows import call_on_server

            return call_on_server(job, given)

        with collecting_warnings():  # so that a lost server is named once, whenever it is lost
            return watched(through_prefect, partial(recorded(run_stages), job, given))

    call.__name__ = job.function
    return call


def entry_points(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which gives Prefect the flow NAME for each `run_NAME` in it."""

    def prefect_flow(name: str) -> Any:
        for job in (job for job in JOBS.values() if job.entrypoint == f"{module}.{name}"):
            from .prefect_flows import flow_of

            return flow_of(job)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return prefect_flow
