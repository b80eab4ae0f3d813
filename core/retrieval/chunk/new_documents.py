"""Chunking the documents that a folder lacks, on all threads, while reading goes on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from ....storage.folder.pieces import scratch_path
from ....storage.hashing import KEY, byte_keys
from ....storage.ragged import Ragged
from ...background import Background
from ..job import Chunking
from ..key_index import KeyIndex
from .chunking import Chunker, Content
from .piece_writer import Batch, PieceWriter
from .tokenizer import load_tokenizer

BATCH_CHARACTERS = 1 << 20
_BATCH_DOCUMENTS = 1 << 14


@lru_cache(maxsize=1)
def load_chunker(chunking: Chunking) -> Chunker:
    """One for all the parts that a process reads, which keeps the words that it has met."""
    tokenizer = load_tokenizer(chunking.tokenizer)
    return Chunker(tokenizer, chunking.size, chunking.stride, chunking.append_eod)


class NewDocuments:
    def __init__(self, chunking: Chunking, writer: PieceWriter, background: Background) -> None:
        self._chunking, self._writer, self._background = chunking, writer, background
        self._seen = KeyIndex()
        self._hashes: list[np.ndarray] = []
        self._waiting: list[Content] = []
        self._characters = 0
        self._has_begun = False

    def add(self, content_hashes: np.ndarray, contents: Sequence[Content]) -> None:
        """A document that it has been given before is passed over."""
        if not len(contents):
            return
        rows = np.flatnonzero(self._seen.add(content_hashes, np.arange(len(contents))))
        self._hashes.append(content_hashes[rows])
        for content in map(contents.__getitem__, rows.tolist()):
            self._waiting.append(content)
            self._characters += len(content) * (1 if isinstance(content, str) else 4)
        if self._characters >= BATCH_CHARACTERS or len(self._waiting) >= _BATCH_DOCUMENTS:
            self._flush()

    def set_aside(self, root: Path) -> Path | None:
        """Save a few texts unchunked, so that a small edit makes one piece and not one a part."""
        texts = [content for content in self._waiting if isinstance(content, str)]
        if self._has_begun or not texts or len(texts) < len(self._waiting):
            return None
        path, packed = scratch_path(root, ".npz"), Ragged.of_strings(texts)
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
            self._hashes, self._waiting, self._characters, self._has_begun = [], [], 0, True
            self._write(self._background.run(_chunk, *work))

    def _write(self, batches: list[Batch]) -> None:
        for batch in batches:
            self._writer.add(batch, load_chunker(self._chunking).layout)


def _chunk(chunker: Chunker, content_hashes: np.ndarray, contents: list[Content]) -> Batch:
    chunked = chunker.chunk(contents)
    return Batch(content_hashes, chunked, byte_keys(chunked.texts.byte_strings()))


@contextmanager
def storing(root: Path, chunking: Chunking) -> Iterator[NewDocuments]:
    with (
        PieceWriter(root, chunking.fingerprint) as writer,
        Background(torch.get_num_threads()) as background,
    ):
        yield (new := NewDocuments(chunking, writer, background))
        new.finish()


def read_set_aside(path: Path) -> tuple[np.ndarray, list[str]]:
    with np.load(path) as saved:
        return saved["hashes"].view(KEY), Ragged(saved["texts"], saved["offsets"]).strings()
