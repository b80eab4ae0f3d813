"""The commands that run flows."""

import logging
import os
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..core.retrieval.settings import IndexSettings, KnnSettings, RunSettings
from ..core.retrieval.summary import Summary, summary_rows
from .output import JsonFlag, print_json, print_rows

Inputs = Annotated[
    list[str],
    Parameter(name="INPUT", help="JSON Lines, Parquet or text files, folders or globs."),
]
Out = Annotated[Path, Parameter(help="The output folder: new, empty, or from an earlier run.")]
Flattened = Parameter(name="*", group="Settings")


def knn(
    inputs: Inputs,
    /,
    *,
    out: Out,
    settings: Annotated[KnnSettings | None, Flattened] = None,
    json: JsonFlag = False,
) -> None:
    _build("knn", inputs, out, settings or KnnSettings(), json)


def index(
    inputs: Inputs,
    /,
    *,
    out: Out,
    settings: Annotated[IndexSettings | None, Flattened] = None,
    json: JsonFlag = False,
) -> None:
    _build("index", inputs, out, settings or IndexSettings(), json)


def _build(flow: str, inputs: list[str], out: Path, settings: RunSettings, json: bool) -> None:
    from ..storage.folder import check_output_folder
    from ..storage.input_files import find_input_files

    inputs = [os.path.abspath(os.path.expanduser(path)) for path in inputs]
    out = out.expanduser().resolve()
    # The flow checks these too, but a mistyped path should not wait for a server.
    find_input_files(inputs)
    check_output_folder(out)
    with redirect_stdout(sys.stderr):
        summary = _run_flow(flow, inputs, out, settings.with_absolute_paths())
    if json:
        print_json(asdict(summary))
    else:
        times = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in summary.seconds.items())
        print_rows([*summary_rows(summary), ("Seconds", times), ("Report", summary.report)])


def _run_flow(name: str, *parameters: object) -> Summary:
    os.environ.setdefault("DO_NOT_TRACK", "1")
    # Prefect's own log, tracebacks included, goes to the UI. The terminal gets our messages.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    from .. import flows
    from ..tasks.progress import watched_by
    from .progress import ProgressBars

    logging.getLogger("nearfield").addHandler(logging.StreamHandler())
    with flows.prefect_server(), watched_by(ProgressBars()):
        return getattr(flows, name)(*parameters)
