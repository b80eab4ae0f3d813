"""`--dry-run`: what a first build would take, from a short measured sample. Writes nothing."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from ...storage.inputs.text_files import reading_as
from .chunk.chunking import Chunker
from .chunk.corpus_reader import corpus_fields, corpus_files
from .chunk.corpus_sample import sample_corpus
from .chunk.tokenizer import load_tokenizer
from .embed.embedding import load_encoder
from .embed.vector_import import open_given_vectors
from .job import CorpusJob, Job
from .memory import embedding_memory, job_memory, reserved_memory, vector_memory
from .search.backend import Backend, open_backend
from .search.choice import Workload, settle_method
from .search.exact_method import PIECE_OPERATIONS
from .search.join import Join, Side
from .search.lists import list_count
from .settings import IndexSettings, NeighborsSettings, SearchSettings
from .summary import Estimate

_TOKENIZED_CHARACTERS = 1 << 19
_EMBEDDED_TEXTS = {"cpu": 256, "cuda": 1 << 14}
_SEARCHED_ROWS = {"cpu": 4096, "cuda": 1 << 17}
# The time of a query, in products with so many targets for each list that there is.
# From the benchmarks, at recall 0.95; other data will differ.
_PRODUCTS_PER_LIST = {"clustered": 9, "faiss": 50}


@dataclass(frozen=True)
class _Vectors:
    documents: int
    work: Workload
    disk_bytes: float
    reserved: int
    seconds: dict[str, float]


def estimate_corpus(job: CorpusJob, inputs: list[str], settings: IndexSettings) -> Estimate:
    chunking = job.chunking
    tokenizer = load_tokenizer(chunking.tokenizer)
    chunker = Chunker(tokenizer, chunking.size, chunking.stride, chunking.append_eod)
    skip = settings.on_error == "skip"
    with reading_as(settings.encoding, "--encoding"):
        files, fields = corpus_files(inputs, settings).files, corpus_fields(settings)
        sample = sample_corpus(files, fields, skip, _TOKENIZED_CHARACTERS, chunker.text_of)
    chunker.chunk(["a"])  # loads the kernels
    start = time.perf_counter()
    chunked = chunker.chunk(sample.texts)
    chunk_seconds = time.perf_counter() - start

    scale = sample.corpus_characters / sum(map(len, sample.texts))
    texts = chunked.texts.strings()
    tokens = scale * len(chunked.tokens.values)
    chunks = max(round(scale * len(texts)), 1)
    encoder = load_encoder(job.embedding)
    count = _EMBEDDED_TEXTS[torch.device(job.devices[0]).type]
    timed = [texts[row] for row in np.linspace(0, len(texts) - 1, count, dtype=int)]
    embed_seconds = _seconds(lambda: encoder.encode(timed)) / count * chunks

    targets = len(job.database.open()) if job.database else chunks
    operations = encoder.operations_per_token * tokens * chunking.size / chunking.stride
    stored = 2 * chunked.tokens.values.nbytes + chunked.texts.values.nbytes
    vectors = _Vectors(
        sample.corpus_documents,
        Workload(chunks, targets, encoder.dimensions, operations),
        scale * stored + chunks * (2 * encoder.dimensions + 112) + 120 * sample.corpus_documents,
        embedding_memory(job.embedding.model, sample.corpus_documents),
        {"chunk": scale * chunk_seconds, "embed": embed_seconds},
    )
    return _with_search(job, settings, vectors)


def estimate_vectors(job: Job, names: str | list[str], settings: NeighborsSettings) -> Estimate:
    source = open_given_vectors(names, settings)
    work = Workload(source.rows, source.rows, source.dimensions, 0)
    disk = source.rows * (2 * source.dimensions + 40)
    return _with_search(
        job, settings, _Vectors(source.rows, work, disk, vector_memory(source.dimensions, 0), {})
    )


def _with_search(job: Job, settings: IndexSettings | SearchSettings, vectors: _Vectors) -> Estimate:
    work, disk, seconds = vectors.work, vectors.disk_bytes, dict(vectors.seconds)
    working = job_memory(
        job, settings.memory_bytes, work.queries, vectors.documents, work.dimensions
    )
    memory = reserved_memory(work.queries, vectors.reserved)
    method = reason = None
    if isinstance(settings, SearchSettings):
        method, reason = settle_method(job, settings, work, working)
        device = torch.device(job.devices[0])
        products = work.targets
        if method != "exact":
            products = min(_PRODUCTS_PER_LIST[method] * list_count(work.targets), products)
            disk += work.targets * (2 * work.dimensions + 16)
        row_operations = 2 * work.dimensions * products
        piece = min(work.queries, PIECE_OPERATIONS[device.type] / row_operations)
        if method == "exact" and not job.database:
            row_operations *= 1 - piece / work.queries / 2  # a piece's own tiles serve twice
        backend = open_backend(job.devices[0], work.dimensions, working, bool(settings.memory))
        rate = _search_rate(backend, _SEARCHED_ROWS[device.type], work.dimensions, settings.k)
        seconds["search"] = work.queries * row_operations / rate
        disk += 2 * work.queries * 12 * (settings.k + 1)  # the shards, and the merged map
        memory += min(piece * (4 * work.dimensions + 16 * settings.k), working / 2)
    return Estimate(
        documents=vectors.documents,
        chunks=work.queries,
        search=method,
        search_reason=reason,
        disk_bytes=math.ceil(disk),
        memory_bytes=math.ceil(memory),
        seconds={stage: round(value, 1) for stage, value in seconds.items()},
    )


def _search_rate(backend: Backend, rows: int, dimensions: int, k: int) -> float:
    """Operations a second, in an exact search of random vectors."""
    vectors = torch.nn.functional.normalize(torch.randn(rows, dimensions)).half().numpy()
    join = Join(Side(vectors, np.arange(rows)), Side(vectors, np.arange(rows)))

    backend.exact(join, np.arange(1), k)  # loads the kernels
    return 2 * dimensions * rows**2 / _seconds(lambda: backend.exact(join, np.arange(rows), k))


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
