"""What a run did, as the terminal, the report and the Prefect UI all show it."""

from dataclasses import asdict, dataclass, field


@dataclass(frozen=True)
class Changes:
    """Counts of documents. One that was only moved or renamed is reused."""

    added: int
    changed: int
    removed: int
    reused: int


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
    changes: Changes | None  # since the result that this one replaced
    k: int | None  # from here to the recall, None for an index
    search: str | None
    search_effort: str | None  # what an approximate search settled on
    reused_rows: int | None  # kept or repaired from that result, without a full search
    empty_slots: int | None
    recall: float | None  # by brute force on `recall_rows` rows; None if they have no neighbour
    recall_interval: tuple[float, float] | None  # at 95%, for an approximate map
    recall_rows: int
    seconds: dict[str, float]
    report: str
    truncated: int = 0  # chunks of which the model read only a part
    warnings: list[str] = field(default_factory=list)
    unit: str = "chunk"  # what `chunks` counts, and a row of the map is
    copies: int | None = None  # documents that count as another, where copies are excluded


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """What `--dry-run` expects of a first build."""

    documents: int
    chunks: int
    search: str | None
    search_reason: str | None
    disk_bytes: int  # at the peak
    memory_bytes: int  # beyond imports and mapped files
    seconds: dict[str, float]


def recall_text(recall: float, interval: tuple[float, float] | None, rows: int) -> str:
    bounds = (
        f" (95% interval {interval[0]:.4f} to {interval[1]:.4f})"
        if interval and interval[0] < interval[1]
        else ""
    )
    return f"{recall:.4f} agreement with exact search{bounds}, on {rows:,} rows"


def summary_rows(summary: Summary) -> list[tuple[str, str]]:
    if summary.tokens:
        empty = f" ({summary.empty_documents:,} empty)" if summary.empty_documents else ""
        rows = [
            ("Documents", f"{summary.documents:,}{empty}"),
            ("Tokens", f"{summary.tokens:,}"),
            ("Chunks" if summary.unit == "chunk" else "Documents mapped", f"{summary.chunks:,}"),
            ("Texts embedded", f"{summary.embedded:,}"),
        ]
        if summary.copies is not None:
            rows.append(("Copies", f"{summary.copies:,}, each counted as the document it copies"))
        if summary.truncated:
            rows.append(("Truncated", f"{summary.truncated:,} chunks, by the model's window"))
    else:
        rows = [("Vectors", f"{summary.chunks:,}"), ("Groups", f"{summary.documents:,}")]
    if changes := summary.changes:
        counts = ", ".join(f"{count:,} {name}" for name, count in asdict(changes).items())
        rows.insert(1, ("Since the last run", counts))
    if summary.reused_rows:
        searched = summary.chunks - summary.reused_rows
        rows.append(("Rows", f"{summary.reused_rows:,} reused, {searched:,} searched in full"))
    if summary.skipped:
        rows.append(("Skipped records", f"{summary.skipped:,}, listed in skipped.parquet"))
    if summary.k is not None:
        effort = f" ({summary.search_effort})" if summary.search_effort else ""
        rows += [
            ("Neighbours", f"{summary.k} each, by {summary.search} search{effort}"),
            ("Empty slots", f"{summary.empty_slots:,}"),
        ]
    if summary.recall is not None:
        recall = recall_text(summary.recall, summary.recall_interval, summary.recall_rows)
        rows.append(("Recall", recall))
    return [*rows, ("Snapshot", summary.snapshot)]
