"""Chunk pieces: the tokens and chunk texts of documents, found by their content."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ....storage.corpus.vocabulary import Vocabulary
from ....storage.folder.pieces import Piece, PieceList, drafting, family_name
from ....storage.hashing import array_fingerprint, byte_keys, fingerprint
from ....storage.ragged import Ragged
from ....storage.strings import string_at
from ..compaction import COMPACT_ROWS, newest_first, next_generation, scattered
from ..key_index import KeyIndex

_KIND = "chunks"


@dataclass(frozen=True)
class ChunkedDocument:
    tokens: np.ndarray
    spans: np.ndarray  # (chunks, 2): where each chunk starts and stops in `tokens`
    texts: list[str]


@dataclass(frozen=True)
class Chunked:
    """Many documents, in the arrays of a piece."""

    tokens: Ragged
    spans: Ragged  # each document's chunks, as places among the tokens of all
    texts: Ragged  # of the chunks

    @classmethod
    def of(cls, documents: Sequence[ChunkedDocument]) -> Self:
        tokens = Ragged.of_arrays([document.tokens for document in documents])
        shifted = [one.spans + start for one, start in zip(documents, tokens.offsets, strict=False)]
        texts = Ragged.of_strings(text for document in documents for text in document.texts)
        return cls(tokens, Ragged.of_arrays(shifted), texts)

    def __len__(self) -> int:
        return len(self.tokens)

    def __iter__(self) -> Iterator[ChunkedDocument]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> ChunkedDocument:
        texts = self.texts.part(slice(*self.spans.offsets[number : number + 2])).strings()
        spans = self.spans[number] - self.tokens.offsets[number]
        return ChunkedDocument(self.tokens[number], spans, texts)


@dataclass(frozen=True)
class Cut:
    """How documents were cut, for readers that do not have the tokenizer."""

    size: int
    stride: int
    vocabulary: Vocabulary


def cut_of(piece: Piece) -> Cut:
    facts = piece.facts["cut"]
    return Cut(facts["size"], facts["stride"], Vocabulary(**facts["vocabulary"]))


class ChunkStore:
    """The documents that a folder holds, as cut by the settings fingerprinted in `family`."""

    def __init__(self, root: Path, family: str) -> None:
        self.root = root
        self.family = family
        self.pieces: list[Piece] = []
        self._numbers = KeyIndex()
        self._places: list[np.ndarray] = []
        self._count = 0
        for piece in newest_first(root, _KIND, family):
            self.include(piece)

    def holds(self, content_hashes: np.ndarray) -> np.ndarray:
        return self._numbers.find(content_hashes) >= 0

    def places(self, content_hashes: np.ndarray) -> np.ndarray:
        """Four rows: each document's piece, its first chunk there, its chunks and its tokens."""
        return np.concatenate(self._places, axis=1)[:, self._numbers.find(content_hashes)]

    def write(
        self,
        content_hashes: np.ndarray,
        chunked: Chunked,
        cut: Cut,
        full: bool,
        generation: int = 0,
    ) -> Piece:
        """Any thread may write. The store holds the documents once it is told to `include` them."""
        with drafting(self.root) as draft:
            draft.save(
                content_hashes=content_hashes,
                token_counts=chunked.tokens.lengths,
                chunk_counts=chunked.spans.lengths,
                tokens=chunked.tokens.values,
                spans=chunked.spans.values,
                keys=byte_keys(chunked.texts.byte_strings()),
                texts=chunked.texts.values,
                text_offsets=chunked.texts.offsets,
            )
            member = fingerprint(array_fingerprint(content_hashes), generation)
            name = family_name(_KIND, self.family, member)
            facts = {"rows": len(chunked.texts), "full": full, "generation": generation}
            return draft.commit(name, **facts, cut=asdict(cut))

    def compacted(self, content_hashes: np.ndarray) -> "ChunkStore":
        """A store in which these documents do not lie scattered over many pieces."""
        hashes = content_hashes[np.sort(np.unique(content_hashes, return_index=True)[1])]
        numbers, _, chunks, _ = self.places(hashes)
        weights = np.maximum(chunks, 1)  # an empty document also keeps its piece in use
        moved = scattered(self.pieces, np.bincount(numbers, weights, len(self.pieces)))[numbers]
        if not moved.any():
            return self
        order = np.flatnonzero(moved)[np.argsort(numbers[moved], kind="stable")]
        generation, batch, rows = next_generation(self.pieces), [], 0
        for stop, document in enumerate(self._documents(hashes[order]), start=1):
            batch.append(document)
            rows += weights[order[stop - 1]]
            if (full := bool(rows >= COMPACT_ROWS)) or stop == len(order):
                taken = hashes[order[stop - len(batch) : stop]]
                self.write(taken, Chunked.of(batch), cut_of(self.pieces[0]), full, generation)
                batch, rows = [], 0
        return ChunkStore(self.root, self.family)

    def _documents(self, content_hashes: np.ndarray) -> Iterator[ChunkedDocument]:
        array = PieceList(self.root, [(piece.name, 0) for piece in self.pieces]).array
        for number, first, chunks, tokens in self.places(content_hashes).T.tolist():
            spans = array(number, "spans")[first : first + chunks]
            start = spans[0, 0] if chunks else 0
            strings = array(number, "texts"), array(number, "text_offsets")
            texts = [string_at(*strings, row) for row in range(first, first + chunks)]
            own_tokens = np.array(array(number, "tokens")[start : start + tokens])
            yield ChunkedDocument(own_tokens, spans - start, texts)

    def include(self, piece: Piece) -> None:
        chunks, tokens = piece.array("chunk_counts"), piece.array("token_counts")
        number = np.full(len(chunks), len(self.pieces))
        self._places.append(np.stack([number, np.cumsum(chunks) - chunks, chunks, tokens]))
        self._numbers.add(piece.array("content_hashes"), self._count + np.arange(len(chunks)))
        self._count += len(chunks)
        self.pieces.append(piece)
