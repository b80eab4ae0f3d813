"""`report.html`: one offline page about a result."""

from pathlib import Path

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.result import Result
from ...reporting import Bar, markdown_plot, markdown_summary, write_page
from ..summary import Summary, summary_rows
from .near_copies import find_near_copies

_BIN_EDGES = np.linspace(-1, 1, 101)
_SAMPLE_CHUNKS = 6
_SAMPLE_NEIGHBORS = 3
_BLOCK_ROWS = 1 << 14


def write_report(result: Result, summary: Summary) -> str:
    """Returns the same in short, as Markdown."""
    bars = _histogram(result) if result.has_map else []
    chunks = np.random.default_rng(0).choice(len(result), min(_SAMPLE_CHUNKS, len(result)), False)
    samples = [
        (result.chunk(n), result.neighbors_of(n)[:_SAMPLE_NEIGHBORS] if result.has_map else [])
        for n in sorted(chunks.tolist())
    ]
    write_page(
        Path(summary.report),
        "retrieval/publish/report.html.jinja",
        has_map=result.has_map,
        created=result.manifest.created,
        counts=summary_rows(summary),
        seconds=summary.seconds,
        bars=bars,
        samples=samples,
        near_copies=find_near_copies(result) if result.has_map else None,
        settings=result.manifest.settings,
    )
    table = markdown_summary(summary_rows(summary), summary.seconds)
    columns = {f"{bar.low:.2f}": bar.count for bar in bars}
    return f"{table}\n\n{markdown_plot('Neighbours by cosine', columns)}" if bars else table


def _histogram(result: Result) -> list[Bar]:
    """From zero, or the lowest score if that is negative, to one."""
    counts = np.zeros(len(_BIN_EDGES) - 1, np.int64)
    for block in spans(len(result), _BLOCK_ROWS):
        scores = result.scores[block]
        counts += np.histogram(np.clip(scores[np.isfinite(scores)], -1, 1), _BIN_EDGES)[0]
    if not counts.any():
        return []
    first = min(int(np.flatnonzero(counts)[0]) // 10 * 10, len(counts) // 2)
    return [
        Bar(_BIN_EDGES[n], _BIN_EDGES[n + 1], int(counts[n])) for n in range(first, len(counts))
    ]
