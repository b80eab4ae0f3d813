"""Chunk pieces: the tokens and chunk texts of documents, found by their content."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .hashing import array_fingerprint, text_keys
from .key_index import KeyIndex
from .pieces import Piece, drafting, family_name, finished_family
from .strings import pack_strings

_KIND = "chunks"


@dataclass(frozen=True)
class ChunkedDocument:
    tokens: np.ndarray
    spans: np.ndarray  # (chunks, 2): where each chunk starts and stops in `tokens`
    texts: list[str]


class ChunkStore:
    """The documents that a folder holds, as cut by the settings fingerprinted in `family`."""

    def __init__(self, root: Path, family: str) -> None:
        self.root = root
        self.family = family
        self.pieces: list[Piece] = []
        self._numbers = KeyIndex()
        self._places: list[np.ndarray] = []
        self._count = 0
        for piece in finished_family(root, _KIND, family):
            self._include(piece)

    def holds(self, content_hashes: np.ndarray) -> np.ndarray:
        return self._numbers.find(content_hashes) >= 0

    def places(self, content_hashes: np.ndarray) -> np.ndarray:
        """Four rows: each document's piece, its first chunk there, its chunks and its tokens."""
        return np.concatenate(self._places, axis=1)[:, self._numbers.find(content_hashes)]

    def add(self, content_hashes: np.ndarray, documents: Sequence[ChunkedDocument]) -> None:
        token_counts = np.array([len(document.tokens) for document in documents], np.int64)
        chunk_counts = np.array([len(document.spans) for document in documents], np.int64)
        document_starts = np.repeat(np.cumsum(token_counts) - token_counts, chunk_counts)
        spans = np.concatenate([document.spans for document in documents])
        texts = [text for document in documents for text in document.texts]
        text_bytes, text_offsets = pack_strings(texts)
        with drafting(self.root) as draft:
            draft.save(
                content_hashes=content_hashes,
                token_counts=token_counts,
                chunk_counts=chunk_counts,
                tokens=np.concatenate([document.tokens for document in documents]),
                spans=spans + document_starts[:, None],
                keys=text_keys(texts),
                texts=text_bytes,
                text_offsets=text_offsets,
            )
            name = family_name(_KIND, self.family, array_fingerprint(content_hashes))
            self._include(draft.commit(name, rows=len(texts)))

    def _include(self, piece: Piece) -> None:
        chunks, tokens = piece.array("chunk_counts"), piece.array("token_counts")
        number = np.full(len(chunks), len(self.pieces))
        self._places.append(np.stack([number, np.cumsum(chunks) - chunks, chunks, tokens]))
        self._numbers.add(piece.array("content_hashes"), self._count + np.arange(len(chunks)))
        self._count += len(chunks)
        self.pieces.append(piece)
