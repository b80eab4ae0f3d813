"""What a map is asked to be. Whether a stored one answers that needs no PyTorch to tell."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ....storage.corpus.document_table import DocumentTable
from ....storage.corpus.maps import MapPiece, MethodName
from ....storage.corpus.vectors import ChunkVectors
from ....storage.folder.ownership import current_manifest
from ....storage.folder.pieces import Piece
from ....storage.hashing import fingerprint
from ..job import MapJob
from ..settings import SearchSettings


@dataclass(frozen=True)
class Choice:
    """What is settled about the search before any embedding starts."""

    method: MethodName
    memory: int  # for training samples, pieces and indexes


@dataclass(frozen=True)
class Question:
    job: MapJob
    settings: SearchSettings
    choice: Choice
    documents: str
    vector_rows: str
    groups: str | None = None

    @property
    def root(self) -> Path:
        return self.job.root

    @cached_property
    def is_precise(self) -> bool:
        """Whether the targets are kept as they were given, to rank them by."""
        if self.job.database:
            return self.job.database.open().chunk_vectors.precise is not None
        return ChunkVectors(self.root, self.vector_rows).precise is not None

    @property
    def rules(self) -> str:
        """The fingerprint of the settings that decide the map."""
        settings, method = self.settings, self.choice.method
        rules: list[object] = [settings.k, self.job.keep_same_document, settings.max_similarity]
        if method != "exact":
            rules += [
                settings.recall,
                settings.seed,
                settings.faiss_factory,
                self.job.faiss_checksum,
            ]
        rules += ["by groups"] if self.groups else []
        rules += ["precise"] if self.is_precise else []
        rules += ["of documents"] if DocumentTable(self.root, self.documents).is_pooled else []
        return fingerprint(method, self.job.database is None, rules)

    @property
    def run(self) -> str:
        """The fingerprint of those settings and of the data."""
        data = self.vector_rows, self.job.database and self.job.database.snapshot
        return fingerprint(self.rules, *data, *([self.groups] if self.groups else []))


def published_map(search: Question) -> str | None:
    """The folder's current map, if it answers this very search and is whole."""
    manifest = current_manifest(search.root)
    if manifest is None or manifest.map is None:
        return None
    piece = MapPiece(search.root, manifest.map)
    if not (piece.is_done() and piece.run == search.run and piece.seems_intact()):
        return None
    if piece.trained and not Piece(search.root, piece.trained).seems_intact():
        return None
    return piece.name
