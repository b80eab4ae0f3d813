"""`report.html`: one offline page about a result."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2
import numpy as np

from ...storage.arrays import spans
from ...storage.atomic import write_text
from ...storage.result import Result
from .near_copies import find_near_copies
from .summary import Summary, summary_rows

REPORT = "report.html"
_BIN_EDGES = np.linspace(-1, 1, 101)
_SAMPLE_CHUNKS = 6
_SAMPLE_NEIGHBORS = 3
_BLOCK_ROWS = 1 << 14


@dataclass(frozen=True)
class _Bar:
    low: float
    high: float
    count: int


def write_report(result: Result, summary: Summary) -> None:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = files(__package__ or "").joinpath("report.html.jinja").read_text(encoding="utf-8")
    chunks = np.random.default_rng(0).choice(len(result), min(_SAMPLE_CHUNKS, len(result)), False)
    samples = [
        (result.chunk(n), result.neighbors_of(n)[:_SAMPLE_NEIGHBORS] if result.has_map else [])
        for n in sorted(chunks.tolist())
    ]
    page = environment.from_string(template).render(
        name=result.path.name,
        has_map=result.has_map,
        created=result.manifest.created,
        counts=summary_rows(summary),
        seconds=summary.seconds,
        bars=_histogram(result) if result.has_map else [],
        samples=samples,
        near_copies=find_near_copies(result) if result.has_map else None,
        settings={
            f"--{name.replace('_', '-')}": value
            for name, value in sorted(result.manifest.settings.items())
            if value is not None
        },
    )
    write_text(Path(summary.report), page)


def _histogram(result: Result) -> list[_Bar]:
    """From zero, or the lowest score if that is negative, to one."""
    counts = np.zeros(len(_BIN_EDGES) - 1, np.int64)
    for block in spans(len(result), _BLOCK_ROWS):
        scores = result.scores[block]
        counts += np.histogram(np.clip(scores[np.isfinite(scores)], -1, 1), _BIN_EDGES)[0]
    if not counts.any():
        return []
    first = min(int(np.flatnonzero(counts)[0]) // 10 * 10, len(counts) // 2)
    return [
        _Bar(_BIN_EDGES[n], _BIN_EDGES[n + 1], int(counts[n])) for n in range(first, len(counts))
    ]
