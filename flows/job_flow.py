"""The decorator of every flow: its runs' names, and the link to their reports."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from prefect import Flow, flow, get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.runtime import flow_run

from ..core.jobs import JOBS, JobKind
from ..core.output_folder import REPORT
from .server.connection import announce_run, local_server_in_use
from .server.server_reports import keep_report

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")


def _run_name(job: JobKind) -> str:
    """Such as `corpus.jsonl to map`. Prefect refuses some characters in a name."""
    given = flow_run.parameters
    source = given.get(job.source or "") or getattr(given.get("settings"), "model", "nothing")
    first, *more = source if isinstance(source, list) else [source]
    name = Path(first).name + (f" and {len(more)} more" if more else "")
    return f"{name} to {Path(given['out']).name}".translate(str.maketrans("%&<>", "____"))


def _link_report(flow: Any, flow_run: Any, state: Any) -> None:
    report = Path(flow_run.parameters["out"]).expanduser().absolute() / REPORT
    if not report.exists():
        return
    text = f"The report is the file `{report}`."
    if local_server_in_use():
        text = f"[Open the report]({keep_report(flow_run.id, report)})"
    artifact = ArtifactCreate(
        key="report", type="markdown", data=text, flow_run_id=flow_run.id, description="Run report"
    )
    with get_client(sync_client=True) as client:
        client.create_artifact(artifact)


def job_flow(stages: Callable[Arguments, Outcome]) -> Flow[Arguments, Outcome]:
    """The function has the name of a job in `core/jobs.py`."""
    job = JOBS[stages.__name__.replace("_", "-")]

    @wraps(stages)
    def announced(*arguments: Arguments.args, **named: Arguments.kwargs) -> Outcome:
        announce_run()
        return stages(*arguments, **named)

    hooks: Any = [_link_report]
    return flow(
        name=job.name,
        persist_result=False,
        flow_run_name=lambda: _run_name(job),
        on_completion=hooks,
    )(announced)
