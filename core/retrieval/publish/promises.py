"""What every row of a map promises, checked a block of rows at a time."""

from dataclasses import dataclass, field

import numpy as np

from ....storage.arrays import Rows, spans
from ...search.join import Join
from ...search.recall import SCORE_TOLERANCE

_BLOCK_ROWS = 1 << 16


@dataclass
class Broken:
    """For each promise, how many rows break it and the first that does."""

    rows: dict[str, tuple[int, int]] = field(default_factory=dict)
    empty_slots: int = 0

    def add(self, later: "Broken") -> None:
        self.empty_slots += later.empty_slots
        for fault, (more, first) in later.rows.items():
            count, first = self.rows.get(fault, (0, first))
            self.rows[fault] = count + more, first

    def problems(self) -> list[str]:
        return [
            f"Rows with {fault}: {count:,}, the first of them row {first}."
            for fault, (count, first) in sorted(self.rows.items())
        ]


class Promises:
    def __init__(self, join: Join, k: int) -> None:
        self._join, self._k = join, k
        self._crowded = _crowded_groups(join.targets.groups, k)

    def check(self, block: slice, ids: np.ndarray, scores: np.ndarray) -> Broken:
        groups = self._join.queries.groups[block]
        is_full = ids.min() >= 0 and ids.max() < len(self._join.targets)
        faults = self._of_full_rows if is_full else self._of_any_rows
        broken = Broken(empty_slots=0 if is_full else int(np.count_nonzero(ids < 0)))
        for fault, marks in (faults(groups, ids, scores) | self._of_order(ids, scores)).items():
            if marks.any():
                rows = np.flatnonzero(marks.any(axis=1))
                broken.rows[fault] = len(rows), block.start + int(rows[0])
        return broken

    def _of_full_rows(
        self, groups: np.ndarray, ids: np.ndarray, scores: np.ndarray
    ) -> dict[str, np.ndarray]:
        theirs = self._join.targets.groups[ids.reshape(-1)].reshape(ids.shape)
        return {
            "an excluded neighbour": theirs == groups[:, None],
            "an impossible score": ~(np.abs(scores) <= 1 + SCORE_TOLERANCE),
        }

    def _of_any_rows(
        self, groups: np.ndarray, ids: np.ndarray, scores: np.ndarray
    ) -> dict[str, np.ndarray]:
        targets, empty = len(self._join.targets), ids == -1
        filled = (ids >= 0) & (ids < targets)
        faults = self._of_full_rows(groups, np.where(filled, ids, 0), scores)
        faults["an excluded neighbour"] &= filled
        faults["an impossible score"][empty] = scores[empty] != -np.inf
        faults["an id out of range"] = ~filled & ~empty
        # Under a ceiling, only brute force can tell how many neighbours a row should have.
        if self._join.ceiling == np.inf:
            available = np.full(len(ids), targets)
            for group, others in self._crowded.items():
                available[groups == group] = others
            fillable = np.arange(self._k) < available[:, None]
            faults["an empty slot that could be filled"] = empty & fillable
        return faults

    def _of_order(self, ids: np.ndarray, scores: np.ndarray) -> dict[str, np.ndarray]:
        in_id_order = np.sort(ids, axis=1)
        repeated = _with_previous(np.equal, in_id_order)
        if repeated.any():
            repeated &= in_id_order >= 0
        out_of_order = _with_previous(np.greater, scores)
        # Precise vectors are ranked more finely than their scores are stored.
        if not self._join.is_precise and (tied := _with_previous(np.equal, scores)).any():
            out_of_order |= tied & _with_previous(np.less, ids) & (ids >= 0)
        return {
            "a neighbour above --max-similarity": scores > np.float32(self._join.ceiling),
            "a repeated neighbour": repeated,
            "neighbours out of order": out_of_order,
        }


def _with_previous(compare: np.ufunc, values: np.ndarray) -> np.ndarray:
    """Each slot against the one before it. NumPy is far faster on one long row than on many."""
    marks, flat = np.empty(values.shape, bool), values.reshape(-1)
    compare(flat[1:], flat[:-1], out=marks.reshape(-1)[1:])
    marks[:, 0] = False
    return marks


def _crowded_groups(groups: Rows, k: int) -> dict[int, int]:
    """Each group that leaves fewer than K targets outside it, with how many it leaves.

    Such a group has one of the first K targets.
    """
    names = np.unique(groups[:k])
    outside = np.zeros(len(names), np.int64)
    for block in spans(len(groups), _BLOCK_ROWS):
        found = np.sort(groups[block])
        outside += len(found) - (found.searchsorted(names, "right") - found.searchsorted(names))
        if outside.min() >= k:
            break
    return dict(zip(names[outside < k].tolist(), outside[outside < k].tolist(), strict=True))
