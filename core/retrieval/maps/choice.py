"""Settling the search method, and checking its settings, before any embedding starts."""

from dataclasses import replace

from ....storage.corpus.document_table import DocumentTable
from ....storage.corpus.maps import ChoicePiece, MemoryPiece, MethodName
from ....storage.corpus.vectors import ChunkVectors
from ....storage.hashing import fingerprint
from ...job.crew import Crew
from ...search.choice import Workload, choose_automatically
from ..job import CorpusJob, MapJob
from ..memory import job_memory
from ..settings import NeighborsSettings, SearchSettings
from .question import Choice, Question


def choose_search(
    job: MapJob, settings: SearchSettings, documents: str, vector_rows: str | None, crew: Crew
) -> Choice:
    """`vector_rows` is given where the vectors are there already."""
    table = DocumentTable(job.root, documents)
    dimensions = ChunkVectors(job.root, vector_rows).shape[1] if vector_rows else 0
    # Bare vectors that are each their own group have no labels to hold.
    named = (
        0
        if isinstance(settings, NeighborsSettings) and not settings.has_groups
        else table.documents
    )
    memory = job_memory(job, settings.memory_bytes, table.chunks, named, dimensions)
    source = job.embedding.model_fingerprint if isinstance(job, CorpusJob) else vector_rows
    database = job.database and job.database.snapshot
    asked = settings.method, settings.faiss_factory, job.faiss_checksum
    # Recorded, so that a resumed run keeps the choice and an idle run loads no model for it.
    record = ChoicePiece.named(job.root, fingerprint(documents, source, database, asked))
    if not record.is_done():
        method, reason = settings.method, "as asked"
        if method in ("auto", "faiss"):
            work = crew.one("choose-search", _workload, job, table, vector_rows)
            method, reason = settle_method(job, settings, work, memory)
        record.write(method=method, reason=reason, documents=documents)
    if settings.method == "auto":
        crew.progress.note(f"Search will be {record.method}: {record.reason}.")
    return Choice(record.method, memory)


def as_it_began(search: Question) -> Question:
    """A search goes on with the default memory of its start, if that fits, to keep its pieces."""
    if search.settings.memory:
        return search
    record = MemoryPiece.named(search.root, fingerprint("memory", search.run))
    room = max(search.choice.memory, (search.job.available_memory or 0) * 3 // 4)
    if record.is_done():
        if record.memory <= room:
            return replace(search, choice=replace(search.choice, memory=record.memory))
        record.discard()
    record.write(memory=search.choice.memory)
    return search


def settle_method(
    job: MapJob, settings: SearchSettings, work: Workload, memory: int
) -> tuple[MethodName, str]:
    if settings.method == "auto":
        return choose_automatically(work, job.devices[0])
    if settings.method == "faiss":
        from .faiss_method import check_faiss_settings

        check_faiss_settings(job, settings, work.targets, work.dimensions, memory)
    return settings.method, "as asked"


def _workload(job: MapJob, table: DocumentTable, vector_rows: str | None) -> Workload:
    targets = len(job.database.open()) if job.database else table.chunks
    if isinstance(job, CorpusJob):
        from ...embed.loaded import load_encoder

        encoder = load_encoder(job.embedding)
        tokens = table.tokens * job.chunking.size / job.chunking.stride
        operations = encoder.operations_per_token * tokens
        return Workload(table.chunks, targets, encoder.dimensions, operations)
    assert vector_rows
    return Workload(table.chunks, targets, ChunkVectors(job.root, vector_rows).shape[1], 0)
