"""What the commands that run flows share."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ..core.job.kinds import JOBS
from ..storage.proxies import check_proxies

Out = Annotated[Path, Parameter(help="The output folder: new, empty, or from an earlier run.")]
NoServer = Annotated[
    bool,
    Parameter(
        env_var="NEARFIELD_NO_SERVER",
        help="Use no Prefect server and open no port, as under a batch scheduler.",
    ),
]
Flattened = Parameter(name="*", group="Settings", consume_multiple=True)  # `--data a b` is two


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
        return JOBS[name].load_run()(*parameters)
