"""Which documents hold which questions, and what is left of them once those are cut."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from ....storage.curation.arrow_rows import ArrowRows, batch_writer, mapped_table
from ....storage.curation.pieces import CutPiece, LeakPiece
from ....storage.folder.pieces import drafting
from ....storage.hashing import fingerprint
from ....storage.progress import Advance
from ....storage.ragged import Ragged
from ...background import Background
from ...crew import Crew
from ...evaluation.overlap import CopyFinder, bare, may_be_stock
from ..documents import Documents, StoredPart
from ..job import thread_count
from .benchmarks import Sought, benchmarks_of

# The lowest threshold there is, so that another needs no new search.
_LEAST_SHARE = 0.5
# A short question is a stock phrase if more documents than both of these hold it.
_STOCK_DOCUMENTS, _STOCK_SHARE = 10, 0.001


@dataclass(frozen=True)
class Leaks:
    """The arrays have a row for each question in each document, by document."""

    pieces: list[LeakPiece]
    lengths: list[int]
    documents: np.ndarray
    questions: np.ndarray
    shares: np.ndarray
    counts: np.ndarray  # marks the rows that are leaks
    stock: frozenset[int]  # questions

    @cached_property
    def _rows(self) -> ArrowRows:
        return ArrowRows([piece.table for piece in self.pieces], self.lengths)

    def passages(self, rows: np.ndarray) -> pa.ChunkedArray:
        return self._rows.take(rows, ["passage"])["passage"]

    def best_of_each_document(self, among: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(among)
        rows = rows[np.lexsort([-self.shares[rows], self.documents[rows]])]
        return rows[np.diff(self.documents[rows], prepend=-1) != 0]


def find_leaks(root: Path, sought: Sought, stored: Documents, least: float, crew: Crew) -> Leaks:
    asked = {"over": stored.parts, "total": len(stored), "unit": "documents"}
    pieces = [LeakPiece(root, name) for name in crew.each("match", _search, sought, **asked)]
    tables = [mapped_table(piece.table) for piece in pieces]
    lengths, found = list(map(len, tables)), pa.concat_tables(tables)
    documents, questions, shares = (found[name].to_numpy() for name in ("row", "question", "share"))
    documents = documents + np.repeat([part.first for part in stored.parts], lengths)
    holders = np.bincount(questions[shares >= least])
    common = np.flatnonzero(holders > max(_STOCK_DOCUMENTS, _STOCK_SHARE * len(stored))).tolist()
    stock = [number for number in common if may_be_stock(benchmarks_of(sought).questions[number])]
    counts = (shares >= least) & ~np.isin(questions, stock)
    return Leaks(pieces, lengths, documents, questions, shares, counts, frozenset(stock))


def _search(sought: Sought, part: StoredPart, advance: Advance) -> str:
    piece = LeakPiece.named(part.root, fingerprint(part.name, sought.fingerprint, _LEAST_SHARE))
    if piece.is_intact():
        advance(part.documents)
        return piece.name
    finder = benchmarks_of(sought).finder

    def search(first: int, texts: Ragged) -> pa.RecordBatch:
        rows = [
            {"row": row, "question": copy.question, "share": copy.share, "passage": copy.passage}
            for row, text in enumerate(texts.strings(), first)
            for copy in finder.copies_in(text, _LEAST_SHARE)
        ]
        return pa.RecordBatch.from_pylist(rows, piece.SCHEMA)

    def found() -> Iterator[pa.RecordBatch]:
        with Background(thread_count()) as pool:
            first = 0
            for texts in part.texts():
                yield from pool.run(search, first, texts)
                first += len(texts)
                advance(len(texts))
            yield from pool.finish()

    with drafting(part.root) as draft:
        with batch_writer(draft.path / LeakPiece.table.name, piece.SCHEMA) as add:
            for batch in filter(len, found()):
                add(batch)
        return draft.commit(piece).name


def cut_leaks(
    sought: Sought, stored: Documents, leaks: Leaks, least: float, crew: Crew
) -> list[CutPiece]:
    """A document that is left with no word, or has turns or several fields, goes whole."""
    leaking = np.unique(leaks.documents[leaks.counts])
    edges = np.searchsorted(leaking, [part.first for part in stored.parts[1:]])
    parts = list(zip(stored.parts, np.split(leaking, edges), strict=True))
    asked = {"over": parts, "total": len(leaking), "unit": "documents"}
    names = crew.each("cut", _cut_part, sought, least, leaks.stock, **asked)
    return [CutPiece(stored.parts[0].root, name) for name in names]


def _cut_part(
    sought: Sought,
    least: float,
    stock: frozenset[int],
    asked: tuple[StoredPart, np.ndarray],
    advance: Advance,
) -> str:
    part, documents = asked
    name = fingerprint("cut", part.name, sought.fingerprint, least, sorted(stock))
    if not (piece := CutPiece.named(part.root, name)).is_intact():
        table = part.table()
        with drafting(part.root) as draft:
            with batch_writer(draft.path / CutPiece.table.name, piece.SCHEMA) as add:
                for row in (documents - part.first).tolist():
                    finder, text = benchmarks_of(sought).finder, table["text"][row].as_py()
                    text, passages = without_leaks(text, finder, least, stock)
                    if bare(text) and not table["is_joined"][row].as_py():
                        add(pa.record_batch([[row], [text], [passages]], schema=piece.SCHEMA))
            draft.commit(piece)
    advance(len(documents))
    return piece.name


def without_leaks(
    text: str, finder: CopyFinder, least: float, stock: frozenset[int]
) -> tuple[str, list[str]]:
    """And the passages. It looks again, since a cut may bring two halves of a copy together."""
    passages = []
    while copies := [c for c in finder.every_copy_in(text, least) if c.question not in stock]:
        left, place = [], 0
        for start, stop in sorted((copy.start, copy.start + len(copy.passage)) for copy in copies):
            if start > place or not left:
                left.append(text[place:start])
                passages.append("")
            passages[-1] += text[max(start, place) : stop]
            place = max(place, stop)
        text = "".join([*left, text[place:]])
    return text, passages
