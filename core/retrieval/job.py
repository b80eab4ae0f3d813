"""A job's settings made definite, and every check that can be made before work starts."""

import os
from dataclasses import dataclass
from pathlib import Path

from ...storage.errors import InputError
from ...storage.folder import current_manifest
from ...storage.hashing import fingerprint
from ...storage.result import Result, open_result
from ..devices import resolve_device
from ..model_files import locate_model, locate_tokenizer, model_fingerprint, tokenizer_fingerprint
from .settings import IndexSettings, KnnSettings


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


@dataclass(frozen=True)
class Embedding:
    model: Path
    model_fingerprint: str
    prefix: str | None
    precision: str
    device: str

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.model_fingerprint, self.prefix, self.precision)


@dataclass(frozen=True)
class Database:
    path: Path
    snapshot: str

    def open(self) -> Result:
        return open_result(self.path, snapshot=self.snapshot)


@dataclass(frozen=True)
class Job:
    root: Path
    chunking: Chunking
    embedding: Embedding
    database: Database | None


def prepare_job(root: Path, settings: IndexSettings) -> Job:
    previous = current_manifest(root)
    if previous and previous.map and not isinstance(settings, KnnSettings):
        raise InputError(
            f"--out {root} holds a map, which an index would replace. It already serves as a "
            "database; update it with `nearfield knn`, or name another folder."
        )
    embedding = resolve_embedding(
        settings.model, settings.prefix, settings.precision, settings.devices
    )
    tokenizer = locate_tokenizer(settings.tokenizer)
    chunking = Chunking(
        tokenizer,
        tokenizer_fingerprint(tokenizer),
        settings.chunk_size,
        settings.stride or settings.chunk_size,
        settings.append_eod,
    )
    database = None
    if isinstance(settings, KnnSettings) and settings.database:
        database = _check_database(Path(settings.database), root, settings.model, embedding)
    return Job(root, chunking, embedding, database)


def resolve_embedding(model: str, prefix: str | None, precision: str, devices: str) -> Embedding:
    device = resolve_device(devices)
    if precision == "auto":
        precision = "float32" if device == "cpu" else "float16"
    folder = locate_model(model)
    return Embedding(folder, model_fingerprint(folder), prefix, precision, device)


def require_same_model(result: Result, model: str, embedding: Embedding) -> None:
    if result.manifest.model_fingerprint != embedding.model_fingerprint:
        raise InputError(
            f"{result.path} was embedded with the model {result.manifest.settings.get('model')}, "
            f"and the files of --model {model} differ from what that held. "
            "Vectors of different models cannot be compared: use the same --model for both."
        )


def _check_database(path: Path, root: Path, model: str, embedding: Embedding) -> Database:
    database = open_result(path)
    if os.path.samefile(path, root):
        raise InputError("--database is the --out folder. To map a corpus to itself, leave it out.")
    require_same_model(database, model, embedding)
    for piece in database.chunk_vectors.pieces:
        piece.check()
    return Database(database.path, database.snapshot)
