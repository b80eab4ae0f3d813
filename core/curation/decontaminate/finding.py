"""Which documents hold which items."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ....storage.curation.arrow_rows import ArrowRows, batch_writer, mapped_table
from ....storage.curation.pieces import LeakPiece
from ....storage.folder.pieces import drafting
from ....storage.hashing import fingerprint
from ....storage.progress import Advance
from ....storage.warning_log import collecting_warnings, warn_once
from ...benchmarks.copies import may_be_stock
from ...benchmarks.finder import KINDS, Leak
from ...benchmarks.settings import LeakSettings
from ...benchmarks.sought import Sought, are_leaks, benchmarks_of, leaks_in
from ...compute.threads import thread_count
from ...corpus.documents import Documents, StoredPart
from ...job.crew import Crew

# A short question is a stock phrase if more documents than both of these hold it.
_STOCK_DOCUMENTS, _STOCK_SHARE = 10, 0.001


@dataclass(frozen=True)
class Leaks:
    """The arrays have a row for each place of an item in a document, by document."""

    pieces: list[LeakPiece]
    lengths: list[int]
    documents: np.ndarray
    questions: np.ndarray
    kinds: np.ndarray  # places in `KINDS`, where 0 is a copy
    shares: np.ndarray
    margins: np.ndarray
    cosines: np.ndarray  # NaN where no model was asked
    counts: np.ndarray  # marks the rows that are leaks
    stock: frozenset[int]  # questions

    @cached_property
    def _rows(self) -> ArrowRows:
        return ArrowRows([piece.table for piece in self.pieces], self.lengths)

    def column(self, name: str, rows: np.ndarray) -> list[Any]:
        return self._rows.take(rows, [name])[name].to_pylist() if len(rows) else []

    def best_of_each_question(self, among: np.ndarray) -> np.ndarray:
        """In each document. A document's rows are together, with its clearest first."""
        rows = np.flatnonzero(among)
        keys = -self.margins, -self.shares * (self.kinds == 0), self.kinds > 0, self.documents
        rows = rows[np.lexsort([key[rows] for key in keys])]
        pairs = self.documents[rows] * (self.questions.max(initial=0) + 1) + self.questions[rows]
        return rows[np.sort(np.unique(pairs, return_index=True)[1])]

    def best_of_each_document(self, among: np.ndarray) -> np.ndarray:
        rows = self.best_of_each_question(among)
        return rows[np.diff(self.documents[rows], prepend=-1) != 0]


def find_leaks(
    root: Path, sought: Sought, stored: Documents, settings: LeakSettings, crew: Crew
) -> Leaks:
    asked = {"over": stored.parts, "total": len(stored), "unit": "documents"}
    pieces = [LeakPiece(root, name) for name in crew.each("match", _search, sought, **asked)]
    tables = [mapped_table(piece.table) for piece in pieces]
    lengths, found = list(map(len, tables)), pa.concat_tables(tables)
    names = "row", "question", "kind", "share", "margin", "cosine"
    rows, questions, kinds, shares, margins, cosines = (found[name].to_numpy() for name in names)
    documents = rows + np.repeat([part.first for part in stored.parts], lengths)
    counts = are_leaks(kinds == 0, shares, margins, cosines, settings)
    holders = np.bincount(np.unique(np.c_[questions, documents][counts], axis=0)[:, 0])
    common = np.flatnonzero(holders > max(_STOCK_DOCUMENTS, _STOCK_SHARE * len(stored))).tolist()
    stock = [number for number in common if may_be_stock(benchmarks_of(sought).questions[number])]
    counts &= ~np.isin(questions, stock)
    measured = documents, questions, kinds, shares, margins, cosines
    return Leaks(pieces, lengths, *measured, counts, frozenset(stock))


def _search(sought: Sought, part: StoredPart, advance: Advance) -> str:
    piece = LeakPiece.named(part.root, fingerprint(part.name, sought.fingerprint))
    if piece.is_intact():
        for message in piece.warnings:
            warn_once(message)
        advance(part.documents)
        return piece.name
    with collecting_warnings() as said, drafting(part.root) as draft:
        with batch_writer(draft.path / LeakPiece.table.name, piece.SCHEMA) as add:
            for size, leaks in leaks_in(sought, part.texts(), thread_count()):
                if leaks:
                    add(pa.RecordBatch.from_pylist(list(map(_as_row, leaks)), piece.SCHEMA))
                advance(size)
        return draft.commit(piece, warnings=said.messages).name


def _as_row(leak: Leak) -> dict[str, Any]:
    return leak._asdict() | {"question": leak.item, "kind": KINDS.index(leak.kind)}
