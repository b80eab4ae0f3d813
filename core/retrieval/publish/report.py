"""`report.html`: one offline page about a result."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.result import Result
from ...reporting import Bar, markdown_plot, markdown_summary, write_page
from ..summary import Summary, summary_rows

_BIN_EDGES = np.linspace(-1, 1, 101)
_SAMPLE_CHUNKS = 6
_SAMPLE_NEIGHBORS = 3
_BLOCK_ROWS = 1 << 14
DEFAULT_SIMILARITY = 0.95
_PAIRED_ROWS = 1 << 16


def write_report(result: Result, summary: Summary) -> str:
    """Returns the same in short, as Markdown."""
    bars = _histogram(result) if result.has_map else []
    chunks = np.random.default_rng(0).choice(len(result), min(_SAMPLE_CHUNKS, len(result)), False)
    samples = [
        (result.chunk(n), result.neighbors_of(n)[:_SAMPLE_NEIGHBORS] if result.has_map else [])
        for n in sorted(chunks.tolist())
    ]
    counts = [*(("Warning", text) for text in summary.warnings), *summary_rows(summary)]
    write_page(
        Path(summary.report),
        "retrieval/publish/report.html.jinja",
        has_map=result.has_map,
        created=result.manifest.created,
        counts=counts,
        seconds=summary.seconds,
        bars=bars,
        samples=samples,
        near_copies=find_near_copies(result) if result.has_map else None,
        settings=result.manifest.settings | {"inputs": None},  # not a flag
    )
    table = markdown_summary(counts, summary.seconds)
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


@dataclass(frozen=True)
class DocumentPair:
    document: str
    other: str
    chunks: int  # of `document`, whose nearest copy is in `other`


@dataclass(frozen=True)
class NearCopies:
    similarity: float
    excluded: bool  # whether they were kept out of the map
    chunks: int
    pairs: list[DocumentPair]


def find_near_copies(result: Result, most: int = 20) -> NearCopies:
    ceiling = result.manifest.settings["max_similarity"]
    own, theirs = result.corpus, result.database.corpus
    same_corpus = result.database is result
    if ceiling is None:
        ids, scores = result.neighbors[:, 0], result.scores[:, 0]
    else:
        ids, scores = result.map_piece.copies, result.map_piece.copy_scores
    similarity = DEFAULT_SIMILARITY if ceiling is None else ceiling
    width = theirs.table.documents
    codes = []
    for block in spans(len(result), _PAIRED_ROWS):
        rows = block.start + np.flatnonzero(scores[block] > similarity)
        documents, others = own.chunk_documents[rows], theirs.chunk_documents[ids[rows]]
        codes.append((documents * width + others)[(documents != others) | (not same_corpus)])
    distinct, counts = np.unique(np.concatenate(codes), return_counts=True)
    pairs: dict[tuple[int, int], DocumentPair] = {}
    for place in np.argsort(-counts, kind="stable")[: 2 * most]:
        one, other = divmod(int(distinct[place]), width)
        if not (same_corpus and (other, one) in pairs):
            names = own.document_id(one), theirs.document_id(other)
            pairs[one, other] = DocumentPair(*names, int(counts[place]))
    return NearCopies(similarity, ceiling is not None, int(counts.sum()), [*pairs.values()][:most])
