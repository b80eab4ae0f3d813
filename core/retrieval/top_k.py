"""Numba kernels that fold a tile of scores into a running top-K.

Nearly every score is below its row's K-th best. So the kernels count the exceptions in a stretch,
which compiles to vector instructions, and look at single scores only where there is one.
"""

import numpy as np
from numba import njit

_STRETCH = 64


@njit(nogil=True, cache=True, inline="always")
def _insert(ids: np.ndarray, scores: np.ndarray, row: int, target: int, score: float) -> None:
    place = ids.shape[1] - 1
    if score == scores[row, place] and target >= ids[row, place]:
        return
    while place > 0 and (
        score > scores[row, place - 1]
        or (score == scores[row, place - 1] and target < ids[row, place - 1])
    ):
        ids[row, place] = ids[row, place - 1]
        scores[row, place] = scores[row, place - 1]
        place -= 1
    ids[row, place] = target
    scores[row, place] = score


@njit(nogil=True, cache=True)
def fold_rows(
    tile: np.ndarray,
    rows: np.ndarray,
    row_groups: np.ndarray,
    column_ids: np.ndarray,
    column_groups: np.ndarray,
    ids: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Offer `tile[i, j]`, the score of target `column_ids[j]`, to row `rows[i]` of the top-K."""
    last = ids.shape[1] - 1
    for i in range(len(rows)):
        row = rows[i]
        floor = scores[row, last]
        for start in range(0, len(column_ids), _STRETCH):
            stretch = tile[i, start : start + _STRETCH]
            above = np.int32(0)
            for j in range(_STRETCH):
                above = np.int32(above + np.int32(stretch[j] >= floor))
            if above == 0:
                continue
            for j in range(min(_STRETCH, len(column_ids) - start)):
                if stretch[j] >= floor and column_groups[start + j] != row_groups[i]:
                    _insert(ids, scores, row, column_ids[start + j], stretch[j])
                    floor = scores[row, last]


@njit(nogil=True, cache=True)
def fold_columns(
    tile: np.ndarray,
    rows: np.ndarray,
    column_groups: np.ndarray,
    row_ids: np.ndarray,
    row_groups: np.ndarray,
    ids: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Offer `tile[i, j]`, the score of target `row_ids[i]`, to row `rows[j]` of the top-K."""
    last = ids.shape[1] - 1
    floors = np.full(tile.shape[1], np.inf, np.float32)
    for j in range(len(rows)):
        floors[j] = scores[rows[j], last]
    for i in range(len(row_ids)):
        for start in range(0, len(rows), _STRETCH):
            stretch = tile[i, start : start + _STRETCH]
            floor = floors[start : start + _STRETCH]
            above = np.int32(0)
            for j in range(_STRETCH):
                above = np.int32(above + np.int32(stretch[j] >= floor[j]))
            if above == 0:
                continue
            for j in range(_STRETCH):
                if stretch[j] >= floor[j] and column_groups[start + j] != row_groups[i]:
                    _insert(ids, scores, rows[start + j], row_ids[i], stretch[j])
                    floor[j] = scores[rows[start + j], last]
