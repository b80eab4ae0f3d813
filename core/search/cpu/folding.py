"""Putting together rows of neighbours that were found apart."""

import numpy as np

from ...compute.compiled import kernel
from ..join import TopK
from ..recall import SCORE_TOLERANCE


def fold_into(top: TopK, rows: np.ndarray, found: TopK) -> None:
    """Row `rows[n]` becomes the best of itself and of row n of `found`. They may share targets."""
    spare = np.empty(top.ids.shape[1], np.int64), np.empty(top.ids.shape[1], np.float32)
    _fold(top, rows, found, *spare)


def carried(old: TopK, old_rows: np.ndarray, new_ids: np.ndarray) -> tuple[TopK, np.ndarray]:
    """Rows of an earlier map under new ids, and whether each lost a target or is itself new."""
    shapes = (len(old_rows), old.ids.shape[1]), (len(old_rows),)
    top = TopK(*(np.empty(shape, kind) for shape in shapes for kind in (np.int64, np.float32)))
    lost = np.empty(len(old_rows), bool)
    _carry(old, old_rows, new_ids, top, lost)
    return top, lost


@kernel
def _before(score: float, target: int, other_score: float, other: int) -> bool:
    return score > other_score or (score == other_score and target < other)


@kernel
def _fold(top: TopK, rows: np.ndarray, found: TopK, ids: np.ndarray, scores: np.ndarray) -> None:
    k = len(ids)
    for number in range(len(rows)):
        row, copy, copy_score = rows[number], found.copies[number], found.copy_scores[number]
        if copy >= 0 and _before(copy_score, copy, top.copy_scores[row], top.copies[row]):
            top.copies[row], top.copy_scores[row] = copy, copy_score
        if found.ids[number, 0] < 0 or found.scores[number, 0] < top.scores[row, k - 1]:
            continue
        mine = theirs = taken = 0
        while taken < k:
            one, score = (top.ids[row, mine], top.scores[row, mine]) if mine < k else (-1, -np.inf)
            other = found.ids[number, theirs] if theirs < k else -1
            if other >= 0 and (one < 0 or _before(found.scores[number, theirs], other, score, one)):
                one, score, theirs = other, found.scores[number, theirs], theirs + 1
            elif one >= 0:
                mine += 1
            else:
                break
            # Two kinds of device may have scored one pair a rounding apart.
            place = taken - 1
            while place >= 0 and ids[place] != one and scores[place] - score <= SCORE_TOLERANCE:
                place -= 1
            if place < 0 or ids[place] != one:
                ids[taken], scores[taken] = one, score
                taken += 1
        for place in range(taken):
            top.ids[row, place], top.scores[row, place] = ids[place], scores[place]


@kernel
def _carry(
    old: TopK, old_rows: np.ndarray, new_ids: np.ndarray, top: TopK, lost: np.ndarray
) -> None:
    k = top.ids.shape[1]
    for row in range(len(old_rows)):
        source, taken = old_rows[row], 0
        lost[row], top.copies[row], top.copy_scores[row] = source < 0, -1, -np.inf
        for slot in range(k if source >= 0 else 0):
            if old.ids[source, slot] < 0:
                break
            target, score, place = new_ids[old.ids[source, slot]], old.scores[source, slot], taken
            if target < 0:
                lost[row] = True
                continue
            # New ids may put a tie in another order.
            while place and _before(
                score, target, top.scores[row, place - 1], top.ids[row, place - 1]
            ):
                top.ids[row, place] = top.ids[row, place - 1]
                place -= 1
            top.ids[row, place], top.scores[row, taken] = target, score
            taken += 1
        for slot in range(taken, k):
            top.ids[row, slot], top.scores[row, slot] = -1, -np.inf
        if source >= 0 and old.copies[source] >= 0:
            top.copies[row] = new_ids[old.copies[source]]
            if top.copies[row] >= 0:
                top.copy_scores[row] = old.copy_scores[source]
            else:
                lost[row] = True
