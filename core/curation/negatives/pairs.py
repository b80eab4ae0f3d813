"""The distinct queries and passages, and which passages answer which query."""

from dataclasses import dataclass
from functools import cached_property
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from ....storage.columns import as_ragged, first_seen_codes, key_column
from ....storage.curation.mined import PairsPiece, TextsPiece
from ....storage.errors import InputError
from ....storage.folder.pieces import Piece
from ....storage.hashing import KEY, byte_keys, fingerprint
from ....storage.ragged import Ragged
from ...corpus.documents import Documents, StoredPart, pc
from .reading import ReadPairs

_BYTES_A_TOKEN = 4
_SAMPLED_TEXTS = 256


@dataclass(frozen=True)
class TextSet:
    """The queries, or the passages."""

    stored: Documents
    table: TextsPiece
    are_passages: bool

    def __len__(self) -> int:
        return len(self.text_keys)

    @property
    def text_keys(self) -> np.ndarray:
        return self.table.keys

    def text_bytes(self, numbers: np.ndarray) -> Ragged:
        if not len(numbers):
            return Ragged.of_strings([])
        documents = self.table.documents[numbers]
        stored = self.stored
        return (
            as_ragged(stored.passages(documents)) if self.are_passages else stored.texts(documents)
        )

    def pieces_with(self, numbers: np.ndarray) -> list[Piece]:
        return []  # the read stage has checked them

    @cached_property
    def mean_bytes(self) -> float:
        sample = np.linspace(0, len(self) - 1, _SAMPLED_TEXTS, dtype=int)
        return float(self.text_bytes(sample).lengths.mean())

    @property
    def mean_tokens(self) -> int:
        return int(self.mean_bytes / _BYTES_A_TOKEN) + 1


@dataclass(frozen=True)
class Pairs:
    queries: TextSet
    passages: TextSet
    table: PairsPiece

    @property
    def positives(self) -> Ragged:
        return Ragged(self.table.positives, self.table.offsets)

    def barred(self, queries: np.ndarray, passages: np.ndarray) -> np.ndarray:
        """Marks, in a row of passages for each of these ascending queries, what is no negative."""
        positives, count = (
            self.positives.part(slice(queries[0], queries[-1] + 1)),
            len(self.passages),
        )
        owners = np.repeat(np.arange(queries[0], queries[-1] + 1), positives.lengths)
        is_positive = np.isin(
            queries[:, None] * count + passages, owners * count + positives.values
        )
        return is_positive | (passages == self.table.selves[queries][:, None]) | (passages < 0)


def number_pairs(read: ReadPairs) -> Pairs:
    everything = read.everything
    name = fingerprint(everything.pieces, len(read.own), len(read.corpus))
    root = everything.parts[0].root
    queries, passages = (
        TextsPiece.named(root, f"{side}-{name}") for side in ("queries", "passages")
    )
    pairs = PairsPiece.named(root, name)
    if not all(piece.is_intact() for piece in (queries, passages, pairs)):
        _number(read, queries, passages, pairs)
    return Pairs(TextSet(everything, queries, False), TextSet(everything, passages, True), pairs)


def _keys(parts: list[StoredPart], column: str) -> tuple[np.ndarray, np.ndarray]:
    """And whether each has more than spaces."""
    keys, filled = [np.empty(0, KEY)], [np.empty(0, bool)]
    for batch in (batch for part in parts for batch in part.column(column).chunks):
        batch = pc.fill_null(batch, "")
        keys.append(byte_keys(as_ragged(batch).byte_strings()))
        filled.append(pc.utf8_length(pc.utf8_trim_whitespace(batch)).to_numpy() > 0)
    return np.concatenate(keys), np.concatenate(filled)


def _query_keys(read: ReadPairs, documents: np.ndarray) -> np.ndarray:
    """Spacing and Unicode form make no other query, whose negatives could be these positives."""
    before = 0 if read.queries is None else len(read.own) + len(read.corpus)
    parts = read.everything.parts[before:] if before else read.own
    batches = (batch for part in parts for batch in part.column("text").chunks)
    texts = (text for batch in batches for text in batch.to_pylist())
    keys = byte_keys(" ".join(normalize("NFC", text).split()).encode() for text in texts)
    return keys[documents - parts[0].first]


def _distinct(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each key's number, and each number's first place."""
    codes = first_seen_codes(pa.chunked_array(map(key_column, keys), pa.binary(16)))
    return codes, np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _number(read: ReadPairs, queries: TextsPiece, passages: TextsPiece, pairs: PairsPiece) -> None:
    texts, has_text = _keys(read.everything.parts, "text")
    own = np.arange(len(read.usable))
    asking = own if read.queries is None else read.queries
    answering = own if read.positives is None else read.positives
    answers, has_answer = _keys(read.own, "paired") if read.positives is None else (texts, has_text)
    is_whole = (asking >= 0) & (answering >= 0) & has_text[asking] & has_answer[answering]
    if not len(rows := np.flatnonzero(read.usable & is_whole)):
        raise InputError("Every pair lacks its query or its positive. Check the two fields.")
    asking, answering = asking[rows], answering[rows]
    owners, firsts = _distinct(_query_keys(read, asking))
    queries.write(keys=(asked := texts[asking[firsts]]), documents=asking[firsts])
    corpus = sum(part.documents for part in read.corpus)
    others = len(own) + np.flatnonzero(has_text[len(own) :][:corpus])
    # The corpus comes first, so that ties fall as in sentence-transformers.
    keys = np.concatenate([texts[others], answers[answering]])
    codes, firsts = _distinct(keys, asked)
    firsts, selves = firsts[firsts < len(keys)], codes[len(keys) :]
    passages.write(keys=keys[firsts], documents=np.r_[others, answering][firsts])
    positives = codes[len(keys) - len(rows) : len(keys)]
    kept = np.sort(np.unique(owners * len(firsts) + positives, return_index=True)[1])
    pairs.write(
        positives=positives[kept[np.argsort(owners[kept], kind="stable")]],
        offsets=np.r_[0, np.cumsum(np.bincount(owners[kept]))],
        selves=np.where(selves < len(firsts), selves, -1),
        empty=int(read.usable.sum()) - len(rows),
        repeated=len(rows) - len(kept),
    )
