"""Settling the search method, and checking its settings, before any embedding starts."""

from dataclasses import dataclass

from ....storage.corpus.reader import ChunkVectors
from ....storage.folder.pieces import Piece, drafting
from ....storage.hashing import fingerprint
from ..embed.embedding import load_encoder
from ..job import CorpusJob, Job
from ..memory import embedding_memory, reserved_memory, working_memory
from ..settings import SearchSettings
from .exact_method import PIECE_OPERATIONS
from .faiss.method import check_faiss_settings
from .plan import Choice, MethodName

# Exact search is worth this share of the embedding's time.
_EXACT_SHARE = 0.25
# On a GPU the search's large products run at about twice the rate of a small model's.
_SEARCH_SPEED = {"cpu": 1.0, "cuda": 2.0}
_PIECES_A_MINUTE = {"cpu": 2, "cuda": 0.5}


@dataclass(frozen=True)
class Workload:
    queries: int
    targets: int
    dimensions: int
    embedding_operations: float  # for the whole corpus, so that a resumed run decides alike


def choose_automatically(work: Workload, device: str) -> tuple[MethodName, str]:
    kind = device.partition(":")[0]
    operations = 2 * work.dimensions * work.queries * work.targets
    size = f"{work.queries:,} by {work.targets:,} vectors"
    if operations <= _PIECES_A_MINUTE[kind] * PIECE_OPERATIONS[kind]:
        return "exact", f"{size} take about a minute at most on {device}"
    if work.embedding_operations:
        share = operations / _SEARCH_SPEED[kind] / work.embedding_operations
        cost = f"exact search of {size} costs about {share:.0%} of the embedding on {device}"
        if share <= _EXACT_SHARE:
            return "exact", cost
    else:
        cost = f"exact search of {size} would take minutes or more on {device}"
    return "clustered", cost


def job_memory(job: Job, settings_memory: int | None, chunks: int, documents: int) -> int:
    """The working memory. Raises if `--memory` cannot hold the job."""
    corpus = isinstance(job, CorpusJob)
    embedding = embedding_memory(job.embedding.model, documents) if corpus else 0
    database = len(job.database.open()) if job.database else 0
    return working_memory(settings_memory, reserved_memory(chunks + database, embedding))


def choose_search(
    job: Job, settings: SearchSettings, documents: str, links: str | None = None
) -> Choice:
    """`links` is given where the vectors are there already."""
    counts = Piece(job.root, documents).facts
    memory = job_memory(job, settings.memory_bytes, counts["chunks"], counts["documents"])
    source = job.embedding.model_fingerprint if isinstance(job, CorpusJob) else links
    database = job.database and job.database.snapshot
    asked = settings.method, settings.faiss_factory, job.faiss_checksum
    # Recorded, so that a resumed run keeps the choice and an idle run loads no model for it.
    record = Piece(job.root, f"choices/{fingerprint(documents, source, database, asked)}")
    if not record.is_done():
        method, reason = settings.method, "as asked"
        if method in ("auto", "faiss"):
            work = _workload(job, counts, links)
            if method == "auto":
                method, reason = choose_automatically(work, job.devices[0])
            else:
                check_faiss_settings(job, settings, work.targets, work.dimensions, memory)
        with drafting(job.root) as draft:
            record = draft.commit(record.name, method=method, reason=reason, documents=documents)
    return Choice(record.facts["method"], record.facts["reason"], memory, record.name)


def _workload(job: Job, counts: dict[str, int], links: str | None) -> Workload:
    targets = len(job.database.open()) if job.database else counts["chunks"]
    if isinstance(job, CorpusJob):
        encoder = load_encoder(job.embedding)
        tokens = counts["tokens"] * job.chunking.size / job.chunking.stride
        operations = encoder.operations_per_token * tokens
        return Workload(counts["chunks"], targets, encoder.dimensions, operations)
    assert links
    return Workload(counts["chunks"], targets, ChunkVectors(job.root, links).shape[1], 0)
