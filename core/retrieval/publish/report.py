"""`report.html`: one offline page about a result."""

import numpy as np

from ....storage.corpus.result import Chunk, Neighbor, Result
from ....storage.corpus.side_pieces import check_piece
from ...job.report import Bar, Page, markdown_plot
from .figures import BINS, Figures

_BIN_EDGES = np.linspace(-1, 1, BINS + 1)
_SAMPLE_CHUNKS = 6
_SAMPLE_NEIGHBORS = 3
_NO_FLAGS = "inputs", "all_inputs", "task"


def page_of(result: Result, figures: Figures | None) -> Page:
    bars = _bars(np.array(figures.histogram)) if figures else []
    columns = {f"{bar.low:.2f}": bar.count for bar in bars}
    return Page(
        template="retrieval/publish/report.html.jinja",
        content={
            "has_map": result.has_map,
            "bars": bars,
            "samples": check_piece(result.path, result.manifest).samples,
            "near_copies": figures and figures.near_copies,
        },
        settings=result.manifest.settings | dict.fromkeys(_NO_FLAGS),
        created=result.manifest.created,
        markdown=[markdown_plot("Neighbours by cosine", columns)] if bars else [],
    )


def draw_samples(result: Result) -> list[tuple[Chunk, list[Neighbor]]]:
    chunks = np.random.default_rng(0).choice(len(result), min(_SAMPLE_CHUNKS, len(result)), False)
    return [
        (result.chunk(n), result.neighbors_of(n)[:_SAMPLE_NEIGHBORS] if result.has_map else [])
        for n in sorted(chunks.tolist())
    ]


def _bars(counts: np.ndarray) -> list[Bar]:
    """From zero, or the lowest score if that is negative, to one."""
    if not counts.any():
        return []
    first = min(int(np.flatnonzero(counts)[0]) // 10 * 10, len(counts) // 2)
    return [
        Bar(_BIN_EDGES[n], _BIN_EDGES[n + 1], int(counts[n])) for n in range(first, len(counts))
    ]
