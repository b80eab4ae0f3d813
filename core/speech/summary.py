"""What a planning run did, as the terminal, the report and the Prefect UI all show it."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class BatchSummary:
    out: str
    plan: str  # its id
    utterances: int
    hours: float
    too_short: int
    too_long: int
    filtered_hours: float
    skipped: int
    skipped_file: str | None
    epochs: int
    steps: int  # in each epoch, on each rank
    world_size: int
    padding: float  # these four are shares, from 0 to 1
    random_padding: float
    repeated_pairs: float
    imbalance: float
    seconds: dict[str, float]
    report: str


def summary_rows(summary: BatchSummary) -> list[tuple[str, str]]:
    rows = [("Utterances", f"{summary.utterances:,}, {_length(summary.hours)}")]
    if summary.too_short or summary.too_long:
        counts = f"{summary.too_short:,} too short and {summary.too_long:,} too long"
        rows.append(("Filtered out", f"{counts}, {_length(summary.filtered_hours)}"))
    if summary.skipped:
        rows.append(("Skipped records", f"{summary.skipped:,}, listed in skipped.parquet"))
    return [
        *rows,
        ("Epochs stored", f"{summary.epochs:,}"),
        ("Steps", f"{summary.steps:,} in each epoch, at world size {summary.world_size:,}"),
        ("Padding", f"{summary.padding:.1%}, against {summary.random_padding:.1%} at random"),
        ("Repeated pairs", f"{summary.repeated_pairs:.1%}"),
        ("Imbalance", f"{summary.imbalance:.1%}"),
        ("Plan", summary.plan),
    ]


def _length(hours: float) -> str:
    return f"{hours:,.1f} hours" if hours >= 1 else f"{60 * hours:.1f} minutes"
