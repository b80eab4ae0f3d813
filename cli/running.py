"""What the commands that run flows share."""

import logging
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ..storage.folder.job_records import MANIFEST, RecordFile
from ..storage.inputs.remote import require_local
from .output import print_rows

Out = Annotated[Path, Parameter(help="The output folder: new, empty, or from an earlier run.")]
Flattened = Parameter(name="*", group="Settings")


def output_folder(out: Path, record: RecordFile = MANIFEST) -> Path:
    """The flow checks it too, but a wrong one should not wait for a server."""
    from ..storage.folder.ownership import check_output_folder

    require_local(out)
    out = out.expanduser().resolve()
    check_output_folder(out, record)
    return out


def quieten_prefect(level: str = "CRITICAL") -> None:
    """Prefect's own log, tracebacks included, goes to the UI. Call this before importing it."""
    os.environ.setdefault("DO_NOT_TRACK", "1")
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", level)


def run_flow(name: str, *parameters: object) -> Any:
    quieten_prefect()
    from .. import flows
    from ..tasks.progress import watched_by
    from .progress import ProgressBars

    logging.getLogger("nearfield").addHandler(logging.StreamHandler())
    server = flows.prefect_server(while_starting=lambda: getattr(flows, name))
    with redirect_stdout(sys.stderr), server, watched_by(ProgressBars()):
        return getattr(flows, name)(*parameters)


def print_summary(rows: list[tuple[str, str]], seconds: dict[str, float], report: str) -> None:
    times = ", ".join(f"{stage} {time:.1f}" for stage, time in seconds.items())
    print_rows([*rows, ("Seconds", times), ("Report", report)])
