"""The decorator of every flow: its runs' names, their inputs, and the link to their reports."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ParamSpec, TypeVar

from prefect import Flow, get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.runtime import flow_run

from ..core.jobs import JOBS, JobKind
from ..core.output_folder import REPORT
from ..storage.path_lists import ENDING, spelled_out
from .long_inputs import is_long, short_name, shortened
from .server.connection import announce_run, local_server_in_use
from .server.server_reports import keep_report

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")


def _run_name(job: JobKind) -> str:
    """Such as `corpus.jsonl to map`. Prefect refuses some characters in a name."""
    given = flow_run.parameters
    source = given.get(job.source or "") or getattr(given.get("settings"), "model", "nothing")
    name = short_name(source if isinstance(source, list) else [source]).removesuffix(ENDING)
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


class _JobFlow(Flow[..., Any]):
    def __call__(self, *arguments: Any, **named: Any) -> Any:
        """A long list of paths passes the server as a file."""
        source = JOBS[self.name].source
        # Every flow with a source takes it first.
        paths = arguments[0] if arguments else named.get(source or "")
        if not (source and is_long(paths)):
            return super().__call__(*arguments, **named)
        with TemporaryDirectory(prefix="nearfield-") as folder:
            listed = shortened(paths, Path(folder))
            if arguments:
                return super().__call__(listed, *arguments[1:], **named)
            return super().__call__(**named | {source: listed})


def job_flow(stages: Callable[Arguments, Outcome]) -> Flow[Arguments, Outcome]:
    """The function has the name of a job in `core/jobs.py`."""
    job = JOBS[stages.__name__.replace("_", "-")]

    @wraps(stages)
    def announced(*arguments: Arguments.args, **named: Arguments.kwargs) -> Outcome:
        announce_run()
        given = inspect.signature(stages).bind(*arguments, **named)
        if job.source and isinstance(paths := given.arguments[job.source], list | str):
            names = [paths] if isinstance(paths, str) else paths
            if (listed := spelled_out(names)) != names:
                given.arguments[job.source] = listed
        return stages(*given.args, **given.kwargs)

    hooks: Any = [_link_report]
    return _JobFlow(
        announced,
        name=job.name,
        persist_result=False,
        flow_run_name=lambda: _run_name(job),
        on_completion=hooks,
    )
