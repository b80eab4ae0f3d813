"""Reading a snapshot's chunks, by chunk id."""

from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from ..arrays import Indirect, Rows
from ..errors import InputError
from ..folder.pieces import Piece, PieceList
from ..ragged import Ragged, string_at
from .chunks import ChunkLayout, ChunkPiece
from .document_table import DocumentTable


class Corpus:
    """A document table and the chunk pieces that it points into."""

    def __init__(self, root: Path, name: str) -> None:
        self.table = DocumentTable(root, name)
        self.chunk_documents = self.table.chunk_documents
        self._chunks = PieceList.listed(root, self.table.chunk_pieces)
        self._stacked_keys = self._chunks.stacked(ChunkPiece.keys)
        # Bare vectors have groups in place of documents, and neither text nor tokens.
        self.has_text = bool(self._chunks.pieces)

    def __len__(self) -> int:
        return len(self.chunk_documents)

    @property
    def pieces(self) -> list[Piece]:
        return [self.table, *self._chunks.pieces]

    @cached_property
    def _rows(self) -> np.ndarray:
        self._require_text()
        return self.table.chunk_rows

    def _require_text(self) -> None:
        if not self.has_text:
            raise InputError(f"{self.table.root} holds bare vectors, with no text or tokens.")

    @cached_property
    def layout(self) -> ChunkLayout:
        self._require_text()
        return ChunkPiece(self.table.root, self._chunks.pieces[0].name).cut

    @cached_property
    def token_stream(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All tokens, and for each chunk where it starts and where its document ends."""
        self._require_text()
        return self.table.token_stream, self.table.chunk_starts, self.table.document_ends

    @property
    def text_keys(self) -> Rows:
        return Indirect(self._stacked_keys, self._rows)

    @cached_property
    def _ids(self) -> list[np.ndarray]:
        return [self.table.ids, self.table.id_offsets] if self.has_text else [self.table.labels]

    def document_id(self, document: int) -> str:
        if not self.has_text:
            return str(self._ids[0][document])
        return string_at(self._ids[0], self._ids[1], document)

    def texts(self, chunks: np.ndarray) -> list[str]:
        array = self._chunks.array
        parts, places = self._stacked_keys.locate(self._rows[chunks])
        return [
            string_at(array(part, ChunkPiece.texts), array(part, ChunkPiece.text_offsets), place)
            for part, place in zip(parts.tolist(), places.tolist(), strict=True)
        ]

    def text_bytes(self, chunks: np.ndarray) -> Ragged:
        """The same without a string for each: chunks that lie together are read together."""
        array = self._chunks.array
        parts, places = self._stacked_keys.locate(self._rows[chunks])
        breaks = np.flatnonzero((np.diff(parts) != 0) | (np.diff(places) != 1)) + 1
        runs = []
        for start, stop in pairwise([0, *breaks.tolist(), len(chunks)]):
            part, first = int(parts[start]), int(places[start])
            stored = Ragged(array(part, ChunkPiece.texts), array(part, ChunkPiece.text_offsets))
            runs.append(stored.part(slice(first, first + stop - start)))
        return Ragged.joined(runs)

    def tokens(self, chunk: int) -> np.ndarray:
        tokens, starts, ends = self.token_stream
        return tokens[starts[chunk] : ends[chunk]][: self.layout.size]

    def token_offsets(self, chunks: np.ndarray) -> np.ndarray:
        """How many tokens into its document each chunk starts."""
        firsts = np.searchsorted(self.chunk_documents, self.chunk_documents[chunks])
        return (chunks - firsts) * self.layout.stride
