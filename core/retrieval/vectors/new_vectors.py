"""Embedding the texts that a folder has no vector for, and giving each chunk its own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ....storage.corpus.chunks import ChunkPiece
from ....storage.corpus.document_table import DocumentTable
from ....storage.corpus.reader import Corpus
from ....storage.corpus.vectors import ChunkVectors, FitPiece, VectorPiece
from ....storage.folder.pieces import Piece
from ....storage.hashing import fingerprint
from ....storage.mapping import map_array
from ....storage.progress import Advance
from ....storage.warning_log import collecting_warnings, warn_once
from ...compute.devices import in_order, worker_threads
from ...embed.loaded import load_encoder
from ...embed.model_fit import check_fit, count_truncated, truncation_warning
from ...embed.shards import WorkList, embed_work, piece_texts
from ...embed.vector_store import VectorStore
from ...job.crew import Crew, even_parts
from ..job import CorpusJob
from ..memory import job_memory
from ..settings import IndexSettings


def embed_new_texts(
    job: CorpusJob, documents: str, settings: IndexSettings, crew: Crew
) -> tuple[FitPiece, int]:
    """And how many texts were encoded."""
    table, shards = DocumentTable(job.root, documents), crew.shards(settings.shards)
    memory = job_memory(job, settings.memory_bytes, table.chunks, table.documents)
    stored = VectorPiece.stored(job.root, job.embedding.fingerprint)
    crew.each("check", _check, over=[stored[part] for part in even_parts(len(stored), shards)])
    work = crew.one("plan-embedding", _plan_embedding, job, documents, memory)
    embedded = embed_work(job.embedding, partial(Corpus, job.root, documents), work, shards, crew)
    fit = crew.one("link-vectors", _link, job, documents, memory, embedded)
    return FitPiece(job.root, fit), embedded


def _check(pieces: Sequence[Piece], advance: Advance) -> None:
    """The workers share what the next step would otherwise check alone."""
    with worker_threads() as pool:
        list(in_order(pool, Piece.is_intact, pieces))


def _plan_embedding(job: CorpusJob, documents: str, memory: int) -> WorkList:
    corpus = Corpus(job.root, documents)
    corpus.table.check_once()
    for piece in corpus.pieces[1:]:
        piece.check_once(*ChunkPiece.LOOKED_UP)
    path = VectorStore(job.root, job.embedding.fingerprint, memory).missing(corpus)
    if not (texts := len(map_array(path))):
        return WorkList(path, 0)
    encoder = load_encoder(job.embedding)
    return WorkList(path, texts, piece_texts(encoder, job.chunking.size, memory))


def _link(job: CorpusJob, documents: str, memory: int, embedded: int) -> str:
    """Returns the piece that says how the model fits, and names the links."""
    corpus = Corpus(job.root, documents)
    rows = VectorStore(job.root, job.embedding.fingerprint, memory).link(corpus, embedded).name
    if not (fit := FitPiece.named(job.root, fingerprint(rows))).is_done():
        encoder = load_encoder(replace(job.embedding, as_stored=not embedded))
        with collecting_warnings() as said:
            if truncated := count_truncated(corpus, ChunkVectors(job.root, rows), encoder):
                warn_once(truncation_warning(truncated, len(corpus), encoder))
            check_fit(corpus, lambda: encoder, is_default=False)  # too late to stop
        fit.write(vector_rows=rows, truncated=truncated, warnings=said.messages)
    return fit.name
