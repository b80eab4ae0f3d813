"""The vectors that a folder holds already, found by their texts."""

from pathlib import Path
from typing import Protocol

import numpy as np

from ...storage.arrays import Rows, array_writer, id_type, spans
from ...storage.corpus.vectors import VectorPiece, VectorRows, write_vector_rows
from ...storage.errors import DamagedError
from ...storage.folder.pieces import Piece, PieceList, scratch_path
from ...storage.hashing import array_fingerprint, fingerprint
from ...storage.mapping import map_array
from ...storage.ragged import Ragged
from ..compute.key_join import first_places
from ..compute.row_keys import matrix_keys
from ..job.compaction import COMPACT_ROWS, newest_first, next_generation, scattered

_BLOCK_CHUNKS = 1 << 16


class Texts(Protocol):
    """Numbered texts: a corpus's chunks, or any others."""

    @property
    def table(self) -> Piece: ...

    @property
    def text_keys(self) -> Rows: ...

    def text_bytes(self, chunks: np.ndarray, /) -> Ragged: ...

    def pieces_with(self, chunks: np.ndarray, /) -> list[Piece]: ...


def vector_piece(root: Path, family: str, keys: np.ndarray, generation: int = 0) -> VectorPiece:
    return VectorPiece.in_family(root, family, fingerprint(array_fingerprint(keys), generation))


def write_vectors(
    piece: VectorPiece,
    keys: np.ndarray,
    vectors: np.ndarray,
    truncated: np.ndarray | None,
    full: bool,
    generation: int = 0,
) -> None:
    # Hashed here, while the device works on, to spare a later pass over every vector.
    arrays = {"keys": keys, "vectors": vectors, "vector_keys": matrix_keys(vectors)}
    arrays |= {} if truncated is None else {"truncated": truncated}
    piece.write(**arrays, rows=len(keys), full=full, generation=generation)


class VectorStore:
    """The vectors that a folder holds from the model and settings fingerprinted in `family`."""

    def __init__(self, root: Path, family: str, memory: int) -> None:
        self._root, self._family, self._memory = root, family, memory
        self._pieces = [one for one in newest_first(VectorPiece, root, family) if one.is_intact()]
        self._lengths = np.array([piece.rows for piece in self._pieces], np.int64)
        self._stored = PieceList(self._pieces, self._lengths.tolist())
        self._keys = self._stored.stacked(VectorPiece.keys)

    def missing(self, corpus: Texts) -> Path:
        """A `.npy` file of the first chunk with each text that has no vector."""
        path, start = scratch_path(self._root, ".npy"), 0
        with array_writer(path, np.int64, None) as append:
            for rows in first_places(self._root, self._keys, corpus.text_keys, self._memory, True):
                append(start + np.flatnonzero(rows < 0))
                start += len(rows)
        return path

    def link(self, corpus: Texts, embedded: int, compact: bool = True) -> VectorRows:
        """Write the array from chunk to vector, over only the pieces that it uses."""
        path, starts = scratch_path(self._root, ".npy"), self._keys.starts[:-1]
        live = np.zeros(len(self._keys), bool)
        with array_writer(path, id_type(len(live)), None) as append:
            for rows in first_places(self._root, self._keys, corpus.text_keys, self._memory):
                if (rows < 0).any():
                    raise DamagedError(
                        f"Vectors have gone missing from {self._root}. Run the job again."
                    )
                live[rows] = True
                append(rows)
        used_rows = np.array([np.count_nonzero(part) for part in np.split(live, starts[1:])])
        if compact and (moved := scattered(self._pieces, used_rows, embedded)).any():
            self._copy(np.flatnonzero(live & np.repeat(moved, self._lengths)))
            return VectorStore(self._root, self._family, self._memory).link(corpus, embedded, False)
        used, rows = np.flatnonzero(used_rows), map_array(path)
        new_starts = np.zeros(len(self._pieces), np.int64)
        new_starts[used] = np.cumsum(self._lengths[used]) - self._lengths[used]
        located = (self._keys.locate(rows[block]) for block in spans(len(rows), _BLOCK_CHUNKS))
        shifted = (new_starts[numbers] + places for numbers, places in located)
        return write_vector_rows(
            corpus.table, [self._pieces[number] for number in used], shifted, len(rows)
        )

    def _copy(self, rows: np.ndarray) -> None:
        stacked, generation = self._stored.stacked, next_generation(self._pieces)
        for part in spans(len(rows), COMPACT_ROWS):
            keys, vectors = self._keys[rows[part]], stacked(VectorPiece.vectors)[rows[part]]
            piece = vector_piece(self._root, self._family, keys, generation)
            sources = (self._pieces[n] for n in np.unique(self._keys.locate(rows[part])[0]))
            marked = all(source.holds(VectorPiece.truncated) for source in sources)
            truncated = stacked(VectorPiece.truncated)[rows[part]] if marked else None
            write_vectors(piece, keys, vectors, truncated, len(keys) == COMPACT_ROWS, generation)
