"""Folding targets into a top-K by rough scores first. Only a likely pair is scored truly."""

from typing import Any

import numpy as np
from numba import njit

from ...compiled import kernel
from .byte_lanes import ROWS
from .codes import Coded, Panels, half_product, pack, rough_rows
from .lanes import LANES, above_floor, above_floors, lowest_bit, prefetch
from .top_k import cut_off, offer

# Times the sum of the two steps, this is six standard deviations of a rough score's error.
_SLACK = np.float32(1.25)
_CACHE_LINE = 64


@njit(nogil=True, cache=True)
def fold_screened(
    state: Any, query_side: Any, target_side: Any, visits: np.ndarray, rows: np.ndarray
) -> None:
    """Many visits in one call, or the threads would wait for the interpreter between them.

    A visit is a start and a stop among the targets, and the same in `rows`: those targets are
    offered to those rows of the top-K in `state`. The queries are their codes, ids and groups.
    The targets have one thing more: their own rows, to offer the queries to, or -1.
    """
    coded, ids, groups, target_rows = target_side
    for visit in visits:
        part = slice(visit[0], visit[1])
        own = Coded(
            coded.bits[part], coded.inverse_lengths[part], coded.codes[part], coded.steps[part]
        )
        panels = pack(own)
        shape = (ROWS, len(panels.steps))
        floors = np.full(shape[1], np.inf, np.float32)
        sums, bounds = np.empty(shape, np.int16), np.empty(shape, np.float32)
        targets, asking = (
            (own, ids[part], groups[part], target_rows[part]),
            rows[visit[2] : visit[3]],
        )
        _fold(state, query_side, targets, asking, panels, sums, bounds, floors, floors.copy())


@kernel
def _fold(
    state: Any,
    query_side: Any,
    target_side: Any,
    rows: np.ndarray,
    panels: Panels,
    sums: np.ndarray,
    bounds: np.ndarray,
    floors: np.ndarray,
    spare: np.ndarray,
) -> None:
    queries, kept, target_rows = query_side[0], state[1], target_side[3]
    for j in range(len(target_rows)):
        if target_rows[j] >= 0:
            floors[j] = kept[target_rows[j], -1]
    for first in range(0, len(rows), ROWS):
        block = rows[first : first + ROWS]
        for row in rows[first + ROWS : first + 2 * ROWS]:
            _prefetch_row(queries.codes, row)
            _prefetch_row(kept, row)
            prefetch(query_side[2], row)
            prefetch(queries.steps, row)
        rough_rows(queries, block, panels, sums, bounds)
        for i in range(len(block)):
            row, upper = block[i], bounds[i]
            floor, step, likely = kept[row, -1], queries.steps[row], False
            for j in range(len(upper)):
                upper[j] += _SLACK * (step + panels.steps[j])
                likely |= (upper[j] >= floor) | (upper[j] >= floors[j])
            if likely:
                _score_row(state, query_side, target_side, row, upper, floors, spare)


@kernel
def _score_row(
    state: Any,
    query_side: Any,
    target_side: Any,
    row: int,
    upper: np.ndarray,
    floors: np.ndarray,
    spare: np.ndarray,
) -> None:
    """`upper` bounds the row's score with each target, and `floors` are the targets' K-th best."""
    queries, query_ids, query_groups = query_side
    targets, ids, groups, target_rows = target_side
    group, floor = query_groups[row], state[1][row, -1]
    if floor == -np.inf:  # an empty row would take in every score, only to drop it again
        ceiling = state[5][row]
        for j in range(len(ids)):
            lower = upper[j] - 2 * _SLACK * (queries.steps[row] + targets.steps[j])
            spare[j] = lower if (groups[j] != group) & (upper[j] <= ceiling) else -np.inf
        floor = cut_off(spare[: len(ids)], state[1].shape[1], np.float32(2))[0]
    for start in range(0, len(upper), LANES):
        bits = above_floor(upper, start, floor) | above_floors(upper, start, floors, start)
        while bits:
            j = start + lowest_bit(bits)
            bits &= bits - 1
            if j >= len(ids) or groups[j] == group:
                continue
            score = half_product(queries.bits[row], targets.bits[j])
            score *= queries.inverse_lengths[row] * targets.inverse_lengths[j]
            if score >= floor:
                floor = max(floor, offer(state, row, ids[j], score))
            if score >= floors[j]:
                floors[j] = offer(state, target_rows[j], query_ids[row], score)


@kernel
def _prefetch_row(array: np.ndarray, row: int) -> None:
    width = array.shape[1]
    for place in range(0, width, _CACHE_LINE // array.itemsize):
        prefetch(array, row * width + place)
