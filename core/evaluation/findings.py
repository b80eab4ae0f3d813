"""What a contamination check found, as the terminal, the report and the Prefect UI all show it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Finding:
    subject: str
    index: int
    document_id: str
    score: float  # a copy's share of the words, or a suspect's cosine
    passage: str
    documents: int  # how many hold a copy; the best is named
    preview: str  # a few lines of the passage, where it matches


@dataclass(frozen=True, kw_only=True)
class ContaminationSummary:
    out: str
    corpus: str
    snapshot: str  # empty for raw text
    questions: int
    leaked: list[Finding]
    suspected: list[Finding]
    seconds: dict[str, float]
    report: str
    too_short: int = 0  # questions that ordinary text would hold, and that are not sought
    skipped: int = 0  # bad records of raw text
    skipped_file: str | None = None
    warnings: list[str] = field(default_factory=list)


def one_per_question(rows: list[dict[str, Any]], kind: str) -> list[Finding]:
    by_question: dict[tuple[str, int], list[dict[str, Any]]] = {}
    for row in rows:
        if row["kind"] == kind:
            by_question.setdefault((row["subject"], row["index"]), []).append(row)
    return [
        Finding(
            *question,
            best["document_id"],
            best["score"],
            best["passage"],
            1 + len(others),
            best["preview"],
        )
        for question, (best, *others) in by_question.items()
    ]


def summary_rows(summary: ContaminationSummary) -> list[tuple[str, str]]:
    leaked = len(summary.leaked)
    rows = [
        ("Questions", f"{summary.questions:,}"),
        ("Leaked", f"{leaked:,}, or {leaked / summary.questions:.2%}"),
    ]
    if summary.too_short:
        rows.append(("Not sought", f"{summary.too_short:,}, too short to tell from ordinary text"))
    if summary.skipped:
        rows.append(("Skipped records", f"{summary.skipped:,}, listed in skipped.parquet"))
    if not summary.snapshot:
        return [*rows, ("Suspected", "not sought: rewordings need an index of the corpus")]
    suspected = f"{len(summary.suspected):,} more may be there in other words"
    return [*rows, ("Suspected", suspected), ("Snapshot", summary.snapshot)]
