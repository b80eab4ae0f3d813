"""Embedding a list of texts on a crew, a piece at a time."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from ...storage.arrays import spans
from ...storage.corpus.vectors import VectorPiece
from ...storage.mapping import map_array
from ...storage.progress import Advance
from ...storage.ragged import Ragged
from ..compute.background import Background
from ..job.crew import Crew, even_parts
from .embedding import Embedding
from .encoder import Encoder
from .loaded import load_encoder
from .model_fit import check_fit
from .vector_store import Texts, vector_piece, write_vectors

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


def piece_texts(encoder: Encoder, size: int, memory: int) -> int:
    """For texts of about `size` tokens."""
    tokens = min(size, encoder.model.max_seq_length or size)
    by_time = _PIECE_OPERATIONS[encoder.model.device.type] / max(
        encoder.operations_per_token * tokens, 1
    )
    by_memory = memory / _PIECES_UNDER_WAY / (2 * encoder.dimensions + 8 * size)
    affordable = min(by_time, max(by_memory, _SMALL_PIECE_TEXTS))
    return min(1 << max(int(affordable).bit_length() - 1, 0), _MAX_PIECE_TEXTS)
