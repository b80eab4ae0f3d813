"""Vector pieces: embeddings, found by the hash of their text."""

from pathlib import Path

import numpy as np

from .arrays import array_writer, spans
from .corpus import Corpus
from .errors import DamagedError
from .hashing import array_fingerprint, fingerprint
from .key_index import KeyIndex
from .pieces import Piece, drafting, family_name, finished_family

_KIND = "vectors"
_BLOCK_CHUNKS = 1 << 16


def vector_piece(root: Path, family: str, keys: np.ndarray) -> Piece:
    return Piece(root, family_name(_KIND, family, array_fingerprint(keys)))


def write_vectors(piece: Piece, keys: np.ndarray, vectors: np.ndarray) -> None:
    with drafting(piece.root) as draft:
        draft.save(keys=keys, vectors=vectors)
        draft.commit(piece.name, rows=len(keys))


class VectorStore:
    """The vectors that a folder holds from the model and settings fingerprinted in `family`."""

    def __init__(self, root: Path, family: str) -> None:
        self._root = root
        self._pieces = finished_family(root, _KIND, family)
        self._lengths = np.array([piece.facts["rows"] for piece in self._pieces], np.int64)
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._rows = KeyIndex()
        for piece, start, length in zip(self._pieces, self._starts, self._lengths, strict=True):
            self._rows.add(piece.array("keys"), np.arange(start, start + length))

    def missing(self, corpus: Corpus) -> np.ndarray:
        """The first chunk with each text that has no vector."""
        wanted = KeyIndex()
        found = []
        for block in spans(len(corpus), _BLOCK_CHUNKS):
            keys = corpus.text_keys[block]
            absent = np.flatnonzero(self._rows.find(keys) < 0)
            found.append(block.start + absent[wanted.add(keys[absent], absent)])
        return np.concatenate(found)

    def link(self, corpus: Corpus) -> Piece:
        """Write the array from chunk to vector, over only the pieces that it uses."""
        blocks = list(spans(len(corpus), _BLOCK_CHUNKS))
        rows = [self._rows.find(corpus.text_keys[block]) for block in blocks]
        if any((block < 0).any() for block in rows):
            raise DamagedError(f"Vectors have gone missing from {self._root}. Run the job again.")
        used = np.unique(np.concatenate([np.unique(self._piece_numbers(block)) for block in rows]))
        pieces = [self._pieces[number] for number in used]
        shifts = np.zeros(len(self._pieces), np.int64)
        shifts[used] = np.cumsum(self._lengths[used]) - self._lengths[used] - self._starts[used]
        name = fingerprint(corpus.table.name, [(piece.name, piece.checksum) for piece in pieces])
        with drafting(self._root) as draft:
            with array_writer(draft.path / "chunk_vectors.npy", np.int64, (len(corpus),)) as append:
                for block in rows:
                    append(block + shifts[self._piece_numbers(block)])
            listed = [(piece.name, piece.facts["rows"]) for piece in pieces]
            return draft.commit(f"links/{name}", vector_pieces=listed)

    def _piece_numbers(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._starts, rows, side="right") - 1
