"""The primitive of search on a CPU: fold a tile of scores into a running top-K.

Nearly every score is below its row's K-th best, so the kernels compare LANES at a time and visit
only the exceptions. Any threads may offer any scores, in any order and more than once: a row is
locked while it changes, and the outcome is the same.
"""

from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from ....storage.arrays import spans
from ...compute.compiled import kernel
from ..join import TopK
from .lanes import LANES, above_floor, above_floors, lowest_bit, try_lock, unlock
from .sort_keys import merge_waiting, sort_key

# From this K, scores wait to be merged together: putting each in its place would cost K moves.
_LARGE_K = 96


class RunningTopK:
    """A tile is C-contiguous float32, padded to a width that LANES divides."""

    def __init__(self, groups: np.ndarray, k: int, ceilings: float | np.ndarray) -> None:
        self.top = TopK.empty(len(groups), k)
        locks = np.zeros(len(groups), np.int32)
        self._waiting = None  # then the kernels are compiled without that path, which is faster
        if k >= _LARGE_K:  # two halves, which a merge sort passes its keys between, and a count
            self._waiting = np.empty((len(groups), 2, k // 4), np.int64), np.zeros_like(locks)
        self.state = (*self.top, locks, np.full(len(groups), ceilings, np.float32), self._waiting)
        self.groups = groups

    def finish(self, pool: Executor) -> TopK:
        if self._waiting:
            merge = partial(_merge_rows, self.top.ids, self.top.scores, self._waiting)
            list(pool.map(lambda rows: merge(rows.start, rows.stop), spans(len(self.groups), 256)))
        return self.top

    def fold_rows(
        self, tile: np.ndarray, rows: np.ndarray, ids: np.ndarray, groups: np.ndarray
    ) -> None:
        """Offer `tile[i, j]`, the score of target `ids[j]`, to row `rows[i]`."""
        spare = np.empty(len(ids), np.float32)
        _fold_rows(tile, rows, self.groups, ids, groups, spare, self.state)

    def fold_columns(
        self, tile: np.ndarray, rows: np.ndarray, ids: np.ndarray, groups: np.ndarray
    ) -> None:
        """Offer `tile[i, j]`, the score of target `ids[i]`, to row `rows[j]` unless that is -1."""
        floors = np.full(tile.shape[1], np.inf, np.float32)
        _fold_columns(tile, rows, self.groups, ids, groups, floors, self.state)


@kernel
def _insert(ids: np.ndarray, scores: np.ndarray, row: int, target: int, score: float) -> None:
    k, place = ids.shape[1], 0
    for slot in range(k):
        place += scores[row, slot] > score
    while place < k and scores[row, place] == score and ids[row, place] < target:
        place += 1
    if place == k or ids[row, place] == target:
        return
    for slot in range(k - 1, place, -1):
        ids[row, slot] = ids[row, slot - 1]
        scores[row, slot] = scores[row, slot - 1]
    ids[row, place] = target
    scores[row, place] = score


@kernel
def _merge_rows(ids: np.ndarray, scores: np.ndarray, waiting: Any, start: int, stop: int) -> None:
    keys, counts = waiting
    for row in range(start, stop):
        merge_waiting(ids[row], scores[row], keys[row], counts[row])
        counts[row] = 0


@kernel
def _admit(
    ids: np.ndarray, scores: np.ndarray, waiting: Any, row: int, target: int, score: float
) -> None:
    if waiting is None:
        _insert(ids, scores, row, target, score)
    else:
        keys, counts = waiting
        keys[row, 0, counts[row]] = sort_key(score, target)
        counts[row] += 1
        if counts[row] == keys.shape[2]:
            _merge_rows(ids, scores, waiting, row, row + 1)


@kernel
def _offer(state: Any, row: int, target: int, score: float) -> float:
    """Returns the row's K-th score afterwards, leaving aside the scores that wait."""
    ids, scores, copies, copy_scores, locks, ceilings, waiting = state
    while not try_lock(locks, row):
        pass
    if score <= ceilings[row]:
        _admit(ids, scores, waiting, row, target, score)
    elif score > copy_scores[row] or (score == copy_scores[row] and target < copies[row]):
        copies[row] = target
        copy_scores[row] = score
    floor = scores[row, ids.shape[1] - 1]
    unlock(locks, row)
    return floor


@kernel
def cut_off(cosines: np.ndarray, count: int, high: np.float32) -> tuple[np.float32, np.float32]:
    """Bisects for a value that `count` of these reach, if so many reach -2.

    At least that many reach the first value returned. They differ only where there are ties.
    """
    low = np.float32(-2)
    for _ in range(32):
        middle, above = (low + high) * np.float32(0.5), np.int32(0)
        for place in range(len(cosines)):
            above = np.int32(above + (cosines[place] >= middle))
        low, high = (middle if above >= count else low), (middle if above <= count else high)
        if low == high:
            break
    return low, high


@kernel
def _fold_rows(
    tile: np.ndarray,
    rows: np.ndarray,
    own_groups: np.ndarray,
    ids: np.ndarray,
    groups: np.ndarray,
    spare: np.ndarray,
    state: Any,
) -> None:
    scores, k = state[1], state[1].shape[1]
    for i in range(len(rows)):
        row = rows[i]
        group, floor = own_groups[row], scores[row, k - 1]
        if floor == -np.inf and len(ids) > 2 * k:  # or it would take scores in only to drop them
            own, ceiling = tile[i], state[5][row]
            for j in range(len(spare)):
                spare[j] = own[j] if (groups[j] != group) & (own[j] <= ceiling) else -np.inf
            floor = cut_off(spare, k, np.float32(2))[0]
        for start in range(0, len(ids), LANES):
            bits = above_floor(tile, i * tile.shape[1] + start, floor)
            while bits:
                j = start + lowest_bit(bits)
                bits &= bits - 1
                if j < len(ids) and groups[j] != group and tile[i, j] >= floor:
                    floor = max(floor, _offer(state, row, ids[j], tile[i, j]))


@kernel
def _fold_columns(
    tile: np.ndarray,
    rows: np.ndarray,
    own_groups: np.ndarray,
    ids: np.ndarray,
    groups: np.ndarray,
    floors: np.ndarray,
    state: Any,
) -> None:
    scores = state[1]
    for j in range(len(rows)):
        if rows[j] >= 0:
            floors[j] = scores[rows[j], scores.shape[1] - 1]
    for i in range(len(ids)):
        for start in range(0, len(rows), LANES):
            bits = above_floors(tile, i * tile.shape[1] + start, floors, start)
            while bits:
                j = start + lowest_bit(bits)
                bits &= bits - 1
                if own_groups[rows[j]] != groups[i]:
                    floors[j] = _offer(state, rows[j], ids[i], tile[i, j])
