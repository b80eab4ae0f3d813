"""The commands that write a corpus again: cleaner, or in a better order."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..core.corpus.settings import ReadingSettings
from ..core.curation.decontaminate.settings import DecontaminateSettings
from ..core.curation.dedup.settings import DedupSettings
from ..core.curation.order.settings import OrderSettings
from ..core.job.kinds import JOBS
from ..core.job.output_folder import checked_output_folder
from ..storage.inputs.remote import is_remote
from .output import JsonFlag
from .running import Flattened, NoServer, Out, absolute_inputs, print_summary, run_flow

Inputs = Annotated[
    list[str],
    Parameter(
        name="INPUT",
        help="JSON, Parquet, CSV or text files, folders, globs or URLs, "
        "or a .paths file that lists them.",
    ),
]
# So that `--data a b` names two.
Listing = Parameter(name="*", group="Settings", consume_multiple=True)


def dedup(
    inputs: Inputs,
    /,
    *,
    out: Out,
    settings: Annotated[DedupSettings | None, Listing] = None,
    json: JsonFlag = False,
    no_server: NoServer = False,
) -> None:
    from ..core.corpus.files import check_local_inputs

    settings = (settings or DedupSettings()).with_absolute_paths()
    check_local_inputs(settings.against, out.expanduser().resolve(), settings)
    _run("dedup", inputs, out, settings, json, no_server)


def decontaminate(
    inputs: Inputs,
    /,
    *,
    out: Out,
    settings: Annotated[DecontaminateSettings, Listing],
    json: JsonFlag = False,
    no_server: NoServer = False,
) -> None:
    from ..core.benchmarks.items.mmlu import locate_benchmark

    settings = settings.with_absolute_paths()
    for data in (data for data in settings.data if not is_remote(data)):
        locate_benchmark(data)
    _run("decontaminate", inputs, out, settings, json, no_server)


def order(
    inputs: Inputs,
    /,
    *,
    out: Out,
    settings: Annotated[OrderSettings | None, Flattened] = None,
    json: JsonFlag = False,
    no_server: NoServer = False,
) -> None:
    _run("order", inputs, out, (settings or OrderSettings()).with_absolute_paths(), json, no_server)


def _run(
    job: str, inputs: list[str], out: Path, settings: ReadingSettings, json: bool, no_server: bool
) -> None:
    from ..core.corpus.files import check_local_inputs

    inputs, out = absolute_inputs(inputs), checked_output_folder(out, JOBS[job].record)
    check_local_inputs(inputs, out, settings)
    summary = run_flow(job, inputs, out, settings, no_server=no_server)
    print_summary(summary, summary.rows(), json)
