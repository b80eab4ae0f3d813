"""The embed stage: a vector for each chunk whose text has none yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ....storage.corpus.chunks import ChunkPiece
from ....storage.corpus.document_table import DocumentTable
from ....storage.corpus.reader import Corpus
from ....storage.corpus.vectors import ChunkVectors, FitPiece, VectorPiece, VectorRows
from ....storage.folder.ownership import current_manifest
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
from ..chunk.joining import ChunkedCorpus
from ..job import CorpusJob
from ..memory import job_memory
from ..settings import IndexSettings


@dataclass(frozen=True)
class EmbeddedCorpus:
    chunked: ChunkedCorpus
    vector_rows: str  # the piece
    embedded: int  # texts encoded by this run
    truncated: int = 0
    warnings: Sequence[str] = ()
    more_pieces: Sequence[str] = ()  # that the snapshot needs


def embed_corpus(
    job: CorpusJob, chunked: ChunkedCorpus, settings: IndexSettings, crew: Crew
) -> EmbeddedCorpus:
    documents, embedded = chunked.documents, 0
    if (fit := _published_fit(job, documents)) is None:
        table, shards = DocumentTable(job.root, documents), crew.shards(settings.shards)
        memory = job_memory(job, settings.memory_bytes, table.chunks, table.documents)
        stored = VectorPiece.stored(job.root, job.embedding.fingerprint)
        crew.each("check", _check, over=[stored[part] for part in even_parts(len(stored), shards)])
        work = crew.one("plan-embedding", _plan_embedding, job, documents, memory)
        embedded = embed_work(
            job.embedding, partial(Corpus, job.root, documents), work, shards, crew
        )
        fit = FitPiece(job.root, crew.one("link-vectors", _link, job, documents, memory, embedded))
    return EmbeddedCorpus(chunked, fit.vector_rows, embedded, fit.truncated, fit.warnings)


def _published_fit(job: CorpusJob, documents: str) -> FitPiece | None:
    """If the current result has these very chunks, with this model's vectors."""
    manifest = current_manifest(job.root)
    if manifest is None or manifest.documents != documents:
        return None
    fit = FitPiece.named(job.root, fingerprint(manifest.links))
    if not (fit.is_done() and (links := VectorRows(job.root, manifest.links)).seems_intact()):
        return None
    own = {piece.name: piece for piece in VectorPiece.stored(job.root, job.embedding.fingerprint)}
    whole = all(name in own and own[name].seems_intact() for name, _ in links.vector_pieces)
    return fit if whole else None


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
