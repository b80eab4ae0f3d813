"""The first stage: stream a corpus, chunk the documents not yet stored, and number the chunks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from ....storage.corpus.document_table import write_document_table
from ....storage.errors import InputError
from ....storage.folder.pieces import Piece, scratch_path
from ....storage.hashing import KEY, array_key, text_key
from ....storage.inputs.documents import Fields, Record
from ....storage.inputs.finding import InputFile
from ....storage.nemo.datasets import open_dataset
from ....storage.progress import Advance
from ...background import Background
from ..job import Chunking
from .changes import Changes
from .chunk_store import ChunkStore
from .chunking import Chunker, Content
from .corpus_reader import CorpusReader
from .tokenizer import load_tokenizer, require_vocabulary

# A chunk piece.
_PIECE_CHARACTERS = 2 << 20
_PIECE_DOCUMENTS = 1 << 15


@dataclass(frozen=True)
class Reading:
    documents: str  # the document table's piece
    skipped: int
    skipped_path: Path | None
    changes: Changes | None = None


def read_corpus(
    root: Path,
    files: Sequence[InputFile],
    fields: Fields,
    chunking: Chunking,
    skip_bad_records: bool,
    advance: Advance,
) -> Reading:
    skipped_path = scratch_path(root, ".parquet") if skip_bad_records else None
    reader = CorpusReader(files, fields, skipped_path)
    store = ChunkStore(root, chunking.fingerprint)
    ids: list[str] = []
    hashes: list[np.ndarray] = []
    with Background(torch.get_num_threads()) as background:
        queue = _ChunkingQueue(store, chunking, background)
        for file in files:
            if file.format == "tokens":
                facts = open_dataset(file.path).facts
                require_vocabulary(queue.chunker.tokenizer, facts, file.path)
        for records in reader.batches(advance):
            ids += [record.id for record in records]
            hashes.append(np.frombuffer(b"".join(map(queue.content_hash, records)), KEY))
            for row in np.flatnonzero(~store.holds(hashes[-1])):
                queue.put(hashes[-1][row].tobytes(), records[row])
            queue.flush_if_full()
        queue.finish()
    if not ids:
        raise _empty_corpus(files, 0, reader)
    contents = np.concatenate(hashes)
    table = write_document_table(store.compacted(contents), ids, contents)
    if table.facts["chunks"] == 0:
        raise _empty_corpus(files, len(ids), reader)
    skipped = reader.skipped.count
    return Reading(table.name, skipped, skipped_path if skipped else None)


def _empty_corpus(files: Sequence[InputFile], documents: int, reader: CorpusReader) -> InputError:
    where = files[0].path if len(files) == 1 else f"the {len(files):,} input files"
    cause = f"all {documents:,} documents are empty" if documents else "no documents were found"
    skipped = f" Skipped records: {reader.skipped.count:,}. The first: {reader.skipped.first}"
    return InputError(
        f"The corpus is empty: {cause} in {where}."
        + (skipped if reader.skipped.count else " Check the input and --text-field.")
    )


class _ChunkingQueue:
    """Gathers new documents until they fill a piece, which is chunked while reading goes on."""

    def __init__(self, store: ChunkStore, chunking: Chunking, background: Background) -> None:
        self._store = store
        self._chunking = chunking
        self._waiting: dict[bytes, Content] = {}
        self._characters = 0
        self._background = background
        self._under_way: set[bytes] = set()

    @cached_property
    def chunker(self) -> Chunker:
        settings = self._chunking
        tokenizer = load_tokenizer(settings.tokenizer)
        return Chunker(tokenizer, settings.size, settings.stride, settings.append_eod)

    def content_hash(self, record: Record) -> bytes:
        """Its first half, which tells the same document across corpora, is always the text's."""
        if record.tokens is None:
            return text_key(record.text)
        tokens = array_key(record.tokens.astype(np.int64))
        return text_key(self.chunker.text_of(record))[:8] + tokens[:8]

    def put(self, content_hash: bytes, record: Record) -> None:
        if content_hash not in self._waiting and content_hash not in self._under_way:
            self._waiting[content_hash] = record.text if record.tokens is None else record.tokens
            self._characters += record.size

    def flush_if_full(self) -> None:
        if self._characters >= _PIECE_CHARACTERS or len(self._waiting) >= _PIECE_DOCUMENTS:
            self._flush(full=True)

    def finish(self) -> None:
        self._flush(full=False)
        self._include(self._background.finish())

    def _flush(self, full: bool) -> None:
        if self._waiting:
            waiting, self._waiting, self._characters = self._waiting, {}, 0
            self._under_way.update(waiting)
            self._include(self._background.run(self._write, self.chunker, waiting, full))

    def _write(self, chunker: Chunker, documents: dict[bytes, Content], full: bool) -> Piece:
        hashes = np.frombuffer(b"".join(documents), KEY)
        return self._store.write(hashes, chunker.chunk(list(documents.values())), chunker.cut, full)

    def _include(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            self._store.include(piece)
            self._under_way.difference_update(piece.array("content_hashes").tolist())
