"""What a search task is told: small values that name everything on disk."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from ....storage.corpus.document_table import DocumentTable, Groups
from ....storage.corpus.maps import MethodName, SearchTuning
from ....storage.corpus.reader import Corpus
from ....storage.corpus.vectors import ChunkVectors
from ....storage.folder.pieces import Piece
from ....storage.hashing import fingerprint
from ...compute.devices import fitting_both
from ...compute.own_device import own_device
from ...search.backend import Backend, open_backend
from ...search.join import Join
from ...search.precise import PreciseSearch, candidate_count, raised_ceiling
from ..job import MapJob
from ..settings import SearchSettings
from .stored_join import as_given, corpus_join


@dataclass(frozen=True)
class Choice:
    """What is settled about the search before any embedding starts."""

    method: MethodName
    memory: int  # for training samples, pieces and indexes


@dataclass(frozen=True)
class Search:
    job: MapJob
    settings: SearchSettings
    choice: Choice
    documents: str
    vector_rows: str
    groups: str | None = None

    @property
    def root(self) -> Path:
        return self.job.root

    @property
    def device(self) -> torch.device:
        return torch.device(own_device(self.job.devices[0]))

    @cached_property
    def is_precise(self) -> bool:
        """Whether the targets are kept as they were given, to rank them by."""
        if self.job.database:
            return self.job.database.open().chunk_vectors.precise is not None
        return ChunkVectors(self.root, self.vector_rows).precise is not None

    @property
    def k(self) -> int:
        """How many targets the search of the float16 vectors brings each row."""
        return candidate_count(self.settings.k) if self.is_precise else self.settings.k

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

    @property
    def spreads_itself(self) -> bool:
        """Faiss puts one index on all the GPUs, so its shards go to no worker."""
        return self.choice.method == "faiss" and len(self.job.devices) > 1

    def open_backend(self, join: Join) -> Backend:
        return open_backend(self.job.devices[0], join.dimensions, self.choice.memory)

    def open_join(self) -> Join:
        join = self._stored_join()
        return replace(join, ceiling=raised_ceiling(join.ceiling)) if self.is_precise else join

    def open_precise(self, device: torch.device, threads: int = 1) -> PreciseSearch:
        join = as_given(self._stored_join())
        memory = fitting_both(device, self.choice.memory // threads)
        return PreciseSearch(join, self.settings.k, device, memory)

    def _stored_join(self) -> Join:
        return corpus_join(
            Corpus(self.root, self.documents),
            ChunkVectors(self.root, self.vector_rows),
            self.job.database.open() if self.job.database else None,
            self.job.keep_same_document,
            np.inf if self.settings.max_similarity is None else self.settings.max_similarity,
            Groups(self.root, self.groups) if self.groups else None,
        )


@dataclass(frozen=True)
class Repair:
    old_map: str
    matches: str  # the piece that says which of the old map's rows and targets still stand
    fresh_index: list[str]  # of the new targets alone, if they are many
    rows: int  # that one piece brings up to date
    searched_rows: int  # that one piece can search in full


@dataclass(frozen=True)
class Plan:
    attempt: int  # counts up each time that a map falls short of the recall target
    trained: str | None  # the piece with the centroids, or with the empty Faiss index
    index: list[str]  # the pieces that hold the targets as the method needs them
    tuning: SearchTuning
    repair: Repair | None = None
    exhaustive: bool = False  # every pair is scored
    in_float64: bool = False  # and from the vectors as they were given
    regions: str | None = None  # the piece that cuts a clustered search into them
    reached: float | None = None  # the recall of its map, once that is measured

    @property
    def is_thorough(self) -> bool:
        """Whether it may lose no neighbour to the rounding of the vectors."""
        return self.exhaustive or self.attempt > 0

    def map_key(self, search: Search) -> str:
        """The fingerprint of all that decides the map."""
        if search.choice.method == "exact":
            return search.run
        trained = self.trained and Piece(search.root, self.trained).checksum
        repair = self.repair and self.repair.matches
        return fingerprint(search.run, self.attempt, trained, asdict(self.tuning), repair)
