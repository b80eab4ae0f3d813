"""Embed each text that has no vector yet, a piece at a time."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np

from ....storage.arrays import save_array, spans
from ....storage.corpus.reader import Corpus
from ....storage.corpus.vectors import VectorPiece
from ....storage.folder.pieces import scratch_path
from ....storage.progress import Advance
from ....storage.ragged import Ragged
from ...background import Background
from ..chunk.reading import ChunkedCorpus
from ..job import CorpusJob, Embedding
from .encoder import Encoder, load_model
from .vector_store import VectorStore, vector_piece, write_vectors

# About half a minute on two cores, or a few seconds on a GPU.
_PIECE_OPERATIONS = {"cpu": 3e12, "cuda": 8e14}
_MAX_PIECE_TEXTS = {"cpu": 1 << 14, "cuda": 1 << 18}


@dataclass(frozen=True)
class EmbedShard:
    """Whole pieces of the work list, so that batches do not depend on the number of shards."""

    work_list: Path  # a .npy file of chunk ids
    start: int
    stop: int
    piece_texts: int


@dataclass(frozen=True)
class EmbeddedCorpus:
    chunked: ChunkedCorpus
    vector_rows: str  # the piece
    embedded: int  # texts encoded by this run


@lru_cache(maxsize=1)
def load_encoder(embedding: Embedding, unit: bool = True) -> Encoder:
    model = load_model(embedding.model, embedding.precision, embedding.device)
    return Encoder(model, embedding.prefix, unit)


def plan_embedding(job: CorpusJob, documents: str, shards: int) -> list[EmbedShard]:
    chunks = VectorStore(job.root, job.embedding.fingerprint).missing(Corpus(job.root, documents))
    if not len(chunks):
        return []
    work_list = scratch_path(job.root, ".npy")
    save_array(work_list, chunks)
    piece_texts = _piece_texts(job)
    pieces = -(-len(chunks) // piece_texts)
    shards = min(shards, pieces)
    edges = [min(pieces * n // shards * piece_texts, len(chunks)) for n in range(shards + 1)]
    return [EmbedShard(work_list, edges[n], edges[n + 1], piece_texts) for n in range(shards)]


def embed_shard(job: CorpusJob, documents: str, shard: EmbedShard, advance: Advance) -> int:
    """Returns the number of texts that were encoded."""
    corpus = Corpus(job.root, documents)
    work_list = np.load(shard.work_list, mmap_mode="r")
    started: deque[tuple[VectorPiece, np.ndarray]] = deque()

    def unfinished() -> Iterator[Ragged]:
        for block in spans(shard.stop, shard.piece_texts, shard.start):
            chunks = np.array(work_list[block])
            keys = corpus.text_keys[chunks]
            piece = vector_piece(job.root, job.embedding.fingerprint, keys)
            if piece.is_intact():
                advance(len(chunks))
            else:
                started.append((piece, keys))
                yield corpus.text_bytes(chunks)

    parts, encoded = unfinished(), 0
    if (first := next(parts, None)) is None:
        return 0  # with no model loaded
    finished = load_encoder(job.embedding).encode_each(chain([first], parts), advance)
    with closing(finished), Background(1) as writer:
        for vectors in finished:
            writer.run(
                write_vectors, *started.popleft(), vectors, len(vectors) == shard.piece_texts
            )
            encoded += len(vectors)
    return encoded


def link_vectors(job: CorpusJob, chunked: ChunkedCorpus, embedded: int) -> EmbeddedCorpus:
    store = VectorStore(job.root, job.embedding.fingerprint)
    return EmbeddedCorpus(chunked, store.link(Corpus(job.root, chunked.documents)).name, embedded)


def _piece_texts(job: CorpusJob) -> int:
    kind = job.embedding.device.partition(":")[0]
    encoder = load_encoder(job.embedding)
    tokens = min(job.chunking.size, encoder.model.max_seq_length or job.chunking.size)
    affordable = _PIECE_OPERATIONS[kind] / max(encoder.operations_per_token * tokens, 1)
    return min(1 << max(int(affordable).bit_length() - 1, 0), _MAX_PIECE_TEXTS[kind])
