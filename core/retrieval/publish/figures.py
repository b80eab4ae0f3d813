"""The report's figures, counted a block of rows at a time: scores, and near-copies."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ....storage.corpus.result import Result

BINS = 100  # from -1 to 1
DEFAULT_SIMILARITY = 0.95
_SHOWN_PAIRS = 20
_KEPT_PAIRS = 2 * _SHOWN_PAIRS  # a pair may come once from each side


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


@dataclass(frozen=True)
class Figures:
    histogram: list[int]
    near_copies: NearCopies

    @classmethod
    def parsed(cls, stored: dict[str, Any]) -> Self:
        pairs = [DocumentPair(**pair) for pair in stored["near_copies"]["pairs"]]
        return cls(stored["histogram"], NearCopies(**stored["near_copies"] | {"pairs": pairs}))


@dataclass(frozen=True)
class Tally:
    """Of consecutive rows."""

    histogram: np.ndarray
    copies: int
    pairs: np.ndarray  # ascending: a document times the database's documents, plus the other
    counts: np.ndarray  # of each pair
    edges: tuple[int, int]  # the first and the last row's documents, which may have more rows


class Counter:
    def __init__(self, result: Result) -> None:
        self._own, self._theirs = result.corpus, result.database.corpus
        self._same_corpus = result.database is result
        self._ceiling = ceiling = result.manifest.settings["max_similarity"]
        self._similarity = DEFAULT_SIMILARITY if ceiling is None else ceiling
        self._scores, self._width = result.scores, self._theirs.table.documents
        if ceiling is None:
            self._copies, self._copy_scores = result.neighbors[:, 0], result.scores[:, 0]
        else:
            self._copies, self._copy_scores = result.map_piece.copies, result.map_piece.copy_scores
        # A user's groups of vectors may lie anywhere.
        self._rows_lie_together = self._own.has_text or self._own.table.documents == len(result)

    def count(self, block: slice) -> Tally:
        rows = block.start + np.flatnonzero(self._copy_scores[block] > self._similarity)
        documents = self._own.chunk_documents[rows]
        others = self._theirs.chunk_documents[self._copies[rows]]
        codes = (documents * self._width + others)[(documents != others) | (not self._same_corpus)]
        first, last = self._own.chunk_documents[np.array([block.start, block.stop - 1])].tolist()
        pairs, counts = np.unique(codes, return_counts=True)
        return Tally(_histogram(self._scores[block]), len(codes), pairs, counts, (first, last))

    def add(self, tallies: list[Tally], later: Tally) -> None:
        """Keeps the list short, and joins each pair only a few times over."""
        tallies.append(later)
        if sum(len(one.pairs) + BINS for one in tallies) > 2 * len(tallies[0].pairs) + (1 << 16):
            tallies[:] = [self.joined(tallies)]

    def joined(self, tallies: list[Tally]) -> Tally:
        """Leaves out the pairs that can no longer be among the commonest."""
        pairs, places = np.unique(np.concatenate([t.pairs for t in tallies]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([t.counts for t in tallies])).astype(np.int64)
        edges = tallies[0].edges[0], tallies[-1].edges[1]
        if self._rows_lie_together:
            kept = np.isin(pairs // self._width, edges)
            kept[_commonest(np.where(kept, 0, counts))] = True
            pairs, counts = pairs[kept], counts[kept]
        histogram = np.sum([one.histogram for one in tallies], axis=0)
        return Tally(histogram, sum(one.copies for one in tallies), pairs, counts, edges)

    def figures(self, tally: Tally) -> Figures:
        pairs: dict[tuple[int, int], DocumentPair] = {}
        for place in _commonest(tally.counts):
            one, other = divmod(int(tally.pairs[place]), self._width)
            if not (self._same_corpus and (other, one) in pairs):
                names = self._own.document_id(one), self._theirs.document_id(other)
                pairs[one, other] = DocumentPair(*names, int(tally.counts[place]))
        shown = [*pairs.values()][:_SHOWN_PAIRS]
        copies = NearCopies(self._similarity, self._ceiling is not None, tally.copies, shown)
        return Figures(tally.histogram.tolist(), copies)


def _commonest(counts: np.ndarray) -> np.ndarray:
    return np.argsort(-counts, kind="stable")[:_KEPT_PAIRS]


def _histogram(scores: np.ndarray) -> np.ndarray:
    scores = scores.reshape(-1)
    places = (scores if scores.min() > -np.inf else scores[scores > -np.inf]) * (BINS // 2)
    places += BINS // 2
    return np.bincount(places.clip(0, BINS - 1, out=places).astype(np.intp), minlength=BINS)
