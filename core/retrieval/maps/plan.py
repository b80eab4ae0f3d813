"""What a search task is told: small values that name everything on disk."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Self

import numpy as np
import torch

from ....storage.corpus.document_table import Groups
from ....storage.corpus.maps import SearchTuning
from ....storage.corpus.reader import Corpus
from ....storage.corpus.vectors import ChunkVectors
from ....storage.folder.pieces import Piece
from ....storage.hashing import fingerprint
from ...compute.devices import fitting_both
from ...compute.own_device import own_device
from ...search.backend import Backend, open_backend
from ...search.join import Join
from ...search.precise import PreciseSearch, candidate_count, raised_ceiling
from .question import Question
from .stored_join import as_given, corpus_join


@dataclass(frozen=True)
class Search(Question):
    @classmethod
    def of(cls, question: Question) -> Self:
        return cls(*(getattr(question, field.name) for field in fields(question)))

    @property
    def device(self) -> torch.device:
        return torch.device(own_device(self.job.devices[0]))

    @property
    def k(self) -> int:
        """How many targets the search of the float16 vectors brings each row."""
        return candidate_count(self.settings.k) if self.is_precise else self.settings.k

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
