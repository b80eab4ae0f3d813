"""A job's settings made definite, and every check that can be made before work starts."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...storage.corpus.reader import Corpus
from ...storage.corpus.result import Result, open_result
from ...storage.errors import InputError
from ...storage.folder.ownership import current_manifest
from ...storage.hashing import file_checksum, fingerprint
from ..compute.device_names import resolve_devices
from ..compute.faiss_library import load_faiss
from ..embed.embedding import Embedding, require_same_model, resolve_embedding
from ..models.fingerprints import tokenizer_fingerprint
from ..models.locating import locate_tokenizer
from ..search.database import Database, require_text
from .settings import IndexSettings, KnnSettings, RunSettings, SearchSettings


@dataclass(frozen=True)
class Chunking:
    tokenizer: Path
    tokenizer_fingerprint: str
    size: int
    stride: int
    append_eod: bool

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.tokenizer_fingerprint, self.size, self.stride, self.append_eod)


@dataclass(frozen=True, kw_only=True)
class MapJob:
    root: Path
    devices: tuple[str, ...]  # the first does what is not split into shards
    database: Database | None = None
    keep_same_document: bool = False
    uses_faiss: bool = False
    faiss_checksum: str | None = None
    available_memory: int | None = None  # to each of its processes, if that is known

    @property
    def paths_read(self) -> list[Path]:
        return [self.database.path] if self.database else []

    def holding_database(self) -> AbstractContextManager[object]:
        """Keeps the database's snapshot from its `gc`."""
        return self.database.open() if self.database else nullcontext()


@dataclass(frozen=True, kw_only=True)
class CorpusJob(MapJob):
    chunking: Chunking
    embedding: Embedding

    @property
    def paths_read(self) -> list[Path]:
        return [*super().paths_read, self.embedding.model]


def prepare_job(root: Path, settings: RunSettings) -> MapJob:
    method = settings.method if isinstance(settings, SearchSettings) else None
    devices = resolve_devices(settings.devices)
    if method == "faiss":
        load_faiss()
    _check_replaces_its_like(root, settings)
    checksum = None
    if isinstance(settings, SearchSettings) and settings.faiss_index:
        if not os.path.isfile(settings.faiss_index):
            raise InputError(f"--faiss-index {settings.faiss_index} is not a file.")
        checksum = file_checksum(Path(settings.faiss_index))
    return MapJob(root=root, devices=devices, uses_faiss=method == "faiss", faiss_checksum=checksum)


def prepare_corpus_job(root: Path, settings: IndexSettings) -> CorpusJob:
    job = prepare_job(root, settings)
    embedding = resolve_embedding(
        settings.model,
        settings.prefix,
        settings.precision,
        job.devices[0],
        settings.trust_remote_code,
        built=current_manifest(root),
    )
    tokenizer = locate_tokenizer(settings.tokenizer)
    chunking = Chunking(
        tokenizer,
        tokenizer_fingerprint(tokenizer),
        settings.chunk_size,
        settings.stride or settings.chunk_size,
        settings.append_eod,
    )
    if isinstance(settings, KnnSettings):
        path = settings.database
        database = (
            _check_database(Path(path), root, settings.model_name, embedding) if path else None
        )
        if database:
            _check_database_suits(database.open(), settings, chunking)
        job = replace(job, database=database, keep_same_document=settings.keep_same_document)
    embedding = replace(embedding, task=_task_of_chunks(job, embedding))
    return CorpusJob(**vars(job), chunking=chunking, embedding=embedding)


def _task_of_chunks(job: MapJob, embedding: Embedding) -> str | None:
    """A folder keeps the prompt that it was built with, and a new map takes its database's."""
    for manifest in (current_manifest(job.root), job.database and job.database.open().manifest):
        if manifest and manifest.model_fingerprint == embedding.model_fingerprint:
            return manifest.settings.get("task")
    return "document"


def recorded_settings(job: MapJob, settings: RunSettings) -> dict[str, Any]:
    recorded = settings.model_dump(mode="json") | {"devices": ",".join(job.devices)}
    if isinstance(job, CorpusJob):
        recorded |= {"stride": job.chunking.stride, "precision": job.embedding.precision}
        recorded["task"] = job.embedding.task
    if isinstance(settings, IndexSettings):
        recorded["model"] = settings.model_name
    return recorded


def _check_replaces_its_like(root: Path, settings: RunSettings) -> None:
    previous = current_manifest(root)
    if previous is None:
        return
    if (previous.model_fingerprint is not None) != isinstance(settings, IndexSettings):
        held = "a corpus" if previous.model_fingerprint else "bare vectors"
        raise InputError(f"--out {root} holds the result for {held}. Name another folder.")
    if previous.map and not isinstance(settings, SearchSettings):
        raise InputError(
            f"--out {root} holds a map, which an index would replace. It already serves as a "
            "database; update it with `nearfield knn`, or name another folder."
        )


def _check_database(path: Path, root: Path, model: str, embedding: Embedding) -> Database:
    database = open_result(path)
    if root.exists() and os.path.samefile(path, root):
        raise InputError("--database is the --out folder. To map a corpus to itself, leave it out.")
    require_text(database)
    require_same_model(database, model, embedding)
    for piece in database.chunk_vectors.pieces:
        if not piece.is_done():  # the checksums wait until the run is known to read them
            piece.check()
    return Database(database.path, database.snapshot)


def _check_database_suits(database: Result, settings: KnnSettings, chunking: Chunking) -> None:
    unit = database.manifest.settings.get("unit", "chunk")
    if unit != settings.unit:
        raise InputError(
            f"The rows of --database {database.path} are {unit}s, and --unit is {settings.unit}. "
            "Build both with the same --unit."
        )
    name, kept = (settings.exclude_by or "").strip(), database.kept_fields
    if name and name not in (kept.names if kept else ()):
        raise InputError(
            f"--exclude-by needs the database's {name!r}. Update {database.path} with "
            f"--keep-fields {name}, which embeds nothing again."
        )
    theirs = database.manifest.settings["tokenizer"]
    if settings.exclude_copies and (
        tokenizer_fingerprint(locate_tokenizer(theirs)) != chunking.tokenizer_fingerprint
    ):
        raise InputError(f"--exclude-copies needs the --tokenizer of the database, {theirs}.")


def require_same_chunks(one: Corpus, other: Corpus) -> None:
    if (one.layout.size, one.layout.vocabulary) != (other.layout.size, other.layout.vocabulary):
        raise InputError(
            f"{one.table.root} and its database {other.table.root} differ in --tokenizer or "
            "--chunk-size, so one model cannot read the tokens of both."
        )
