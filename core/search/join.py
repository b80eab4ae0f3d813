"""What a search is asked: queries, targets, and which pairs are excluded."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ...storage.arrays import Computed, Indirect, Rows, sparse_rows
from ...storage.errors import InputError

ID_BITS = 33  # what a score leaves of a 64-bit sort key


@dataclass(frozen=True)
class Side:
    vectors: Rows
    groups: Rows  # int64; a query never gets a target of its own group

    def __len__(self) -> int:
        return len(self.vectors)

    def subset(self, ids: Rows) -> "Side":
        return Side(Indirect(self.vectors, ids), Indirect(self.groups, ids))

    def gathered(self, ids: np.ndarray) -> "Side":
        """In memory, for a few that may lie far apart."""
        return Side(sparse_rows(self.vectors, ids), self.groups[ids])

    def part(self, rows: slice) -> "Side":
        return self.subset(Computed(rows.stop - rows.start, lambda places: places + rows.start))


@dataclass(frozen=True)
class Join:
    queries: Side
    targets: Side
    ceiling: float = np.inf  # a target that scores above this is a near-copy, not a neighbour
    row_ceilings: Rows | None = None  # one for each query in its place; not in a self-join
    is_precise: bool = False  # its vectors are as they were given, and are ranked in float64

    def __post_init__(self) -> None:
        if len(self.targets) >= 1 << ID_BITS:
            raise InputError(f"A search takes fewer than {1 << ID_BITS:,} vectors as its targets.")

    def ceilings(self, queries: np.ndarray) -> np.ndarray:
        own = self.ceiling if self.row_ceilings is None else self.row_ceilings[queries]
        return np.full(len(queries), own, np.float32)

    @property
    def is_self_join(self) -> bool:
        return self.queries is self.targets

    @property
    def dimensions(self) -> int:
        return self.targets.vectors.shape[1]


class TopK(NamedTuple):
    """Each query's best targets, highest score first and ties by id, and its best near-copy."""

    ids: np.ndarray
    scores: np.ndarray
    copies: np.ndarray
    copy_scores: np.ndarray

    @classmethod
    def empty(cls, rows: int, k: int) -> Self:
        shapes = (rows, k), (rows,)
        kinds = (-1, np.int64), (-np.inf, np.float32)
        return cls(*(np.full(shape, *kind) for shape in shapes for kind in kinds))

    def put(self, rows: slice | np.ndarray, other: "TopK") -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine[rows] = theirs

    def take(self, rows: slice | np.ndarray) -> "TopK":
        return TopK(*(array[rows] for array in self))

    def found_any(self) -> np.ndarray:
        return (self.ids[:, 0] >= 0) | (self.copies >= 0)

    def renumbered(self, new_ids: np.ndarray) -> "TopK":
        """The new ids must ascend, or ties would be out of order."""
        ids, copies = (np.where(one >= 0, new_ids[one], -1) for one in (self.ids, self.copies))
        return self._replace(ids=ids, copies=copies)

    def candidates(self) -> np.ndarray:
        return np.column_stack([self.ids, self.copies])


Found = tuple[np.ndarray, TopK]  # ascending rows, and their neighbours
