"""Embed each text that has no vector yet, a piece at a time."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.chunks import ChunkPiece
from ....storage.corpus.document_table import DocumentTable
from ....storage.corpus.reader import Corpus
from ....storage.corpus.vectors import ChunkVectors, FitPiece, VectorPiece, VectorRows
from ....storage.folder.ownership import current_manifest
from ....storage.folder.pieces import Piece
from ....storage.hashing import fingerprint
from ....storage.mapping import map_array
from ....storage.progress import Advance
from ....storage.ragged import Ragged
from ....storage.warning_log import collecting_warnings, warn_once
from ...compute.background import Background
from ...compute.devices import in_order, worker_threads
from ...embed.encoder import Encoder
from ...embed.loading import check_own_code, check_precision, load_model
from ...embed.model_fit import check_fit, count_truncated, truncation_warning
from ...embed.vector_store import Texts, VectorStore, vector_piece, write_vectors
from ...job.crew import Crew, even_parts
from ..chunk.reading import ChunkedCorpus
from ..job import CorpusJob, Embedding
from ..memory import job_memory
from ..settings import IndexSettings

# About half a minute on two cores, or a few seconds on a GPU.
_PIECE_OPERATIONS = {"cpu": 3e12, "cuda": 8e14}
_MAX_PIECE_TEXTS = 1 << 18
_SMALL_PIECE_TEXTS = 1 << 14  # these fit the memory that is reserved for embedding
_PIECES_UNDER_WAY = 5


@dataclass(frozen=True)
class WorkList:
    path: Path  # a .npy file of chunk ids
    texts: int
    piece_texts: int = 1


@dataclass(frozen=True)
class EmbeddedCorpus:
    chunked: ChunkedCorpus
    vector_rows: str  # the piece
    embedded: int  # texts encoded by this run
    truncated: int = 0
    warnings: Sequence[str] = ()
    more_pieces: Sequence[str] = ()  # that the snapshot needs


_loaded: WeakValueDictionary[tuple[object, ...], Any] = WeakValueDictionary()


@lru_cache(maxsize=1)
def load_encoder(embedding: Embedding, unit: bool = True) -> Encoder:
    """Queries and documents share the model, for as long as an encoder holds it."""
    asked = embedding.model, embedding.precision, embedding.device, embedding.trusted
    if (model := _loaded.get(key := (*asked, embedding.model_fingerprint))) is None:
        model = _loaded[key] = load_model(*asked)
    if not embedding.trusted:
        check_own_code(embedding.model, model, embedding.as_stored)
    exact = None
    if embedding.precision != "float32":
        exact = load_model(embedding.model, "float32", "cpu", embedding.trusted)
    use = embedding.prefix, unit, embedding.task, embedding.fallback_prefix
    encoder = Encoder(model, *use, exact)
    check_precision(embedding.model, embedding.precision, encoder.cosine, embedding.as_stored)
    return encoder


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


def embed_work(
    embedding: Embedding, source: Callable[[], Texts], work: WorkList, shards: int, crew: Crew
) -> int:
    crew.one("check-model", check_model, embedding, source, bool(work.texts))
    # Whole pieces, so that batches do not depend on the number of shards.
    parts = even_parts(work.texts, shards, work.piece_texts)
    asked = {"over": parts, "total": work.texts, "unit": "texts"}
    return sum(crew.each("embed", embed_shard, embedding, source, work, **asked))


def check_model(embedding: Embedding, source: Callable[[], Texts], will_embed: bool) -> None:
    """Vectors that are all stored are never refused."""
    load = partial(load_encoder, replace(embedding, as_stored=not will_embed))
    check_fit(source(), load, embedding.is_default and will_embed)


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


def embed_shard(
    embedding: Embedding,
    source: Callable[[], Texts],
    work: WorkList,
    shard: slice,
    advance: Advance,
) -> int:
    """Returns the number of texts that were encoded."""
    corpus, work_list = source(), map_array(work.path)
    started: deque[tuple[VectorPiece, np.ndarray]] = deque()

    def unfinished() -> Iterator[Ragged]:
        for block in spans(shard.stop, work.piece_texts, shard.start):
            chunks = np.array(work_list[block])
            keys = corpus.text_keys[chunks]
            piece = vector_piece(corpus.table.root, embedding.fingerprint, keys)
            if piece.is_intact():
                advance(len(chunks))
            else:
                for holder in corpus.pieces_with(chunks):
                    holder.check_once()
                started.append((piece, keys))
                yield corpus.text_bytes(chunks)

    parts, encoded = unfinished(), 0
    if (first := next(parts, None)) is None:
        return 0  # with no model loaded
    finished = load_encoder(embedding).encode_each(chain([first], parts), advance)
    # A GPU fills a piece faster than one thread hashes, writes and syncs it.
    with closing(finished), Background(1 if embedding.device == "cpu" else 2) as writer:
        for vectors, truncated in finished:
            full = len(vectors) == work.piece_texts
            writer.run(write_vectors, *started.popleft(), vectors, truncated, full)
            encoded += len(vectors)
    return encoded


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


def piece_texts(encoder: Encoder, size: int, memory: int) -> int:
    """For texts of about `size` tokens."""
    tokens = min(size, encoder.model.max_seq_length or size)
    by_time = _PIECE_OPERATIONS[encoder.model.device.type] / max(
        encoder.operations_per_token * tokens, 1
    )
    by_memory = memory / _PIECES_UNDER_WAY / (2 * encoder.dimensions + 8 * size)
    affordable = min(by_time, max(by_memory, _SMALL_PIECE_TEXTS))
    return min(1 << max(int(affordable).bit_length() - 1, 0), _MAX_PIECE_TEXTS)
