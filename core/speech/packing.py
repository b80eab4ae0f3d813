"""Cutting a sequence of durations into a given number of batches."""

from bisect import bisect_left

import numpy as np
from numba import njit

_BUDGET_STEPS = 1 << 14


def fewest_batches(durations: np.ndarray, budget: float) -> int:
    return _pack(durations, budget, budget, 0, np.empty(0, np.int64))


def budget_edges(durations: np.ndarray, budget: float, batches: int) -> np.ndarray:
    """Exactly `batches`, from `fewest_batches` up to one for each duration, all about as full.

    The budget is lowered until no more can be spared. One step lower gives too many batches, so
    that is used up to the point where it has added just enough.
    """
    nowhere = np.empty(0, np.int64)

    def count(step: int, switch: int, edges: np.ndarray = nowhere) -> int:
        low, high = (budget * (level / _BUDGET_STEPS) for level in (step - 1, step))
        return _pack(durations, low, high, switch, edges)

    step = bisect_left(range(_BUDGET_STEPS), True, lo=1, key=lambda n: count(n, 0) <= batches)
    switch = 0
    if count(step, 0) < batches:
        switch = bisect_left(range(len(durations)), True, key=lambda n: count(step, n) >= batches)
    edges = np.zeros(batches + 1, np.int64)
    count(step, switch, edges)
    return edges


def sized_edges(count: int, size: int, ranks: int, steps: int) -> np.ndarray:
    """Every batch has `size`, but for those of the last step or two, which share what is left."""
    full = steps - 1 if count - (steps - 1) * ranks * size >= ranks else steps - 2
    if size == 1:
        return np.arange(count + 1)
    taken, sharing = full * ranks * size, (steps - full) * ranks
    rest = taken + np.arange(sharing + 1) * (count - taken) // sharing
    return np.concatenate([np.arange(0, taken, size), rest])


@njit(nogil=True, cache=True)
def _pack(durations: np.ndarray, low: float, high: float, switch: int, edges: np.ndarray) -> int:
    """Greedily, to the budget `low` for batches that start before `switch`. Returns the count."""
    batches, start, longest = 1, 0, 0.0
    budget = low if switch else high
    for place in range(len(durations)):
        longest = max(longest, durations[place])
        if (place - start + 1) * longest > budget and place > start:
            if batches < len(edges):
                edges[batches] = place
            batches, start, longest = batches + 1, place, durations[place]
            budget = low if start < switch else high
    if batches < len(edges):
        edges[batches] = len(durations)
    return batches
