"""Rough scores of lists with the rows that probe them. Each likely pair goes on a shortlist."""

import numpy as np

from ...compute.compiled import compiled, inlined, kernel
from .byte_lanes import ROWS
from .codes import ROUNDING, SLACK, Panels, pack, rough_rows
from .lanes import LANES, above_floor, above_floors, equal_to, lowest_bit, prefetch, raise_to
from .shortlists import Held, Scratch, gap_of, lowered, note, prefetch_row, scratch_for
from .top_k import cut_off

# Askers whose hits are noted together, so that their shortlists are fetched side by side.
_STRIP = 8 * ROWS
_NONE = np.float32(-np.inf)


@compiled
def scout(held: Held, visits: np.ndarray, askers: np.ndarray) -> None:
    """Notes nothing, but keeps in each slot of an empty shortlist the best of some targets.

    The K-th of those is a floor that spares `screen` most of its hits. Where threads race for a
    slot, the floor is only lower.
    """
    spare, turns, best = np.empty((2, ROWS), np.int64), np.arange(_STRIP), held.shortlists.bounds
    for visit in visits:
        start, stop, first, last = visit
        panels, groups = pack(held.coded, start, stop, True), held.groups[start:stop]
        bounds = np.empty((_STRIP, len(panels.steps)), np.float32)
        for strip in range(first, last, _STRIP):
            rows = askers[strip : min(strip + _STRIP, last)]
            for row in rows:
                prefetch_row(best, row)
            _bound(held, askers[strip:last], panels, bounds, turns, spare)
            for i, row in enumerate(rows):
                gap, group, ceiling = gap_of(held.coded, row), held.groups[row], held.ceilings[row]
                own = bounds[i]
                for j in range(len(groups)):
                    counts = (groups[j] != group) & (own[j] <= ceiling)
                    own[j] = lowered(own[j], gap, panels.steps[j]) if counts else _NONE
                slot = start * LANES % best.shape[1]
                for lane in range(0, len(own), LANES):
                    raise_to(best, row * best.shape[1] + slot, own, lane)
                    slot = slot + LANES if slot + LANES < best.shape[1] else 0


@kernel
def raise_floors(held: Held, scouts: np.ndarray) -> None:
    for row in scouts:
        floor = cut_off(held.shortlists.bounds[row], held.top.ids.shape[1], np.float32(2))[0]
        held.shortlists.floors[row] = floor


@compiled
def screen(held: Held, visits: np.ndarray, askers: np.ndarray, both_ways: bool) -> None:
    """Many visits in one call, or the threads would wait for the interpreter between them.

    A visit is a start and a stop among the table's rows, and the same in `askers`.
    """
    scratch, spare, turns = scratch_for(held), np.empty((2, ROWS), np.int64), np.arange(_STRIP)
    for visit in visits:
        start, stop, first, last = visit
        panels = pack(held.coded, start, stop, True)
        width = len(panels.steps)
        floors, groups = np.full(width, np.inf, np.float32), np.zeros(width, np.int64)
        for j in range(stop - start):
            groups[j] = held.groups[start + j]
            floors[j] = held.shortlists.floors[start + j] if both_ways else np.inf
        strip = np.empty((_STRIP, width), np.float32), np.empty(_STRIP * width // LANES, np.int32)
        members = start, stop, floors, groups
        _visit(held, members, panels, askers[first:last], strip, turns, spare, scratch)


@kernel
def _visit(
    held: Held,
    members: tuple[int, int, np.ndarray, np.ndarray],
    panels: Panels,
    askers: np.ndarray,
    strip: tuple[np.ndarray, np.ndarray],
    turns: np.ndarray,
    spare: np.ndarray,
    scratch: Scratch,
) -> None:
    (start, stop, floors, groups), (bounds, likely), lists = members, strip, held.shortlists
    for first in range(0, len(askers), _STRIP):
        rows = askers[first : first + _STRIP]
        _bound(held, askers[first:], panels, bounds, turns, spare)
        count = _find_likely(bounds, rows, lists.floors, floors, likely)
        for n in range(count):
            row = rows[np.uint32(likely[n] >> 16)]
            prefetch_row(lists.places, row)
            prefetch_row(lists.bounds, row)
            prefetch(lists.locks, row)
            prefetch(lists.counts, row)
        for n in range(count):
            i, lane = np.uint32(likely[n] >> 16), likely[n] & 0xFFFF
            row, upper = np.int64(rows[i]), bounds[i]
            others = ~equal_to(groups, lane, held.groups[row])
            others &= (1 << min(stop - start - lane, LANES)) - 1
            bits = above_floor(upper, lane, lists.floors[row]) & others
            if bits and held.ceilings[row] < np.inf:
                bits &= ~_lesser_copies(held, row, upper, panels.steps, lane)
            bits |= (above_floors(upper, lane, floors, lane) & others) << LANES
            while bits:
                bit, bits = lowest_bit(bits), bits & bits - 1
                j = lane + bit % LANES
                own, other = (row, start + j) if bit < LANES else (start + j, row)
                floor = note(held, own, other, upper[np.uint64(j)], scratch)
                floors[np.uint64(j)] = floors[np.uint64(j)] if bit < LANES else floor


@inlined
def _bound(
    held: Held,
    askers: np.ndarray,
    panels: Panels,
    bounds: np.ndarray,
    turns: np.ndarray,
    spare: np.ndarray,
) -> None:
    """For the first strip of these askers."""
    for i in range(0, min(len(askers), _STRIP), ROWS):
        for row in askers[i + ROWS : i + 2 * ROWS]:
            prefetch_row(held.coded.codes, row)
            prefetch(held.coded.steps, row)
            prefetch(held.coded.shifts, row)
            prefetch(held.shortlists.floors, row)
            prefetch(held.groups, row)
        rough_rows(held.coded, askers[i : i + ROWS], panels, 0, bounds, turns[i:], spare)


@inlined
def _lesser_copies(held: Held, row: int, upper: np.ndarray, steps: np.ndarray, lane: int) -> int:
    """A bit for each target that is surely above the ceiling, and below the row's best such."""
    bits, best = 0, held.top.copy_scores[row]
    most = (2 * SLACK + held.coded.codes.shape[1] / 4) * held.coded.steps[row]
    for j in range(lane, lane + LANES):
        lowest = upper[j] - most * steps[j] - 2 * ROUNDING
        bits |= ((lowest > held.ceilings[row]) & (upper[j] < best)) << j - lane
    return bits


@inlined
def _find_likely(
    bounds: np.ndarray, rows: np.ndarray, own: np.ndarray, theirs: np.ndarray, likely: np.ndarray
) -> int:
    """Each row and first lane of LANES bounds of which one reaches a floor. With no branch."""
    count = np.uint32(0)
    for i in range(len(rows)):
        upper, floor = bounds[i], own[np.uint32(rows[i])]
        for lane in range(0, len(upper), LANES):
            bits = above_floor(upper, lane, floor) | above_floors(upper, lane, theirs, lane)
            likely[count] = i << 16 | lane
            count = np.uint32(count + (bits != 0))
    return int(count)
