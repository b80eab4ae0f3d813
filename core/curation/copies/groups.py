"""`knn --exclude-copies`: each document with the copies that `dedup` would drop for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.document_table import DocumentTable, Groups
from ....storage.corpus.reader import Corpus
from ....storage.curation.pieces import discard_pieces
from ....storage.hashing import array_fingerprint, fingerprint, short_keys
from ....storage.ragged import Ragged
from ...crew import Crew
from ...retrieval.chunk.tokenizer import load_tokenizer
from ...retrieval.job import CorpusJob
from .choosing import Rule, choose, heads_of
from .grams import store_grams

_THRESHOLD = 0.8
_PART_CHUNKS = 1 << 18
_BATCH_TOKENS = 1 << 18


@dataclass(frozen=True)
class _Decoded:
    """Documents of a chunked corpus, whose texts come from their tokens."""

    name: str
    folder: Path
    table: str
    tokenizer: Path
    rows: slice

    @property
    def documents(self) -> int:
        return self.rows.stop - self.rows.start

    def texts(self) -> Iterator[Ragged]:
        corpus, tokenizer = Corpus(self.folder, self.table), load_tokenizer(self.tokenizer)
        edges = corpus.chunk_documents.searchsorted(np.arange(self.rows.start, self.rows.stop + 1))
        held, size = [], 0
        for number, (start, stop) in enumerate(pairwise(edges.tolist()), 1):
            held.append(corpus.tokens_onward(start) if stop > start else np.empty(0, np.uint16))
            if (size := size + len(held[-1])) >= _BATCH_TOKENS or number == self.documents:
                tokens = Ragged.of_arrays(held)
                ends = np.column_stack([tokens.offsets[:-1], tokens.offsets[1:]])
                yield tokenizer.decode_packed(tokens.values, ends)
                held, size = [], 0


def copy_groups(job: CorpusJob, documents: str, memory: int, crew: Crew) -> Groups:
    tables = [DocumentTable(job.root, documents)]
    if job.database:
        tables.append(job.database.open().corpus.table.of_chunks())
    piece = Groups.named(job.root, fingerprint([table.name for table in tables], _THRESHOLD))
    if piece.seems_intact():
        return piece
    parts = [part for table in tables for part in _parts(table, job.chunking.tokenizer)]
    rule = Rule(_THRESHOLD, len(parts))
    decision, _ = choose(job.root, store_grams(job.root, parts, crew), rule, None, memory, crew)
    contents = np.concatenate([short_keys(table.content_hashes) for table in tables])
    _, firsts, alike = np.unique(contents, return_index=True, return_inverse=True)
    heads = heads_of(decision)[firsts[alike]]
    own, theirs = np.split(contents[heads], [tables[0].documents])
    piece.write(groups=own, database_groups=theirs)
    discard_pieces(job.root)
    return piece


def _parts(table: DocumentTable, tokenizer: Path) -> Iterator[_Decoded]:
    for piece in Corpus(table.root, table.name).pieces:
        piece.check_once()
    for rows in spans(table.documents, max(_PART_CHUNKS * table.documents // table.chunks, 1)):
        name = array_fingerprint(table.content_hashes[rows])
        yield _Decoded(name, table.root, table.name, tokenizer, rows)
