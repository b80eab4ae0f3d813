"""What a planning run did, as the terminal, the report and the Prefect UI all show it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class SourceSummary:
    name: str
    utterances: int
    hours: float
    share: float  # of an epoch's utterances
    epoch_utterances: int
    epoch_hours: float  # on average
    passes: float  # in an epoch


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
    marked: int = 0  # left out for their `_skipme`
    renamed: int = 0  # for sharing a clip and having no id, or sharing an id with another source
    tars: int = 0
    token_padding: float | None = None
    tokens_from: str | None = None
    sources: list[SourceSummary] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def summary_rows(summary: BatchSummary) -> list[tuple[str, str]]:
    rows = [("Utterances", f"{summary.utterances:,}, {_length(summary.hours)}")]
    if summary.too_short or summary.too_long:
        counts = f"{summary.too_short:,} too short and {summary.too_long:,} too long"
        rows.append(("Filtered out", f"{counts}, {_length(summary.filtered_hours)}"))
    if summary.skipped:
        rows.append(("Skipped records", f"{summary.skipped:,}, listed in skipped.parquet"))
    if summary.marked:
        rows.append(("Marked _skipme", f"{summary.marked:,}, left out"))
    if summary.renamed:
        rows.append(("Shared ids", f"{summary.renamed:,} end in #2 or later, to tell them apart"))
    if summary.tars:
        rows.append(("Tars indexed", f"{summary.tars:,}"))
    for source in summary.sources:
        holds = f"{source.utterances:,} utterances, {_length(source.hours)}"
        takes = f"{source.share:.1%}, {_length(source.epoch_hours)}, {source.passes:.3g} passes"
        rows.append((f"Source {source.name}", f"{holds}; of an epoch {takes}"))
    tokens = f"{summary.token_padding or 0:.1%}, with lengths from {summary.tokens_from}"
    return [
        *rows,
        ("Epochs stored", f"{summary.epochs:,}"),
        ("Steps", f"{summary.steps:,} in each epoch, at world size {summary.world_size:,}"),
        ("Padding", f"{summary.padding:.1%}, against {summary.random_padding:.1%} at random"),
        *([("Token padding", tokens)] if summary.tokens_from else []),
        ("Repeated pairs", f"{summary.repeated_pairs:.1%}"),
        ("Imbalance", f"{summary.imbalance:.1%}"),
        ("Plan", summary.plan),
    ]


def _length(hours: float) -> str:
    return f"{hours:,.1f} hours" if hours >= 1 else f"{60 * hours:.1f} minutes"
