"""The decorator of every flow: its runs' names, and the link to their reports."""

from functools import partial
from pathlib import Path
from typing import Any

from prefect import flow, get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.runtime import flow_run

from ..core.reporting import REPORT
from .server.connection import local_server_in_use
from .server.server_reports import keep_report

_SOURCES = "inputs", "manifests", "vectors", "corpus", "checkpoint"


def _run_name() -> str:
    """Such as `corpus.jsonl to map`. Prefect refuses some characters in a name."""
    given = flow_run.parameters
    source = next((given[name] for name in _SOURCES if given.get(name)), None)
    source = source or getattr(given.get("settings"), "model", "nothing")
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


job_flow = partial(
    flow, persist_result=False, flow_run_name=_run_name, on_completion=[_link_report]
)
