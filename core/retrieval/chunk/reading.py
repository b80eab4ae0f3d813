"""Stream a corpus, chunk the documents not yet stored, and number the chunks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from ....storage.corpus.chunks import ChunkPiece
from ....storage.corpus.document_table import DocumentTable, write_document_table
from ....storage.errors import InputError
from ....storage.hashing import KEY, array_key, text_key
from ....storage.inputs.documents import Document
from ....storage.inputs.remote import absolute_name
from ....storage.inputs.text_files import reading_as
from ....storage.nemo.datasets import open_dataset
from ....storage.progress import Advance, Progress
from ...background import Background
from ...bad_records import BadRecords
from ..job import Chunking, CorpusJob
from ..memory import job_memory
from ..settings import IndexSettings
from ..summary import Changes
from .changes import check_changes
from .chunk_store import ChunkStore
from .chunking import Chunker, Content
from .corpus_reader import CorpusReader, corpus_fields, corpus_files
from .tokenizer import load_tokenizer, require_vocabulary

# A chunk piece.
_PIECE_CHARACTERS = 2 << 20
_PIECE_DOCUMENTS = 1 << 15


@dataclass(frozen=True)
class ChunkedCorpus:
    documents: str  # the document table's piece
    inputs: list[str]  # as they were named
    skipped: int = 0
    skipped_path: Path | None = None
    changes: Changes | None = None


def chunk_corpus(
    job: CorpusJob, inputs: Sequence[str], settings: IndexSettings, progress: Progress
) -> ChunkedCorpus:
    with reading_as(settings.encoding, "--encoding"):
        found = corpus_files(inputs, settings)
        if others := found.passed_over:
            progress.note(
                f"Files passed over as not corpus files: {len(others):,}, such as {others[0]}"
            )
        size = sum(file.path.stat().st_size for file in found.files if file.path.exists())
        bad = BadRecords(job.root, settings.on_error)
        with progress.bar("chunk", size, "bytes") as advance:
            reader = CorpusReader(found.files, corpus_fields(settings), bad)
            table = _store_documents(job.root, reader, job.chunking, advance)
    job_memory(job, settings.memory_bytes, table.chunks, table.documents)
    changes = check_changes(table, settings)
    return ChunkedCorpus(
        table.name, list(map(absolute_name, inputs)), bad.count, bad.listed, changes
    )


def _store_documents(
    root: Path, reader: CorpusReader, chunking: Chunking, advance: Advance
) -> DocumentTable:
    store = ChunkStore(root, chunking.fingerprint)
    ids: list[str] = []
    hashes: list[np.ndarray] = []
    with Background(torch.get_num_threads()) as background:
        queue = _ChunkingQueue(store, chunking, background)
        for file in reader.files:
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
        raise _empty_corpus(reader, 0)
    contents = np.concatenate(hashes)
    store = store.compacted(contents)
    table = write_document_table(root, store.pieces, store.places(contents), ids, contents)
    if table.chunks == 0:
        raise _empty_corpus(reader, len(ids))
    return table


def _empty_corpus(reader: CorpusReader, documents: int) -> InputError:
    files = reader.files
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

    def content_hash(self, record: Document) -> bytes:
        """Its first half, which tells the same document across corpora, is always the text's."""
        if record.tokens is None:
            return text_key(record.text)
        tokens = array_key(record.tokens.astype(np.int64))
        return text_key(self.chunker.text_of(record))[:8] + tokens[:8]

    def put(self, content_hash: bytes, record: Document) -> None:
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

    def _write(self, chunker: Chunker, documents: dict[bytes, Content], full: bool) -> ChunkPiece:
        hashes = np.frombuffer(b"".join(documents), KEY)
        return self._store.write(
            hashes, chunker.chunk(list(documents.values())), chunker.layout, full
        )

    def _include(self, pieces: list[ChunkPiece]) -> None:
        for piece in pieces:
            self._store.include(piece)
            self._under_way.difference_update(piece.content_hashes.tolist())
