"""The documents that a folder has chunked already, found by their content."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ....storage.corpus.chunks import ChunkLayout, ChunkPiece
from ....storage.folder.pieces import PieceList
from ....storage.hashing import array_fingerprint, byte_keys, fingerprint
from ....storage.ragged import string_at
from ..compaction import COMPACT_ROWS, newest_first, next_generation, scattered
from ..key_index import KeyIndex
from .chunking import Chunked, ChunkedDocument


class ChunkStore:
    """The documents that a folder holds, as cut by the settings fingerprinted in `family`."""

    def __init__(self, root: Path, family: str) -> None:
        self.root = root
        self.family = family
        self.pieces: list[ChunkPiece] = []
        self._numbers = KeyIndex()
        self._places: list[np.ndarray] = []
        self._count = 0
        for piece in newest_first(ChunkPiece, root, family):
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
        layout: ChunkLayout,
        full: bool,
        generation: int = 0,
    ) -> ChunkPiece:
        """Any thread may write. The store holds the documents once it is told to `include` them."""
        member = fingerprint(array_fingerprint(content_hashes), generation)
        return ChunkPiece.in_family(self.root, self.family, member).write(
            content_hashes=content_hashes,
            token_counts=chunked.tokens.lengths,
            chunk_counts=chunked.spans.lengths,
            tokens=chunked.tokens.values,
            spans=chunked.spans.values,
            keys=byte_keys(chunked.texts.byte_strings()),
            texts=chunked.texts.values,
            text_offsets=chunked.texts.offsets,
            rows=len(chunked.texts),
            full=full,
            generation=generation,
            cut=layout,
        )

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
                self.write(taken, Chunked.of(batch), self.pieces[0].cut, full, generation)
                batch, rows = [], 0
        return ChunkStore(self.root, self.family)

    def _documents(self, content_hashes: np.ndarray) -> Iterator[ChunkedDocument]:
        array = PieceList(self.pieces).array
        for number, first, chunks, tokens in self.places(content_hashes).T.tolist():
            spans = array(number, ChunkPiece.spans)[first : first + chunks]
            start = spans[0, 0] if chunks else 0
            strings = array(number, ChunkPiece.texts), array(number, ChunkPiece.text_offsets)
            texts = [string_at(*strings, row) for row in range(first, first + chunks)]
            own_tokens = np.array(array(number, ChunkPiece.tokens)[start : start + tokens])
            yield ChunkedDocument(own_tokens, spans - start, texts)

    def include(self, piece: ChunkPiece) -> None:
        chunks, tokens = piece.chunk_counts, piece.token_counts
        number = np.full(len(chunks), len(self.pieces))
        self._places.append(np.stack([number, np.cumsum(chunks) - chunks, chunks, tokens]))
        self._numbers.add(piece.content_hashes, self._count + np.arange(len(chunks)))
        self._count += len(chunks)
        self.pieces.append(piece)
