"""Chunking the documents that a folder lacks, on all threads, while reading goes on."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np

from ....storage.folder.pieces import scratch_path
from ....storage.hashing import KEY
from ....storage.ragged import Ragged
from ...compute.background import Background
from ...compute.key_index import KeyIndex
from ...compute.row_keys import row_keys
from ...compute.slicing import take
from ...text.tokenizer import load_tokenizer
from ..job import Chunking
from .chunking import Chunker, is_text
from .piece_writer import Batch, PieceWriter

BATCH_CHARACTERS = 1 << 20
_BATCH_DOCUMENTS = 1 << 14


_loading = threading.Lock()


def load_chunker(chunking: Chunking) -> Chunker:
    """One for all the parts that a process reads, which keeps the words that it has met."""
    with _loading:
        return _chunker(chunking)


def forget_chunker() -> None:
    _chunker.cache_clear()


@lru_cache(maxsize=1)
def _chunker(chunking: Chunking) -> Chunker:
    tokenizer = load_tokenizer(chunking.tokenizer)
    return Chunker(tokenizer, chunking.size, chunking.stride, chunking.append_eod)


class NewDocuments:
    def __init__(self, chunking: Chunking, writer: PieceWriter, background: Background) -> None:
        self._chunking, self._writer, self._background = chunking, writer, background
        self._seen = KeyIndex()
        self._hashes: list[np.ndarray] = []
        self._waiting: list[Ragged] = []
        self._has_begun = False

    def add(self, content_hashes: np.ndarray, contents: Ragged, wanted: np.ndarray) -> None:
        """Those that are marked `wanted`, but for any that it has been given before."""
        rows = np.flatnonzero(wanted)
        if not len(rows := rows[self._seen.add(content_hashes[rows], rows)]):
            return
        if self._waiting and is_text(self._waiting[0]) != is_text(contents):
            self._flush()
        self._hashes.append(content_hashes[rows])
        self._waiting.append(contents if len(rows) == len(contents) else take(contents, rows))
        size = sum(part.values.nbytes for part in self._waiting)
        if size >= BATCH_CHARACTERS or sum(map(len, self._waiting)) >= _BATCH_DOCUMENTS:
            self._flush()

    def set_aside(self, root: Path) -> Path | None:
        """Save a few texts unchunked, so that a small edit makes one piece and not one a part."""
        if self._has_begun or not self._waiting or not is_text(self._waiting[0]):
            return None
        path, packed = scratch_path(root, ".npz"), Ragged.joined(self._waiting)
        hashes = np.concatenate(self._hashes)
        np.savez(path, hashes=hashes, texts=packed.values, offsets=packed.offsets)
        self._waiting = []
        return path

    def finish(self) -> None:
        self._flush()
        self._write(self._background.finish())

    def _flush(self) -> None:
        if self._waiting:
            work = load_chunker(self._chunking), np.concatenate(self._hashes), self._waiting
            self._hashes, self._waiting, self._has_begun = [], [], True
            self._write(self._background.run(_chunk, *work))

    def _write(self, batches: list[Batch]) -> None:
        for batch in batches:
            self._writer.add(batch, load_chunker(self._chunking).layout)


def _chunk(chunker: Chunker, content_hashes: np.ndarray, contents: list[Ragged]) -> Batch:
    chunked = chunker.chunk_packed(Ragged.joined(contents))
    return Batch(content_hashes, chunked, row_keys(chunked.texts))


@contextmanager
def storing(root: Path, chunking: Chunking, threads: int) -> Iterator[NewDocuments]:
    with PieceWriter(root, chunking.fingerprint) as writer, Background(threads) as background:
        yield (new := NewDocuments(chunking, writer, background))
        new.finish()


def read_set_aside(path: Path) -> tuple[np.ndarray, Ragged]:
    with np.load(path) as saved:
        return saved["hashes"].view(KEY), Ragged(saved["texts"], saved["offsets"])
