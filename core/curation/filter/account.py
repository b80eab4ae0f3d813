"""What went from each part, and why: the rows of `removed.parquet`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ....storage.arrays import spans
from ....storage.columns import string_column
from ....storage.ragged import Ragged
from ...corpus.documents import Documents, StoredPart
from .codes import CODES
from .condition import spelled_fields
from .judging import REASONS, Judged, Plan, VerdictPiece
from .language import LanguagePiece
from .measuring import MeasurePiece
from .rules import CUTTING, REMOVING, UNDECIDED, Rule

CUT_OUT = " cut out"
REMOVED = pa.schema(
    {
        "document_id": pa.string(),
        "reason": pa.string(),
        "value": pa.float64(),
        "limit": pa.float64(),
        "language": pa.string(),
        "fields": pa.string(),
        "passages": pa.list_(pa.string()),
        "file": pa.string(),
        "line": pa.int64(),
    }
)
_BLOCK_ROWS, _BLOCK_BYTES = 1 << 14, 1 << 22


@dataclass(frozen=True)
class Account:
    plan: Plan
    part: StoredPart
    pieces: Judged

    @cached_property
    def verdict(self) -> VerdictPiece:
        return VerdictPiece(self.part.root, self.pieces.verdict)

    def languages(self, rows: np.ndarray) -> np.ndarray:
        assert self.pieces.languages
        return LanguagePiece(self.part.root, self.pieces.languages).codes[rows, 0]

    def fields(self, rows: np.ndarray) -> list[str]:
        assert self.plan.condition
        return spelled_fields(self.part, rows, list(self.plan.condition.uses))

    def cuts(self) -> np.ndarray:
        """From the documents that stay: each one's row, start, stop and place in `CUTTING`."""
        if not self.pieces.measures:
            return np.empty((0, 4), np.int64)
        piece = MeasurePiece(self.part.root, self.pieces.measures)
        cuts = np.c_[piece.rows, piece.starts, piece.stops, piece.rules]
        return cuts[self.verdict.reasons[piece.rows] == 0].astype(np.int64)

    def tables(self) -> Iterator[pa.Table]:
        own, reasons = Documents.of([self.part]), self.verdict.reasons
        removed, values = np.flatnonzero(reasons), self.verdict.values
        for block in spans(len(removed), _BLOCK_ROWS):
            rows = removed[block]
            yield pa.table(own.described(rows) | self._removals(rows, reasons[rows], values[block]))
        if len(cuts := self.cuts()):
            blocks = (np.cumsum(self.part.sizes()) // _BLOCK_BYTES)[cuts[:, 0]]
            for some in np.split(cuts, np.flatnonzero(np.diff(blocks)) + 1):
                yield self._cut_rows(own, some)

    def _removals(self, rows: np.ndarray, reasons: np.ndarray, values: np.ndarray) -> dict:
        by_fields = reasons <= REASONS[UNDECIDED.name]
        # By way of their shortest spelling, so that 0.3 does not become 0.30000001.
        exact = pa.array(values, mask=by_fields).cast(pa.string()).cast(pa.float64())
        columns = {"value": exact} | self._rules(REMOVING, reasons - 1)
        if self.pieces.languages:
            columns["language"] = pa.array(CODES).take(
                pa.array(self.languages(rows), mask=by_fields)
            )
        if by_fields.any():
            fields = np.full(len(rows), None)
            fields[by_fields] = self.fields(rows[by_fields])
            columns["fields"] = pa.array(fields)
        return columns

    def _cut_rows(self, documents: Documents, cuts: np.ndarray) -> pa.Table:
        """One for each document and rule."""
        cut, places = np.unique(cuts[:, 0], return_inverse=True)
        texts = documents.texts(cut)
        edges = (texts.offsets[places, None] + cuts[:, 1:3]).ravel()
        order = np.lexsort((cuts[:, 3], cuts[:, 0]))
        passages = string_column(Ragged(texts.values, edges)).take(2 * order).cast(pa.string())
        keys = cuts[order, 0] * len(CUTTING) + cuts[order, 3]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        rows, rules = np.divmod(keys[firsts], len(CUTTING))
        columns = self._rules(CUTTING, rules, CUT_OUT)
        columns["passages"] = pa.ListArray.from_arrays(np.r_[firsts, len(keys)], passages)
        columns["language"] = pa.array(CODES).take(self.languages(rows))
        return pa.table(documents.described(rows) | columns)

    def _rules(self, rules: tuple[Rule, ...], places: np.ndarray, ending: str = "") -> dict:
        limits = [None if r.bound == "switch" else self.plan.limits.get(r.name) for r in rules]
        return {
            "reason": pa.array([rule.name + ending for rule in rules]).take(places),
            "limit": pa.array(limits, pa.float64()).take(places),
        }
