"""What a run did, as the terminal, the report and the Prefect UI all show it."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Summary:
    out: str
    snapshot: str
    documents: int
    empty_documents: int
    skipped: int  # bad records, listed in `skipped_file`
    skipped_file: str | None
    tokens: int
    chunks: int
    embedded: int  # texts encoded by this run
    k: int | None  # this and the next three are None for an index
    search: str | None
    empty_slots: int | None
    recall: float | None  # measured by brute force on `recall_rows` rows
    recall_rows: int
    seconds: dict[str, float]
    report: str


def summary_rows(summary: Summary) -> list[tuple[str, str]]:
    empty = f" ({summary.empty_documents:,} empty)" if summary.empty_documents else ""
    rows = [("Documents", f"{summary.documents:,}{empty}")]
    if summary.skipped:
        rows.append(("Skipped records", f"{summary.skipped:,}, listed in skipped.parquet"))
    rows += [
        ("Tokens", f"{summary.tokens:,}"),
        ("Chunks", f"{summary.chunks:,}"),
        ("Texts embedded", f"{summary.embedded:,}"),
    ]
    if summary.recall is not None:
        rows += [
            ("Neighbours", f"{summary.k} a chunk, by {summary.search} search"),
            ("Empty slots", f"{summary.empty_slots:,}"),
            ("Recall", f"{summary.recall:.4f} on {summary.recall_rows:,} rows, by brute force"),
        ]
    return [*rows, ("Snapshot", summary.snapshot)]


def summary_markdown(summary: Summary) -> str:
    times = [(f"Time: {stage}", f"{seconds:.1f} s") for stage, seconds in summary.seconds.items()]
    lines = [f"| {name} | {value} |" for name, value in summary_rows(summary) + times]
    return "\n".join(["| Result | |", "|---|---|", *lines])
