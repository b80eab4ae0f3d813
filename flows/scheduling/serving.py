"""Deploying every flow and each named job, and running their runs until stopped."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.sorting import FlowRunSort
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from ...core.jobs import JOBS
from ...storage.errors import NearfieldError
from ...storage.home import home_folder
from ..long_inputs import is_long, shortened
from .job_file import Job

_POLL_SECONDS = 2
# A tick that comes during a run is cancelled, not queued.
_ONE_AT_A_TIME = ConcurrencyLimitConfig(
    limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
)


def serve_jobs(jobs: dict[str, Job], when_ready: Callable[[], object]) -> None:
    """Each run is a process of its own. Stopping pauses the schedules."""
    runner = Runner("nearfield", query_seconds=_POLL_SECONDS, prefetch_seconds=0, limit=None)
    forms = [_form_deployment(name) for name in JOBS if name not in jobs]
    for deployment in [*forms, *(_job_deployment(name, job) for name, job in jobs.items())]:
        added: Any = runner.add_deployment(deployment)
        _drop_missed_ticks(added)
    when_ready()
    try:
        asyncio.run(runner.start())
    except Exception as error:  # the runner's task groups wrap whatever its client raised
        raise NearfieldError(
            "The Prefect server no longer answers, so serving has stopped."
        ) from error


def _deployment(flow: str, name: str, **options: Any) -> Any:
    module_path = EntrypointType.MODULE_PATH  # a file's path cannot load relative imports
    deploy = JOBS[flow].load_flow().to_deployment
    return deploy(name, entrypoint_type=module_path, tags=["nearfield"], paused=False, **options)


def _form_deployment(flow: str) -> Any:
    """Optional settings start as an empty group, or the form would hide them behind a tab."""
    optional = "settings" not in JOBS[flow].load_flow().parameters.required
    return _deployment(flow, flow, parameters={"settings": {}} if optional else {})


def _job_deployment(name: str, job: Job) -> Any:
    parameters, source = job.parameters, JOBS[job.flow].source
    if source and is_long(paths := parameters.get(source)):
        parameters = parameters | {source: shortened(paths, home_folder() / "paths")}
    return _deployment(
        job.flow,
        name,
        description=job.description,
        parameters=parameters,
        schedules=[job.schedule] if job.schedule else [],
        concurrency_limit=_ONE_AT_A_TIME,
    )


def _drop_missed_ticks(deployment: UUID) -> None:
    """The last of them stays, so that a job catches up once."""
    overdue = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [deployment]},
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "tags": {"all_": ["auto-scheduled"]},
            "expected_start_time": {"before_": datetime.now(UTC)},
        }
    )
    newest_first = FlowRunSort.EXPECTED_START_TIME_DESC
    with get_client(sync_client=True) as client:
        while runs := client.read_flow_runs(flow_run_filter=overdue, sort=newest_first, offset=1):
            for run in runs:
                client.delete_flow_run(run.id)
