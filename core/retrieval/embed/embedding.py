"""Embed each text that has no vector yet, a piece at a time."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np

from ....storage.arrays import save_array, spans
from ....storage.corpus.reader import Corpus
from ....storage.corpus.vectors import (
    ChunkVectors,
    FitPiece,
    VectorPiece,
    VectorRows,
    write_vector_rows,
)
from ....storage.errors import DamagedError
from ....storage.folder.pieces import PieceList, scratch_path
from ....storage.hashing import array_fingerprint, fingerprint, vector_keys
from ....storage.progress import Advance, Progress
from ....storage.ragged import Ragged
from ...background import Background
from ..chunk.reading import ChunkedCorpus
from ..compaction import COMPACT_ROWS, newest_first, next_generation, scattered
from ..job import CorpusJob, Embedding
from ..key_index import KeyIndex
from .encoder import Encoder
from .loading import load_model
from .model_fit import count_truncated, script_warnings, truncation_warning

# About half a minute on two cores, or a few seconds on a GPU.
_PIECE_OPERATIONS = {"cpu": 3e12, "cuda": 8e14}
_MAX_PIECE_TEXTS = {"cpu": 1 << 14, "cuda": 1 << 18}
_BLOCK_CHUNKS = 1 << 16
_LONG_RUN_TEXTS = 1 << 14  # a longer run is also warned before it starts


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
    truncated: int = 0
    warnings: Sequence[str] = ()


@lru_cache(maxsize=1)
def load_encoder(embedding: Embedding, unit: bool = True) -> Encoder:
    model = load_model(embedding.model, embedding.precision, embedding.device, embedding.trusted)
    return Encoder(model, embedding.prefix, unit)


def plan_embedding(
    job: CorpusJob, documents: str, shards: int, progress: Progress
) -> list[EmbedShard]:
    chunks = VectorStore(job.root, job.embedding.fingerprint).missing(Corpus(job.root, documents))
    if not len(chunks):
        return []
    if len(chunks) > _LONG_RUN_TEXTS:
        for warning in script_warnings(Corpus(job.root, documents), load_encoder(job.embedding)):
            progress.warn(warning)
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
        for vectors, truncated in finished:
            full = len(vectors) == shard.piece_texts
            writer.run(write_vectors, *started.popleft(), vectors, truncated, full)
            encoded += len(vectors)
    return encoded


def link_vectors(job: CorpusJob, chunked: ChunkedCorpus, embedded: int) -> EmbeddedCorpus:
    corpus = Corpus(job.root, chunked.documents)
    rows = VectorStore(job.root, job.embedding.fingerprint).link(corpus).name
    if not (fit := FitPiece.named(job.root, fingerprint(rows))).is_done():
        encoder = load_encoder(job.embedding)
        truncated = count_truncated(corpus, ChunkVectors(job.root, rows), encoder)
        warnings = [truncation_warning(truncated, len(corpus), encoder)] if truncated else []
        warnings += script_warnings(corpus, encoder)
        fit.write(vector_rows=rows, truncated=truncated, warnings=warnings)
    return EmbeddedCorpus(chunked, rows, embedded, fit.truncated, fit.warnings)


def _piece_texts(job: CorpusJob) -> int:
    kind = job.embedding.device.partition(":")[0]
    encoder = load_encoder(job.embedding)
    tokens = min(job.chunking.size, encoder.model.max_seq_length or job.chunking.size)
    affordable = _PIECE_OPERATIONS[kind] / max(encoder.operations_per_token * tokens, 1)
    return min(1 << max(int(affordable).bit_length() - 1, 0), _MAX_PIECE_TEXTS[kind])


def vector_piece(root: Path, family: str, keys: np.ndarray, generation: int = 0) -> VectorPiece:
    return VectorPiece.in_family(root, family, fingerprint(array_fingerprint(keys), generation))


def write_vectors(
    piece: VectorPiece,
    keys: np.ndarray,
    vectors: np.ndarray,
    truncated: np.ndarray | None,
    full: bool,
    generation: int = 0,
) -> None:
    # Hashed here, while the device works on, to spare a later pass over every vector.
    arrays = {"keys": keys, "vectors": vectors, "vector_keys": vector_keys(vectors)}
    arrays |= {} if truncated is None else {"truncated": truncated}
    piece.write(**arrays, rows=len(keys), full=full, generation=generation)


class VectorStore:
    """The vectors that a folder holds from the model and settings fingerprinted in `family`."""

    def __init__(self, root: Path, family: str) -> None:
        self._root = root
        self._family = family
        self._pieces = newest_first(VectorPiece, root, family)
        self._lengths = np.array([piece.rows for piece in self._pieces], np.int64)
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._rows = KeyIndex()
        for piece, start, length in zip(self._pieces, self._starts, self._lengths, strict=True):
            self._rows.add(piece.keys, np.arange(start, start + length))

    def missing(self, corpus: Corpus) -> np.ndarray:
        """The first chunk with each text that has no vector."""
        wanted = KeyIndex()
        found = []
        for block in spans(len(corpus), _BLOCK_CHUNKS):
            keys = corpus.text_keys[block]
            absent = np.flatnonzero(self._rows.find(keys) < 0)
            found.append(block.start + absent[wanted.add(keys[absent], absent)])
        return np.concatenate(found)

    def link(self, corpus: Corpus) -> VectorRows:
        """Write the array from chunk to vector, over only the pieces that it uses."""
        rows = [
            self._rows.find(corpus.text_keys[part]) for part in spans(len(corpus), _BLOCK_CHUNKS)
        ]
        if any((block < 0).any() for block in rows):
            raise DamagedError(f"Vectors have gone missing from {self._root}. Run the job again.")
        live = np.zeros(self._lengths.sum(), bool)
        for block in rows:
            live[block] = True
        used_rows = np.add.reduceat(live, self._starts, dtype=np.int64)
        if (moved := scattered(self._pieces, used_rows)).any():
            self._copy(np.flatnonzero(live & np.repeat(moved, self._lengths)))
            return VectorStore(self._root, self._family).link(corpus)
        used = np.flatnonzero(used_rows)
        shifts = np.zeros(len(self._pieces), np.int64)
        shifts[used] = np.cumsum(self._lengths[used]) - self._lengths[used] - self._starts[used]
        shifted = (block + shifts[self._piece_numbers(block)] for block in rows)
        return write_vector_rows(corpus.table, [self._pieces[number] for number in used], shifted)

    def _copy(self, rows: np.ndarray) -> None:
        stored = PieceList(self._pieces, self._lengths.tolist())
        arrays, generation = (VectorPiece.keys, VectorPiece.vectors), next_generation(self._pieces)
        for part in spans(len(rows), COMPACT_ROWS):
            keys, vectors = (stored.stacked(array)[rows[part]] for array in arrays)
            piece = vector_piece(self._root, self._family, keys, generation)
            sources = (self._pieces[n] for n in np.unique(self._piece_numbers(rows[part])))
            marked = all(source.holds(VectorPiece.truncated) for source in sources)
            truncated = stored.stacked(VectorPiece.truncated)[rows[part]] if marked else None
            write_vectors(piece, keys, vectors, truncated, len(keys) == COMPACT_ROWS, generation)

    def _piece_numbers(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._starts, rows, side="right") - 1
