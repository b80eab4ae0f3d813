"""`knn --exclude-copies`: each document with the copies that `dedup` would drop for it."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....storage.arrays import spans
from ....storage.arrow_arrays import with_nulls
from ....storage.columns import string_column
from ....storage.corpus.document_table import DocumentTable, Groups
from ....storage.corpus.reader import Corpus
from ....storage.curation.arrow_rows import batch_writer
from ....storage.curation.pieces import RecordsPiece, discard_pieces
from ....storage.folder.pieces import drafting
from ....storage.hashing import array_fingerprint, fingerprint, short_keys
from ....storage.progress import Advance
from ....storage.ragged import Ragged
from ...copies.choosing import Rule, choose, heads_of
from ...copies.grams import RULE_VERSION
from ...corpus.documents import Documents, StoredPart
from ...job.crew import Crew
from ...text.tokenizer import load_tokenizer
from ..job import CorpusJob

_THRESHOLD = 0.8
_PART_CHUNKS = 1 << 18
_BATCH_TOKENS = 1 << 18


class _Chunked(NamedTuple):
    """Documents of a chunked corpus, whose texts come from their tokens."""

    table: DocumentTable
    rows: slice


def copy_groups(job: CorpusJob, documents: str, memory: int, crew: Crew) -> Groups:
    tables = [DocumentTable(job.root, documents)]
    if job.database:
        tables.append(job.database.open().corpus.table.of_chunks())
    name = fingerprint([table.name for table in tables], _THRESHOLD, RULE_VERSION)
    if (piece := Groups.named(job.root, name)).seems_intact():
        return piece
    chunked = [part for table in tables for part in _parts(table)]
    asked = {"over": chunked, "total": sum(t.documents for t in tables), "unit": "documents"}
    texts = Documents.of(crew.each("decode", _decode, job.root, job.chunking.tokenizer, **asked))
    decision = choose(texts.parts, Rule(_THRESHOLD, len(texts)), None, memory, crew).decision
    contents = np.concatenate([short_keys(table.content_hashes) for table in tables])
    _, firsts, alike = np.unique(contents, return_index=True, return_inverse=True)
    heads = heads_of(decision)[firsts[alike]]
    own, theirs = np.split(contents[heads], [tables[0].documents])
    piece.write(groups=own, database_groups=theirs)
    discard_pieces(job.root)
    return piece


def _parts(table: DocumentTable) -> Iterator[_Chunked]:
    for piece in Corpus(table.root, table.name).pieces:
        piece.check_once()
    for rows in spans(table.documents, max(_PART_CHUNKS * table.documents // table.chunks, 1)):
        yield _Chunked(DocumentTable(table.root, table.name), rows)


def _decode(root: Path, tokenizer: Path, part: _Chunked, advance: Advance) -> StoredPart:
    piece = RecordsPiece.named(root, array_fingerprint(part.table.content_hashes[part.rows]))
    with drafting(root) as draft:
        with batch_writer(draft.path / RecordsPiece.table.name, piece.SCHEMA) as add:
            for texts in _texts(part, tokenizer):
                add(with_nulls({"text": string_column(texts)}, piece.SCHEMA))
                advance(len(texts))
        facts = {"skipped": 0, "blank": 0, "longest": 0, "line_counts": [], "warnings": []}
        draft.commit(piece, documents=(count := part.rows.stop - part.rows.start), **facts)
    name, path = piece.name, piece.table
    return StoredPart(root=root, name=name, piece=name, path=path, stored=count, documents=count)


def _texts(part: _Chunked, tokenizer: Path) -> Iterator[Ragged]:
    corpus, decoder = Corpus(part.table.root, part.table.name), load_tokenizer(tokenizer)
    edges = corpus.chunk_documents.searchsorted(np.arange(part.rows.start, part.rows.stop + 1))
    held, size = [], 0
    for number, (start, stop) in enumerate(pairwise(edges.tolist()), 1):
        held.append(corpus.tokens_onward(start) if stop > start else np.empty(0, np.uint16))
        if (size := size + len(held[-1])) >= _BATCH_TOKENS or number == len(edges) - 1:
            tokens = Ragged.of_arrays(held)
            ends = np.column_stack([tokens.offsets[:-1], tokens.offsets[1:]])
            yield decoder.decode_packed(tokens.values, ends)
            held, size = [], 0
