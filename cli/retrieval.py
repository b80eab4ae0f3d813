"""The commands that build indexes and maps."""

import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ..core.job.output_folder import checked_output_folder
from ..core.retrieval.settings import IndexSettings, KnnSettings, NeighborsSettings, RunSettings
from ..core.retrieval.summary import Estimate, Summary, summary_rows
from ..storage.inputs.remote import is_remote
from .output import JsonFlag, clock, one_line, print_json, print_rows
from .running import Flattened, NoServer, Out, absolute_inputs, print_summary, run_flow

Inputs = Annotated[
    list[str],
    Parameter(
        name="INPUT",
        help="JSON, Parquet, CSV, text or .bin/.idx files, folders, globs or URLs, "
        "or a .paths file that lists them.",
    ),
]
DryRun = Annotated[
    bool, Parameter(help="Estimate chunks, disk, memory and time from a sample; write nothing.")
]


def knn(
    inputs: Inputs,
    /,
    *,
    out: Out,
    settings: Annotated[KnnSettings | None, Flattened] = None,
    dry_run: DryRun = False,
    json: JsonFlag = False,
    no_server: NoServer = False,
) -> None:
    _print(_corpus_job("knn", inputs, out, settings or KnnSettings(), dry_run, no_server), json)


def index(
    inputs: Inputs,
    /,
    *,
    out: Out,
    settings: Annotated[IndexSettings | None, Flattened] = None,
    dry_run: DryRun = False,
    json: JsonFlag = False,
    no_server: NoServer = False,
) -> None:
    _print(_corpus_job("index", inputs, out, settings or IndexSettings(), dry_run, no_server), json)


def neighbors(
    vectors: Annotated[
        list[str],
        Parameter(
            name="VECTORS",
            help=".npy, Parquet, .fvecs or .fbin files, a folder, a glob or a .paths file.",
        ),
    ],
    /,
    *,
    out: Out,
    settings: Annotated[NeighborsSettings | None, Flattened] = None,
    dry_run: DryRun = False,
    json: JsonFlag = False,
    no_server: NoServer = False,
) -> None:
    from ..storage.inputs.vector_files import open_vectors

    settings = (settings or NeighborsSettings()).with_absolute_paths()
    names, out = absolute_inputs(vectors), checked_output_folder(out)
    if not any(map(is_remote, names)):
        open_vectors(names, settings.vector_column, "--vector-column", settings.groups)
    if dry_run:
        from ..core.retrieval.estimate import estimate_vectors
        from ..core.retrieval.job import prepare_job

        _print(
            estimate_vectors(
                _as_it_would_run(prepare_job(out, settings), settings), names, settings
            ),
            json,
        )
    else:
        _print(run_flow("neighbors", names, out, settings, no_server=no_server), json)


def _corpus_job(
    flow: str, inputs: list[str], out: Path, settings: IndexSettings, dry_run: bool, no_server: bool
) -> Summary | Estimate:
    from ..storage.inputs.finding import find_input_files

    inputs = absolute_inputs(inputs)
    out, settings = checked_output_folder(out), settings.with_absolute_paths()
    # The flow checks the paths too, but a mistyped one should not wait for a server.
    if not any(map(is_remote, inputs)):
        find_input_files(inputs, settings.splits)
    if not dry_run:
        return run_flow(flow, inputs, out, settings, no_server=no_server)
    from ..core.retrieval.estimate import estimate_corpus
    from ..core.retrieval.job import prepare_corpus_job

    return estimate_corpus(
        _as_it_would_run(prepare_corpus_job(out, settings), settings), inputs, settings
    )


def _as_it_would_run(job: Any, settings: RunSettings) -> Any:
    from ..core.retrieval.update.cost import cost_of_changes
    from ..tasks.machine import on_this_machine

    if cost := cost_of_changes(job, settings):
        print(one_line(cost), file=sys.stderr)
    return on_this_machine(job, settings)


def _print(outcome: Summary | Estimate, json: bool) -> None:
    if isinstance(outcome, Summary):
        print_summary(outcome, summary_rows(outcome), json)
    elif json:
        print_json(outcome)
    else:
        print("Estimates for a first build. Nothing was written.")
        print_rows(_estimate_rows(outcome))


def _estimate_rows(estimate: Estimate) -> list[tuple[str, str]]:
    from rich.filesize import decimal

    times = ", ".join(f"{stage} {clock(seconds)}" for stage, seconds in estimate.seconds.items())
    search = [("Search", f"{estimate.search}: {estimate.search_reason}")] if estimate.search else []
    return [
        ("Chunks", f"{estimate.chunks:,}"),
        *search,
        ("Disk", f"{decimal(estimate.disk_bytes)} at the peak"),
        ("Memory", f"{decimal(estimate.memory_bytes)} beyond imports and mapped files"),
        ("Time", f"{clock(sum(estimate.seconds.values()))} ({times})"),
    ]
