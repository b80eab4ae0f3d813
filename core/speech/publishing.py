"""The last stage: make a checked plan the folder's own, with its report."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ...storage.inputs.skipped import publish_skipped
from ...storage.speech.plan import HeaderPiece, PlanRecord, StoredPlan, TokenPiece
from ..job.output_folder import REPORT
from ..job.report import Bar, Page, markdown_plot
from .epochs import Figures
from .selection import Selection
from .summary import BatchSummary, SourceSummary

_BINS = 50


def publish(
    root: Path, record: PlanRecord, figures: Figures, chosen: Selection, seconds: dict[str, float]
) -> tuple[BatchSummary, Page]:
    (plan := StoredPlan(root, record)).publish()
    # The audio, the texts or the tokenizer may change before the next run.
    for piece in [*HeaderPiece.stored(root), *TokenPiece.stored(root)]:
        piece.discard()
    skipped_file = publish_skipped(root, chosen.skipped_path)
    summary = BatchSummary(
        out=str(root),
        plan=record.id,
        utterances=len(plan.durations),
        hours=float(plan.durations.sum() / 3600),
        too_short=chosen.too_short,
        too_long=chosen.too_long,
        filtered_hours=chosen.filtered_seconds / 3600,
        skipped=chosen.skipped,
        skipped_file=str(skipped_file) if skipped_file else None,
        epochs=len(record.epochs),
        steps=record.steps,
        world_size=record.settings["world_size"],
        **asdict(figures),
        seconds=seconds,
        report=str(root / REPORT),
        marked=chosen.marked,
        renamed=0 if plan.turns is None else int((plan.turns > 1).sum()),
        tars=len(plan.entries.piece.tars),
        tokens_from=_tokens_from(record.settings),
        sources=_sources(plan),
    )
    return summary, _page(plan, summary)


def _tokens_from(settings: dict[str, Any]) -> str | None:
    if name := settings.get("tokenizer"):
        return f"the tokenizer {name}"
    return settings.get("tokens_field") and f"the field {settings['tokens_field']}"


def _sources(plan: StoredPlan) -> list[SourceSummary]:
    table, summaries = [] if plan.mix is None else plan.mix.tolist(), []
    total = sum(count for *_, count in table)
    for source, (first, stop, count) in zip(plan.sources, table, strict=True):
        hours, passes = float(plan.durations[first:stop].sum() / 3600), count / (stop - first)
        figures = stop - first, hours, count / total, count, hours * passes, passes
        summaries.append(SourceSummary(source["name"], *figures))
    return summaries


def _page(plan: StoredPlan, summary: BatchSummary) -> Page:
    bars = _histogram(plan.durations)
    beyond = len(plan.durations) - sum(bar.count for bar in bars)
    title = "Utterances by seconds" + (f"; {beyond:,} longer are not shown" if beyond else "")
    return Page(
        template="speech/report.html.jinja",
        content={
            "paddings": {"This plan": summary.padding, "Random batches": summary.random_padding},
            "shares": {source.name: source.share for source in summary.sources},
            "bars": bars,
            "beyond": beyond,
            "longest": plan.durations.max(),
        },
        settings=plan.record.settings,
        created=plan.record.created,
        markdown=[markdown_plot(title, {f"{bar.low:g}": bar.count for bar in bars})],
    )


def _histogram(durations: np.ndarray) -> list[Bar]:
    """Up to a round number past nearly all of them, so that one outlier cannot flatten it."""
    most = float(np.quantile(durations, 0.995))
    unit = 10 ** np.floor(np.log10(most))
    top = unit * next(step for step in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10) if step * unit >= most)
    counts, edges = np.histogram(durations, _BINS, (0, top))
    return [Bar(edges[n], edges[n + 1], int(counts[n])) for n in range(_BINS)]
