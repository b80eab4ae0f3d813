"""The first stage: stream a corpus, chunk the documents not yet stored, and number the chunks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ...storage.changes import Changes
from ...storage.chunk_store import ChunkStore
from ...storage.corpus_reader import CorpusReader
from ...storage.document_table import write_document_table
from ...storage.errors import InputError
from ...storage.hashing import KEY, text_keys
from ...storage.input_files import InputFile
from ...storage.pieces import scratch_path
from ...storage.records import Fields
from .chunking import Chunker
from .job import Chunking
from .tokenizer import load_tokenizer

# A chunk piece: a few seconds of tokenising.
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
    advance: Callable[[int], None],
) -> Reading:
    skipped_path = scratch_path(root, ".parquet") if skip_bad_records else None
    reader = CorpusReader(files, fields, skipped_path)
    store = ChunkStore(root, chunking.fingerprint)
    queue = _ChunkingQueue(store, chunking)
    ids: list[str] = []
    hashes: list[np.ndarray] = []
    for records in reader.batches(advance):
        ids += [record.id for record in records]
        hashes.append(text_keys(record.text for record in records))
        for row in np.flatnonzero(~store.holds(hashes[-1])):
            queue.put(hashes[-1][row].tobytes(), records[row].text)
        queue.flush_if_full()
    queue.flush(full=False)
    if not ids:
        raise _empty_corpus(files, 0, reader)
    contents = np.concatenate(hashes)
    table = write_document_table(store.compacted(contents), ids, contents)
    if table.facts["chunks"] == 0:
        raise _empty_corpus(files, len(ids), reader)
    return Reading(table.name, reader.skipped, skipped_path if reader.skipped else None)


def _empty_corpus(files: Sequence[InputFile], documents: int, reader: CorpusReader) -> InputError:
    where = files[0].path if len(files) == 1 else f"the {len(files):,} input files"
    cause = f"all {documents:,} documents are empty" if documents else "no documents were found"
    skipped = f" Skipped records: {reader.skipped:,}. The first: {reader.first_problem}"
    return InputError(
        f"The corpus is empty: {cause} in {where}."
        + (skipped if reader.skipped else " Check the input and --text-field.")
    )


class _ChunkingQueue:
    """Gathers new documents until they fill a piece."""

    def __init__(self, store: ChunkStore, chunking: Chunking) -> None:
        self._store = store
        self._chunking = chunking
        self._texts: dict[bytes, str] = {}
        self._characters = 0

    @cached_property
    def _chunker(self) -> Chunker:
        settings = self._chunking
        tokenizer = load_tokenizer(settings.tokenizer)
        return Chunker(tokenizer, settings.size, settings.stride, settings.append_eod)

    def put(self, content_hash: bytes, text: str) -> None:
        if content_hash not in self._texts:
            self._texts[content_hash] = text
            self._characters += len(text)

    def flush_if_full(self) -> None:
        if self._characters >= _PIECE_CHARACTERS or len(self._texts) >= _PIECE_DOCUMENTS:
            self.flush(full=True)

    def flush(self, full: bool) -> None:
        if self._texts:
            documents = self._chunker.chunk(list(self._texts.values()))
            self._store.add(np.frombuffer(b"".join(self._texts), KEY), documents, full)
            self._texts, self._characters = {}, 0
