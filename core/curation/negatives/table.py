"""The negatives in each of sentence-transformers' layouts."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ....storage.arrays import spans
from ....storage.columns import string_column
from ....storage.curation.mined import MinedPiece
from ....storage.ragged import Ragged
from .pairs import TextSet
from .plan import Mining

_BLOCK_BYTES = 8 << 20


def tables(mining: Mining, mined: list[tuple[slice, MinedPiece]]) -> Iterator[pa.Table]:
    pairs, settings = mining.pairs, mining.job.settings
    layout = getattr(_Block, settings.output_format.replace("-", "_"))
    row_bytes = (pairs.queries.mean_bytes + 2 * pairs.passages.mean_bytes) * settings.num_negatives
    size = max(int(_BLOCK_BYTES / row_bytes / pairs.positives.lengths.mean()), 1)
    for rows, piece in mined:
        positives = pairs.positives.part(rows)
        scores = Ragged(piece.positive_scores, positives.offsets)
        for own in spans(rows.stop - rows.start, size):
            found = piece.negatives[own], piece.scores[own]
            block = _Block(
                mining, rows.start + own.start, positives.part(own), scores.part(own).values, *found
            )
            yield pa.table(layout(block))


def _texts(source: TextSet, numbers: np.ndarray) -> pa.Array:
    return string_column(source.text_bytes(numbers)).cast(pa.string())


class _Block:
    def __init__(
        self,
        mining: Mining,
        first: int,
        positives: Ragged,
        positive_scores: np.ndarray,
        negatives: np.ndarray,
        scores: np.ndarray,
    ) -> None:
        self._pairs, self._names = mining.pairs, mining.job.columns
        self._with_scores, self._first = mining.job.settings.output_scores, first
        self._negatives, self._negative_scores = negatives, scores
        # A row for each pair: its positive, and then its query's negatives.
        self._owners = np.repeat(np.arange(len(positives)), positives.lengths)
        self._ids = np.column_stack([positives.values, negatives[self._owners]])
        self._scores = np.column_stack([positive_scores, scores[self._owners]])

    def _start(self, owners: np.ndarray, second: pa.Array) -> dict[str, pa.Array]:
        return {
            self._names[0]: _texts(self._pairs.queries, self._first + owners),
            self._names[1]: second,
        }

    def _passages(self, numbers: np.ndarray) -> pa.Array:
        return _texts(self._pairs.passages, numbers)

    def _tuples(self, rows: np.ndarray, slots: np.ndarray, names: list[str]) -> dict[str, pa.Array]:
        ids, scores = (one[rows[:, None], slots] for one in (self._ids, self._scores))
        first, *others = map(self._passages, ids.T)
        columns = self._start(self._owners[rows], first) | dict(zip(names, others, strict=True))
        lists = _lists(pa.array(scores.reshape(-1)), np.full(len(rows), scores.shape[1]))
        return columns | ({"scores": lists} if self._with_scores else {})

    def triplet(self) -> dict[str, pa.Array]:
        rows, slots = np.nonzero(self._ids[:, 1:] >= 0)
        return self._tuples(rows, np.column_stack([0 * slots, slots + 1]), ["negative"])

    def n_tuple(self) -> dict[str, pa.Array]:
        slots = np.arange(self._ids.shape[1])
        names = [f"negative_{slot}" for slot in slots[1:]]
        return self._tuples(np.flatnonzero(self._ids[:, -1] >= 0), slots, names)

    def labeled_pair(self) -> dict[str, pa.Array]:
        filled = self._negatives >= 0
        order = np.argsort(owners := np.r_[self._owners, filled.nonzero()[0]], kind="stable")
        ids = np.r_[self._ids[:, 0], self._negatives[filled]][order]
        scores = np.r_[self._scores[:, 0], self._negative_scores[filled]][order]
        labels = (order < len(self._owners)).astype(np.int64)
        last = {"score": pa.array(scores)} if self._with_scores else {"label": pa.array(labels)}
        return self._start(owners[order], self._passages(ids)) | last

    def labeled_list(self) -> dict[str, pa.Array]:
        rows = np.flatnonzero(self._ids[:, 1] >= 0)
        filled = self._ids[rows] >= 0
        lengths, labels = filled.sum(axis=1), (filled.nonzero()[1] == 0).astype(np.int64)
        name, values = (
            ("scores", self._scores[rows][filled]) if self._with_scores else ("labels", labels)
        )
        passages = _lists(self._passages(self._ids[rows][filled]), lengths)
        return self._start(self._owners[rows], passages) | {name: _lists(pa.array(values), lengths)}


def _lists(values: pa.Array, lengths: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(np.r_[0, np.cumsum(lengths)].astype(np.int32), values)
