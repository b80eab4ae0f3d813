"""The commands that score a model on MMLU, compare two runs, and find leaked questions."""

from pathlib import Path
from textwrap import shorten
from typing import Annotated

from cyclopts import Parameter, validators

from ..core.evaluation import findings
from ..core.evaluation.settings import BenchmarkSettings, ContaminationSettings, MmluSettings
from ..core.evaluation.summary import BelowMinimum, summary_rows
from ..core.job.output_folder import checked_output_folder
from ..storage.evaluation import CONTAMINATION, EVALUATION
from ..storage.inputs.remote import is_remote
from .output import JsonFlag, one_line, print_json, print_rows
from .running import Flattened, NoServer, Out, absolute_inputs, print_summary, run_flow

Run = Annotated[Path, Parameter(help="The --out folder of `mmlu`.")]
Show = Annotated[
    int, Parameter(validator=validators.Number(gte=0), help="How many questions to print.")
]


def mmlu(
    *,
    out: Out,
    settings: Annotated[MmluSettings, Flattened],
    json: JsonFlag = False,
    no_server: NoServer = False,
) -> None:
    settings = settings.with_absolute_paths()
    _check_data(settings)
    try:
        summary = run_flow(
            "mmlu", checked_output_folder(out, EVALUATION), settings, no_server=no_server
        )
    except BelowMinimum as error:
        print_summary(error.summary, summary_rows(error.summary), json)
        raise
    print_summary(summary, summary_rows(summary), json)


def contamination(
    corpus: Annotated[
        list[str],
        Parameter(name="INPUT", help="A folder made by `index` or `knn`, or a corpus's files."),
    ],
    /,
    *,
    out: Out,
    settings: Annotated[ContaminationSettings | None, Flattened] = None,
    show: Show = 5,
    json: JsonFlag = False,
    no_server: NoServer = False,
) -> None:
    from ..core.benchmarks.items.mmlu import locate_benchmark
    from ..core.benchmarks.items.reading import read_any_benchmark
    from ..core.benchmarks.items.shape import Named
    from ..core.corpus.files import check_local_inputs
    from ..core.evaluation.contamination import indexed_folder
    from ..storage.corpus.result import open_result

    settings = (settings or ContaminationSettings()).with_absolute_paths()
    inputs, out = absolute_inputs(corpus), checked_output_folder(out, CONTAMINATION)
    if index := indexed_folder(inputs):
        open_result(index)
    else:
        check_local_inputs(inputs, out, settings)
    if not is_remote(settings.data):
        named = Named.of(settings.question_field, settings.answer_field)
        read = read_any_benchmark(locate_benchmark(settings.data), named, settings.encoding)
        read.benchmark.questions(settings.subjects)
    summary = run_flow("contamination", inputs, out, settings, no_server=no_server)
    for one in summary.leaked[: 0 if json else show]:
        place = f"{one.subject} {one.index} is in {one.document_id}"
        print(f"{one_line(place)}:\n  {one_line(one.preview)}\n")
    print_summary(summary, findings.summary_rows(summary), json)


def compare(first: Run, second: Run, /, *, show: Show = 10, json: JsonFlag = False) -> None:
    from ..core.evaluation.comparison import compare_runs

    found = compare_runs(first, second)
    if json:
        print_json(found)
        return
    low, high = (100 * end for end in found.interval)
    unpaired = [("Unpaired", f"{found.unpaired:,} questions left out")] if found.unpaired else []
    print_rows(
        [
            *((name, f"{old} → {new}") for name, (old, new) in found.differences.items()),
            ("First", str(found.first)),
            ("Second", str(found.second)),
            *unpaired,
            ("Agreement", f"{found.agreement:.1%}; {len(found.flipped):,} predictions differ"),
            ("Difference", f"{100 * found.difference:+.1f} points ({low:+.1f} to {high:+.1f})"),
            ("McNemar", f"p = {found.p_value:.3g}; {found.gained:,} gained, {found.lost:,} lost"),
        ]
    )
    for flip in found.flipped[:show]:
        change = f"{flip.first or '-'} → {flip.second or '-'}, and {flip.label} is right"
        question = shorten(flip.question, 96)
        print(f"\n{one_line(flip.subject)} {flip.index}: {change}\n  {one_line(question)}")


def _check_data(settings: BenchmarkSettings) -> None:
    """The flow checks it too, but a mistyped path or subject should not wait for a server."""
    from ..core.benchmarks.items.mmlu import locate_benchmark, read_benchmark

    if not is_remote(settings.data):
        read_benchmark(locate_benchmark(settings.data), settings.encoding).questions(
            settings.subjects
        )
