"""Folding targets into a top-K by rough scores first. Only a likely pair is scored truly."""

from typing import Any

import numpy as np

from .byte_lanes import ROWS
from .codes import Coded, Panels, half_product, rough_rows
from .lanes import LANES, above_floor, above_floors, kernel, lowest_bit, prefetch
from .top_k import RunningTopK, offer

# Times the sum of the two steps, this is six standard deviations of a rough score's error.
_SLACK = np.float32(1.25)
_CACHE_LINE = 64


def fold_screened(
    running: RunningTopK,
    queries: Coded,
    query_ids: np.ndarray,
    rows: np.ndarray,
    targets: Coded,
    ids: np.ndarray,
    groups: np.ndarray,
    target_rows: np.ndarray,
) -> None:
    """Offer the targets to these `rows`, and the rows to each of `target_rows` that is not -1."""
    panels = Panels.of(targets)
    shape = (ROWS, len(panels.steps))
    floors = np.full(shape[1], np.inf, np.float32)
    scratch = np.empty(shape, np.int16), np.empty(shape, np.float32), floors
    query_side = queries, query_ids, running.groups
    _fold(running.state, query_side, rows, (targets, ids, groups), target_rows, panels, scratch)


@kernel
def _fold(
    state: Any,
    query_side: Any,
    rows: np.ndarray,
    target_side: Any,
    target_rows: np.ndarray,
    panels: Panels,
    scratch: Any,
) -> None:
    queries, query_ids, query_groups = query_side
    targets, ids, groups = target_side
    sums, bounds, floors = scratch
    kept, last, width = state[1], state[1].shape[1] - 1, len(floors)
    for j in range(len(ids)):
        if target_rows[j] >= 0:
            floors[j] = kept[target_rows[j], last]
    for first in range(0, len(rows), ROWS):
        block = rows[first : first + ROWS]
        for row in rows[first + ROWS : first + 2 * ROWS]:
            _prefetch_row(queries.codes, row)
            _prefetch_row(kept, row)
            prefetch(query_groups, row)
            prefetch(queries.steps, row)
        rough_rows(queries, block, panels, sums, bounds)
        for i in range(len(block)):
            row = block[i]
            group, floor, step = query_groups[row], kept[row, last], queries.steps[row]
            for j in range(width):
                bounds[i, j] += _SLACK * (step + panels.steps[j])
            for start in range(0, width, LANES):
                bits = above_floor(bounds, i * width + start, floor)
                bits |= above_floors(bounds, i * width + start, floors, start)
                while bits:
                    j = start + lowest_bit(bits)
                    bits &= bits - 1
                    if j >= len(ids) or groups[j] == group:
                        continue
                    score = half_product(queries.bits[row], targets.bits[j])
                    score *= queries.inverse_lengths[row] * targets.inverse_lengths[j]
                    if score >= floor:
                        floor = offer(state, row, ids[j], score)
                    if score >= floors[j]:
                        floors[j] = offer(state, target_rows[j], query_ids[row], score)


@kernel
def _prefetch_row(array: np.ndarray, row: int) -> None:
    width = array.shape[1]
    for place in range(0, width, _CACHE_LINE // array.itemsize):
        prefetch(array, row * width + place)
