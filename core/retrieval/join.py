"""What a search is asked: queries, targets, and which pairs are excluded."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ...storage.arrays import Rows


@dataclass(frozen=True)
class Side:
    vectors: Rows
    groups: Rows  # int64; a query never gets a target of its own group

    def __len__(self) -> int:
        return len(self.vectors)


@dataclass(frozen=True)
class Join:
    queries: Side
    targets: Side

    @property
    def is_self_join(self) -> bool:
        return self.queries is self.targets

    @property
    def dimensions(self) -> int:
        return self.targets.vectors.shape[1]


class TopK(NamedTuple):
    """The best targets so far for each query: highest score first, ties by id."""

    ids: np.ndarray
    scores: np.ndarray

    @classmethod
    def empty(cls, rows: int, k: int) -> Self:
        return cls(np.full((rows, k), -1, np.int64), np.full((rows, k), -np.inf, np.float32))
