"""Each job's command, made from its declaration in `core/job/kinds.py`."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter
from pydantic import ValidationError

from ..core.job.kinds import JOBS, JobKind
from ..core.job.output_folder import checked_output_folder
from ..core.job.summary import FailedCheck, JobSummary
from ..storage.errors import InputError
from ..storage.inputs.path_lists import spelled_out
from ..storage.inputs.remote import absolute_name
from .output import JsonFlag, one_line, print_result, usage_message
from .running import Flattened, NoServer, Out, run_flow

DryRun = Annotated[
    bool, Parameter(help="Estimate chunks, disk, memory and time from a sample; write nothing.")
]


def __getattr__(name: str) -> Callable[..., None]:
    if name not in JOBS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return command_of(JOBS[name])


def command_of(job: JobKind) -> Callable[..., None]:
    def command(
        *source: list[str],
        out: Path,
        settings: Any = None,
        dry_run: bool = False,
        json: bool = False,
        no_server: bool = False,
    ) -> None:
        parameters = checked_parameters(job, source, out, settings)
        if dry_run:
            from .estimates import print_estimate

            print_estimate(job.load_run("estimate")(*parameters, _note), json)
            return
        try:
            print_summary(run_flow(job.name, *parameters, no_server=no_server), json)
        except FailedCheck as error:
            print_summary(error.summary, json)
            raise

    signature = _signature(job)
    command.__signature__ = signature  # pyright: ignore[reportFunctionMemberAccess]
    command.__annotations__ = {n: p.annotation for n, p in signature.parameters.items()}
    return command


def _signature(job: JobKind) -> inspect.Signature:
    def flag(name: str, kind: Any, default: Any = inspect.Parameter.empty) -> inspect.Parameter:
        only = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(name, only, default=default, annotation=kind)

    own = job.load_settings()
    settings = flag("settings", Annotated[own, Flattened])
    if own.are_all_optional():
        settings = flag("settings", Annotated[own | None, Flattened], None)
    parameters = [flag("out", Out), settings, *[flag("dry_run", DryRun, False)] * job.estimates]
    parameters += [flag("json", JsonFlag, False), flag("no_server", NoServer, False)]
    if source := job.source:
        paths = Annotated[list[str], Parameter(name=source.shown, help=source.help)]
        first = flag(source.parameter, paths).replace(kind=inspect.Parameter.POSITIONAL_ONLY)
        parameters.insert(0, first)
    return inspect.Signature(parameters)


def checked_parameters(
    job: JobKind, source: tuple[list[str], ...], out: Path, settings: Any
) -> tuple[Any, ...]:
    """Those of its flow, which mean the same from any folder. `source` has its input, if any."""
    try:
        settings = (settings or job.load_settings()()).with_absolute_paths()
    except ValidationError as error:
        raise InputError(usage_message(error)) from None
    inputs = (list(map(absolute_name, spelled_out(paths))) for paths in source)
    parameters = *inputs, checked_output_folder(out, job.record), settings
    job.load_precheck()(*parameters)
    return parameters


def print_summary(summary: JobSummary, json: bool) -> None:
    times = ", ".join(f"{stage} {time:.1f}" for stage, time in summary.seconds.items())
    rows = [*summary.counts(), *(("Warning", text) for text in summary.warnings)]
    print_result(summary, [*rows, ("Seconds", times), ("Report", summary.report)], json)


def _note(message: str) -> None:
    print(one_line(message), file=sys.stderr)
