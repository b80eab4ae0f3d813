"""Sharing out `--memory`."""

from ..compute.threads import thread_count
from ..compute.working_memory import MIB, working_memory
from ..embed.memory import embedding_memory
from .job import CorpusJob, MapJob

# Compiled kernels, BLAS buffers, the Prefect client, and blocks on their way to and from disk.
_FIXED = 80 * MIB
_PER_THREAD = 8 * MIB
_PER_CHUNK = 4  # marks of the vectors in use
_PER_LABEL = 48  # while the groups of bare vectors are numbered
# Tiles and blocks have a least number of rows. A model's own allowance covers them once it is idle.
_PER_DIMENSION, _PER_DIMENSION_AND_THREAD = 12 << 10, 8 << 10
_FAISS = 32 * MIB  # its blocks of scores, which no setting shrinks


def vector_memory(dimensions: int, labels: int) -> int:
    per_dimension = _PER_DIMENSION + _PER_DIMENSION_AND_THREAD * thread_count()
    return dimensions * per_dimension + _PER_LABEL * labels


def reserved_memory(chunks: int, embedding: int) -> int:
    """What a job needs whatever the size of its search pieces."""
    return _FIXED + _PER_THREAD * thread_count() + _PER_CHUNK * chunks + embedding


def job_memory(
    job: MapJob, settings_memory: int | None, chunks: int, documents: int, dimensions: int = 0
) -> int:
    """The working memory. Raises if `--memory` is too small. `dimensions` is of bare vectors."""
    corpus = isinstance(job, CorpusJob)
    embedding = (
        embedding_memory(job.embedding.model, documents)
        if corpus
        else vector_memory(dimensions, documents)
    )
    database = len(job.database.open()) if job.database else 0
    reserved = reserved_memory(chunks + database, embedding) + _FAISS * job.uses_faiss
    return working_memory(settings_memory, reserved, job.available_memory)
