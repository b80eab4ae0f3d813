"""The command that runs a pipeline's file."""

import sys
from contextlib import redirect_stdout
from typing import Annotated, cast

from cyclopts import Parameter

from ..core.curation.curate.pipeline_file import local_file
from ..core.curation.curate.settings import CurateSettings
from ..core.job.kinds import JOBS, Source
from ..core.job.output_folder import checked_output_folder
from .jobs import print_summary
from .output import JsonFlag, print_result
from .running import Flattened, NoServer, Out, run_flow

_JOB = JOBS["curate"]
_FILE = cast(Source, _JOB.source)
DryRun = Annotated[bool, Parameter(help="Estimate the funnel from a sample; write nothing.")]


def curate(
    pipeline: Annotated[str, Parameter(name=_FILE.shown, help=_FILE.help)],
    /,
    *,
    out: Out,
    settings: Annotated[CurateSettings | None, Flattened] = None,
    dry_run: DryRun = False,
    json: JsonFlag = False,
    no_server: NoServer = False,
) -> None:
    folder = checked_output_folder(out, _JOB.record)
    parameters = local_file(pipeline), folder, settings or CurateSettings()
    if dry_run:
        with redirect_stdout(sys.stderr):
            estimate = _JOB.load_run("estimate")(*parameters)
        print_result(estimate, [*estimate.counts(), ("Written", "nothing")], json)
        return
    _JOB.load_precheck()(*parameters)
    print_summary(run_flow(_JOB.name, *parameters, no_server=no_server), json)
