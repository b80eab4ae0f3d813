"""The documents that a folder has chunked already, found by their content."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ....storage.arrays import concatenated_ranges
from ....storage.corpus.chunks import ChunkPiece
from ....storage.errors import DamagedError
from ....storage.hashing import KEY
from ....storage.ragged import Ragged
from ...compute.key_index import KeyIndex
from ...compute.slicing import slices, take
from ...job.compaction import COMPACT_ROWS, newest_first, next_generation, scattered
from .chunking import Chunked
from .piece_writer import Batch, PieceWriter


class ChunkStore:
    """The documents that a folder holds, as cut by the settings fingerprinted in `family`.

    They are numbered through the pieces. Of a document in several, the first counts.
    """

    def __init__(self, root: Path, family: str) -> None:
        self.root, self.family = root, family
        self.pieces: list[ChunkPiece] = []
        hashes = []
        for piece in newest_first(ChunkPiece, root, family):
            try:
                hashes.append(piece.content_hashes)
                self.pieces.append(piece)
            except DamagedError:
                continue  # its documents are chunked again
        self._starts = np.cumsum([0, *map(len, hashes)])
        self.numbers = KeyIndex()
        self.numbers.add(np.concatenate([np.empty(0, KEY), *hashes]), np.arange(self._starts[-1]))

    def places(self, content_hashes: np.ndarray) -> np.ndarray | None:
        """Four rows: each document's piece, its first chunk there, its chunks and its tokens.

        None if any of that is missing or damaged.
        """
        numbers = self.numbers.find(content_hashes)
        if (numbers < 0).any():
            return None
        owners = self._owners(numbers)
        columns = np.zeros((3, self._starts[-1]), np.int64)
        used = np.flatnonzero(np.bincount(owners)).tolist()
        if [number for number in used if not self.pieces[number].is_intact(*ChunkPiece.LOOKED_UP)]:
            return None
        for number in used:
            chunks, tokens = self.pieces[number].chunk_counts, self.pieces[number].token_counts
            own = slice(*self._starts[number : number + 2])
            columns[:, own] = np.cumsum(chunks) - chunks, chunks, tokens
        return np.vstack([owners, columns[:, numbers]])

    def compact(self, content_hashes: np.ndarray, places: np.ndarray, changed_rows: int) -> bool:
        """Whether these documents lay scattered over many pieces, and some have been copied."""
        weights = np.zeros(self._starts[-1], np.int64)
        # An empty document also keeps its piece in use.
        weights[self.numbers.find(content_hashes)] = np.maximum(places[2], 1)
        used_rows = np.add.reduceat(weights, self._starts[:-1])
        moved = np.flatnonzero(scattered(self.pieces, used_rows, changed_rows)).tolist()
        with PieceWriter(self.root, self.family, next_generation(self.pieces)) as writer:
            for number in moved:
                if (piece := self.pieces[number]).is_intact():
                    for batch in _batches(piece, weights[slice(*self._starts[number:][:2])]):
                        writer.add(batch, piece.cut)
        return bool(moved)

    def _owners(self, numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._starts, numbers, side="right") - 1


def _batches(piece: ChunkPiece, weights: np.ndarray) -> Iterator[Batch]:
    """Copies of those of its documents that have any weight."""
    wanted, all_chunks = np.flatnonzero(weights), piece.chunk_counts
    tokens = Ragged.of_lengths(piece.tokens, piece.token_counts)
    texts, first_rows = Ragged(piece.texts, piece.text_offsets), np.cumsum(all_chunks) - all_chunks
    edges = np.flatnonzero(np.diff(np.cumsum(weights[wanted]) // COMPACT_ROWS)) + 1
    for documents in np.split(wanted, edges):
        chunks, starts = all_chunks[documents], tokens.offsets[documents]
        rows = concatenated_ranges(first_rows[documents], chunks)
        own = slices(tokens.values, starts, tokens.offsets[documents + 1])
        spans = piece.spans[rows] + np.repeat(own.offsets[:-1] - starts, chunks)[:, None]
        chunked = Chunked(own, Ragged.of_lengths(spans, chunks), take(texts, rows))
        yield Batch(piece.content_hashes[documents], chunked, piece.keys[rows])
