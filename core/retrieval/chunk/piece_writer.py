"""Chunk pieces, written a batch of documents at a time."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ....storage.corpus.chunks import ChunkLayout, ChunkPiece
from ....storage.folder.pieces import drafting
from ....storage.hashing import array_fingerprint, fingerprint
from .chunking import Chunked

# Half as much again as a part of the input, so that a part of plain text makes one piece.
PIECE_BYTES = 96 << 20
# Of chunks and of documents, for each of which 16 bytes are held until the piece is complete.
_PIECE_ROWS = 1 << 20


class Batch(NamedTuple):
    content_hashes: np.ndarray
    chunked: Chunked
    keys: np.ndarray  # of the chunks' texts


class PieceWriter:
    """Leaving the block on an error drops only the piece that is under way."""

    def __init__(self, root: Path, family: str, generation: int = 0) -> None:
        self._root, self._family, self._generation = root, family, generation
        self._open: _OpenPiece | None = None

    def add(self, batch: Batch, layout: ChunkLayout) -> None:
        self._open = self._open or _OpenPiece(self._root, layout)
        self._open.add(batch)
        if self._open.share >= 1:
            self._open.commit(self._family, self._generation)
            self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        if self._open:
            with self._open.cleanup:
                if error[0] is None:
                    self._open.commit(self._family, self._generation)


class _OpenPiece:
    def __init__(self, root: Path, layout: ChunkLayout) -> None:
        self._root, self._layout = root, layout
        self.cleanup = ExitStack()
        self._draft = self.cleanup.enter_context(drafting(root))
        self._files = self.cleanup.enter_context(ExitStack())
        self._appenders: dict[str, Callable[[np.ndarray], object]] = {}
        self._hashes: list[np.ndarray] = []
        self._spans: list[np.ndarray] = []
        self._documents = self._rows = self._tokens = self._bytes = 0

    @property
    def share(self) -> float:
        return max(self._bytes / PIECE_BYTES, max(self._rows, self._documents) / _PIECE_ROWS)

    def add(self, batch: Batch) -> None:
        tokens, spans, texts = batch.chunked.tokens, batch.chunked.spans, batch.chunked.texts
        self._append(
            token_counts=tokens.lengths,
            chunk_counts=spans.lengths,
            tokens=tokens.values,
            keys=batch.keys,
            texts=texts.values,
            text_offsets=texts.offsets[1 if self._hashes else 0 :] + self._bytes,
        )
        self._hashes.append(batch.content_hashes)
        self._spans.append(spans.values + self._tokens)
        self._documents += len(tokens)
        self._rows += len(texts)
        self._tokens += len(tokens.values)
        self._bytes += len(texts.values)

    def _append(self, **arrays: np.ndarray) -> None:
        for name, values in arrays.items():
            if name not in self._appenders:
                appender = self._draft.appender(getattr(ChunkPiece, name), values.dtype, None)
                self._appenders[name] = self._files.enter_context(appender)
            self._appenders[name](values)

    def commit(self, family: str, generation: int) -> None:
        self._files.close()
        hashes = np.concatenate(self._hashes)
        self._draft.save(content_hashes=hashes, spans=np.concatenate(self._spans))
        member = fingerprint(array_fingerprint(hashes), generation)
        self._draft.commit(
            ChunkPiece.in_family(self._root, family, member),
            rows=self._rows,
            full=self.share >= 1 / 4,
            generation=generation,
            cut=self._layout,
        )
        self.cleanup.close()
