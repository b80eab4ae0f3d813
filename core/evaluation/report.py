"""The `report.html` of an MMLU run and of a contamination check.

Each function also returns the same in short, as Markdown for the UI.
"""

from collections import Counter
from pathlib import Path

from ...storage.evaluation.results import RunRecord
from ..benchmarks.items.mmlu import Split
from ..benchmarks.items.showing import as_text
from ..job.report import SHOWN_IN_UI, markdown_plot, markdown_summary, markdown_table, write_page
from . import findings
from .findings import ContaminationSummary
from .summary import MmluSummary, summary_rows

_SHOWN_ON_PAGE = 300


def write_mmlu_report(record: RunRecord, summary: MmluSummary) -> str:
    write_page(
        Path(summary.report),
        "evaluation/mmlu.html.jinja",
        record.settings,
        created=record.created,
        counts=[*summary_rows(summary), ("Fingerprint", summary.model_fingerprint)],
        seconds=summary.seconds,
        summary=summary,
    )
    tables = ["### Summary", markdown_summary(summary_rows(summary), summary.seconds)]
    bars = {f"{name} {one.accuracy:.1%}": one.accuracy for name, one in summary.categories.items()}
    tables.append(markdown_plot("Accuracy by category", bars))
    for name, scores in (("Subcategory", summary.subcategories), ("Subject", summary.subjects)):
        tables.append(f"### Accuracy by {name.lower()}")
        tables.append(markdown_table((name, "Accuracy"), ((n, str(s)) for n, s in scores.items())))
    return "\n\n".join(tables)


def write_contamination_report(
    record: RunRecord, summary: ContaminationSummary, questions: Split
) -> str:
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
        as_text=as_text,
        most=_SHOWN_ON_PAGE,
    )
    counts = markdown_summary(findings.summary_rows(summary), summary.seconds)
    rows = [(f"{one.subject} {one.index}", one.document_id) for one in summary.leaked]
    if not rows:
        return counts
    table = markdown_table(("Leaked question", "Document"), rows[:SHOWN_IN_UI])
    return f"{counts}\n\n### Leaked questions\n\n{table}"
