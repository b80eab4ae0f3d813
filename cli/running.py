"""What the commands that run flows share."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ..core.job.kinds import JOBS
from ..storage.inputs.path_lists import spelled_out
from ..storage.inputs.remote import absolute_name
from ..storage.proxies import check_proxies
from .output import print_result

Out = Annotated[Path, Parameter(help="The output folder: new, empty, or from an earlier run.")]
NoServer = Annotated[
    bool,
    Parameter(
        env_var="NEARFIELD_NO_SERVER",
        help="Use no Prefect server and open no port, as under a batch scheduler.",
    ),
]
Flattened = Parameter(name="*", group="Settings")


def absolute_inputs(inputs: list[str]) -> list[str]:
    return list(map(absolute_name, spelled_out(inputs)))


def quieten_prefect(level: str = "CRITICAL") -> None:
    """Prefect's own log, tracebacks included, goes to the UI. Call this before importing it."""
    os.environ.setdefault("DO_NOT_TRACK", "1")
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", level)


def run_flow(name: str, *parameters: object, no_server: bool = False) -> Any:
    quieten_prefect()
    from .. import flows
    from ..tasks.progress import watched_by
    from .progress import ProgressBars

    check_proxies()
    server = flows.no_server() if no_server else flows.prefect_server(JOBS[name].load_flow)
    with redirect_stdout(sys.stderr), server, watched_by(ProgressBars()):
        return JOBS[name].load_flow()(*parameters)


def print_summary(summary: Any, rows: list[tuple[str, str]], json: bool) -> None:
    times = ", ".join(f"{stage} {time:.1f}" for stage, time in summary.seconds.items())
    warnings = [("Warning", text) for text in getattr(summary, "warnings", ())]
    print_result(summary, [*rows, *warnings, ("Seconds", times), ("Report", summary.report)], json)
