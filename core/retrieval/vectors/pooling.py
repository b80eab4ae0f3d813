"""A vector for each document: the mean of its chunks' vectors, at unit length."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.document_table import DocumentTable, write_pooled_table
from ....storage.corpus.vectors import ChunkVectors, GivenVectors, write_vector_rows
from ....storage.folder.pieces import drafting
from ....storage.hashing import fingerprint
from ....storage.progress import Advance
from ...job.crew import Crew
from .embedding import EmbeddedCorpus

_PIECE_CHUNKS = 1 << 21
_BLOCK_VALUES = 1 << 20


def pooled_table(root: Path, documents: str, wanted: np.ndarray | None) -> str:
    return write_pooled_table(DocumentTable(root, documents), wanted).name


def pool_documents(root: Path, corpus: EmbeddedCorpus, rows: str, crew: Crew) -> EmbeddedCorpus:
    """`rows` is the pooled table. Every document with a chunk gets a vector, wanted or not."""
    table = DocumentTable(root, corpus.chunked.documents)
    owners = table.chunk_documents
    edges = np.unique([*owners.searchsorted(owners[::_PIECE_CHUNKS]), len(owners)]).tolist()
    asked = {"over": list(map(slice, edges, edges[1:])), "total": len(owners), "unit": "chunks"}
    pieces = crew.each("pool", _pool, table, corpus.vector_rows, **asked)
    links = crew.one("link-documents", _link, DocumentTable(root, rows), pieces)
    # Without them `gc` would free the chunks' vectors, and an update would embed all again.
    sources = [table.name, *(one.name for one in ChunkVectors(root, corpus.vector_rows).pieces)]
    chunked = replace(corpus.chunked, documents=rows)
    return replace(corpus, chunked=chunked, vector_rows=links, more_pieces=sources)


def _pool(table: DocumentTable, links: str, chunks: slice, advance: Advance) -> str:
    name = f"pooled-{fingerprint(links, chunks.start, chunks.stop)}"
    if not (piece := GivenVectors.named(table.root, name)).seems_intact():
        vectors, rows = ChunkVectors(table.root, links), 0
        with drafting(table.root) as draft:
            with draft.appender(GivenVectors.vectors, np.float16, (-1, vectors.shape[1])) as append:
                for sums in _sums(vectors, table.chunk_documents, chunks):
                    append(sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-30))
                    rows += len(sums)
            draft.commit(piece, rows=rows)
    advance(chunks.stop - chunks.start)
    return piece.name


def _sums(vectors: ChunkVectors, owners: np.ndarray, chunks: slice) -> Iterator[np.ndarray]:
    """Float64 adds float16 exactly, so a document's vector does not depend on where it stands."""
    begun = 0  # the sum so far of a document that goes on in the next block
    for block in spans(chunks.stop, max(_BLOCK_VALUES // vectors.shape[1], 1), chunks.start):
        starts = np.flatnonzero(np.diff(owners[block], prepend=-1))
        sums = np.add.reduceat(vectors[block].astype(np.float64), starts)
        sums[0] += begun
        goes_on = block.stop < chunks.stop and owners[block.stop] == owners[block.stop - 1]
        begun = sums[-1] if goes_on else 0
        yield sums[:-1] if goes_on else sums


def _link(table: DocumentTable, pieces: list[str]) -> str:
    places = np.cumsum(table.of_chunks().have_chunks()) - 1
    stored = [GivenVectors(table.root, name) for name in pieces]
    return write_vector_rows(table, stored, [places[table.chunk_documents]], table.chunks).name
