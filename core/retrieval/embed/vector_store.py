"""The embeddings that a folder has already, found by the hash of their text."""

from pathlib import Path

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.reader import Corpus
from ....storage.corpus.vectors import VectorPiece, VectorRows, write_vector_rows
from ....storage.errors import DamagedError
from ....storage.folder.pieces import PieceList
from ....storage.hashing import array_fingerprint, fingerprint, vector_keys
from ..compaction import COMPACT_ROWS, newest_first, next_generation, scattered
from ..key_index import KeyIndex

_BLOCK_CHUNKS = 1 << 16


def vector_piece(root: Path, family: str, keys: np.ndarray, generation: int = 0) -> VectorPiece:
    return VectorPiece.in_family(root, family, fingerprint(array_fingerprint(keys), generation))


def write_vectors(
    piece: VectorPiece, keys: np.ndarray, vectors: np.ndarray, full: bool, generation: int = 0
) -> None:
    # Hashed here, while the device works on, to spare a later pass over every vector.
    arrays = {"keys": keys, "vectors": vectors, "vector_keys": vector_keys(vectors)}
    piece.write(**arrays, rows=len(keys), full=full, generation=generation)


class VectorStore:
    """The vectors that a folder holds from the model and settings fingerprinted in `family`."""

    def __init__(self, root: Path, family: str) -> None:
        self._root = root
        self._family = family
        self._pieces = newest_first(VectorPiece, root, family)
        self._lengths = np.array([piece.rows for piece in self._pieces], np.int64)
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._rows = KeyIndex()
        for piece, start, length in zip(self._pieces, self._starts, self._lengths, strict=True):
            self._rows.add(piece.keys, np.arange(start, start + length))

    def missing(self, corpus: Corpus) -> np.ndarray:
        """The first chunk with each text that has no vector."""
        wanted = KeyIndex()
        found = []
        for block in spans(len(corpus), _BLOCK_CHUNKS):
            keys = corpus.text_keys[block]
            absent = np.flatnonzero(self._rows.find(keys) < 0)
            found.append(block.start + absent[wanted.add(keys[absent], absent)])
        return np.concatenate(found)

    def link(self, corpus: Corpus) -> VectorRows:
        """Write the array from chunk to vector, over only the pieces that it uses."""
        rows = [
            self._rows.find(corpus.text_keys[part]) for part in spans(len(corpus), _BLOCK_CHUNKS)
        ]
        if any((block < 0).any() for block in rows):
            raise DamagedError(f"Vectors have gone missing from {self._root}. Run the job again.")
        live = np.zeros(self._lengths.sum(), bool)
        for block in rows:
            live[block] = True
        used_rows = np.add.reduceat(live, self._starts, dtype=np.int64)
        if (moved := scattered(self._pieces, used_rows)).any():
            self._copy(np.flatnonzero(live & np.repeat(moved, self._lengths)))
            return VectorStore(self._root, self._family).link(corpus)
        used = np.flatnonzero(used_rows)
        shifts = np.zeros(len(self._pieces), np.int64)
        shifts[used] = np.cumsum(self._lengths[used]) - self._lengths[used] - self._starts[used]
        shifted = (block + shifts[self._piece_numbers(block)] for block in rows)
        return write_vector_rows(corpus.table, [self._pieces[number] for number in used], shifted)

    def _copy(self, rows: np.ndarray) -> None:
        stored = PieceList(self._pieces, self._lengths.tolist())
        arrays, generation = (VectorPiece.keys, VectorPiece.vectors), next_generation(self._pieces)
        for part in spans(len(rows), COMPACT_ROWS):
            keys, vectors = (stored.stacked(array)[rows[part]] for array in arrays)
            piece = vector_piece(self._root, self._family, keys, generation)
            write_vectors(piece, keys, vectors, len(keys) == COMPACT_ROWS, generation)

    def _piece_numbers(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._starts, rows, side="right") - 1
