"""The `report.html` of an MMLU run and of a contamination check, and their tables for the UI."""

from collections import Counter
from pathlib import Path

from ...storage.evaluation.benchmark import Split
from ...storage.evaluation.results import RunRecord
from ..reporting import markdown_plot, markdown_table, write_page
from . import findings
from .findings import ContaminationSummary
from .summary import MmluSummary, summary_rows

_SHOWN_ON_PAGE = 300
_SHOWN_IN_UI = 50


def write_mmlu_report(record: RunRecord, summary: MmluSummary) -> None:
    write_page(
        Path(summary.report),
        "evaluation/mmlu.html.jinja",
        record.settings,
        created=record.created,
        counts=[*summary_rows(summary), ("Fingerprint", summary.model_fingerprint)],
        seconds=summary.seconds,
        summary=summary,
    )


def mmlu_markdown(summary: MmluSummary) -> str:
    tables = [markdown_table(("Result", ""), summary_rows(summary))]
    bars = {f"{name} {one.accuracy:.1%}": one.accuracy for name, one in summary.categories.items()}
    tables.append(markdown_plot("Accuracy by category", bars))
    for name, scores in (("Subcategory", summary.subcategories), ("Subject", summary.subjects)):
        tables.append(markdown_table((name, "Accuracy"), ((n, str(s)) for n, s in scores.items())))
    return "\n\n".join(tables)


def write_contamination_report(
    record: RunRecord, summary: ContaminationSummary, questions: Split
) -> None:
    write_page(
        Path(summary.report),
        "evaluation/contamination.html.jinja",
        record.settings,
        created=record.created,
        counts=[("Corpus", summary.corpus), *findings.summary_rows(summary)],
        seconds=summary.seconds,
        summary=summary,
        by_subject=dict(Counter(found.subject for found in summary.leaked).most_common()),
        questions=questions,
        most=_SHOWN_ON_PAGE,
    )


def contamination_markdown(summary: ContaminationSummary) -> str:
    counts = markdown_table(("Result", ""), findings.summary_rows(summary))
    rows = [(f"{one.subject} {one.index}", one.document_id) for one in summary.leaked]
    if not rows:
        return counts
    return f"{counts}\n\n{markdown_table(('Leaked question', 'Document'), rows[:_SHOWN_IN_UI])}"
