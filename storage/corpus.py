"""Reading a snapshot's chunks and their vectors, by chunk id."""

from functools import cached_property
from pathlib import Path

import numpy as np

from .arrays import Indirect, Rows
from .errors import InputError
from .pieces import Piece, PieceList
from .strings import string_at


class Corpus:
    """A document table and the chunk pieces that it points into."""

    def __init__(self, root: Path, name: str) -> None:
        self.table = Piece(root, name)
        self.chunk_documents = self.table.array("chunk_documents")
        self._chunks = PieceList(root, self.table.facts["chunk_pieces"])
        self._stacked_keys = self._chunks.stacked("keys")
        # Bare vectors have groups in place of documents, and neither text nor tokens.
        self.has_text = bool(self._chunks.pieces)

    def __len__(self) -> int:
        return len(self.chunk_documents)

    @property
    def pieces(self) -> list[Piece]:
        return [self.table, *self._chunks.pieces]

    @cached_property
    def _rows(self) -> np.ndarray:
        if not self.has_text:
            raise InputError(f"{self.table.root} holds bare vectors, with no text or tokens.")
        return self.table.array("chunk_rows")

    @property
    def text_keys(self) -> Rows:
        return Indirect(self._stacked_keys, self._rows)

    @cached_property
    def _ids(self) -> list[np.ndarray]:
        return list(map(self.table.array, ("ids", "id_offsets") if self.has_text else ("labels",)))

    def document_id(self, document: int) -> str:
        if not self.has_text:
            return str(self._ids[0][document])
        return string_at(self._ids[0], self._ids[1], document)

    def texts(self, chunks: np.ndarray) -> list[str]:
        array = self._chunks.array
        parts, places = self._stacked_keys.locate(self._rows[chunks])
        return [
            string_at(array(part, "texts"), array(part, "text_offsets"), place)
            for part, place in zip(parts.tolist(), places.tolist(), strict=True)
        ]

    def tokens(self, chunk: int) -> np.ndarray:
        part, place = self._stacked_keys.locate(self._rows[chunk])
        start, stop = self._chunks.array(int(part), "spans")[place]
        return self._chunks.array(int(part), "tokens")[start:stop]

    def token_offsets(self, chunks: np.ndarray) -> np.ndarray:
        """How many tokens into its document each chunk starts."""
        firsts = np.searchsorted(self.chunk_documents, self.chunk_documents[chunks])
        spans = Indirect(self._chunks.stacked("spans"), self._rows)
        return spans[chunks][:, 0] - spans[firsts][:, 0]


class ChunkVectors(Indirect):
    """Each chunk's float16 vector, through a links piece into the vector pieces."""

    def __init__(self, root: Path, name: str) -> None:
        self.links = Piece(root, name)
        stored = PieceList(root, self.links.facts["vector_pieces"])
        self.pieces = [self.links, *stored.pieces]
        super().__init__(stored.stacked("vectors"), self.links.array("chunk_vectors"))
