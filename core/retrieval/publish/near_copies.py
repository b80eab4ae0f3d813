"""The pairs of documents that share the most near-identical chunks."""

from dataclasses import dataclass

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.result import Result

DEFAULT_SIMILARITY = 0.95
_BLOCK_ROWS = 1 << 16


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
    for block in spans(len(result), _BLOCK_ROWS):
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
