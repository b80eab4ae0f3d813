"""Cutting a sequence of utterances into a given number of batches."""

from bisect import bisect_left

import numpy as np

from ..compute.compiled import compiled
from .budgets import Budget, Lengths

_BUDGET_STEPS = 1 << 14
_NOWHERE = np.empty(0, np.int64)


def fewest_batches(lengths: Lengths, budget: Budget) -> int:
    return _pack(*_arrays(lengths), budget, 1.0, 1.0, 0, _NOWHERE)


def _arrays(lengths: Lengths) -> tuple[np.ndarray, np.ndarray]:
    return lengths.durations, _NOWHERE if lengths.tokens is None else lengths.tokens


def budget_edges(lengths: Lengths, budget: Budget, batches: int) -> np.ndarray:
    """Exactly `batches`, from `fewest_batches` up to one for each utterance, all about as full.

    The budget is lowered until no more can be spared. One step lower gives too many batches, so
    that is used up to the point where it has added just enough.
    """
    durations, tokens = _arrays(lengths)

    def count(step: int, switch: int, edges: np.ndarray = _NOWHERE) -> int:
        low, high = (level / _BUDGET_STEPS for level in (step - 1, step))
        return _pack(durations, tokens, budget, low, high, switch, edges)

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


@compiled
def _pack(
    durations: np.ndarray,
    tokens: np.ndarray,
    budget: Budget,
    low: float,
    high: float,
    switch: int,
    edges: np.ndarray,
) -> int:
    """Greedily, to the share `low` of the budget for batches that start before `switch`."""
    duration_edges, token_edges, sizes = budget.duration_edges, budget.token_edges, budget.sizes
    batches, start, has_tokens = 0, 0, len(tokens) > 0
    while start < len(durations):
        share = max(low if start < switch else high, 1e-300)
        most_seconds, most_tokens = budget.seconds * share, budget.tokens * share
        longest, cost, wordiest, row, column, most = -1.0, 0.0, 0, 0, 0, 0.0
        stop = len(durations)
        for place in range(start, len(durations)):
            duration = durations[np.uint64(place)]
            if duration > longest or (has_tokens and tokens[place] > wordiest):
                longest = max(longest, duration)
                wordiest = max(wordiest, tokens[place]) if has_tokens else 0
                cost = longest + longest * longest / budget.quadratic
                while longest > duration_edges[row]:
                    row += 1
                while wordiest > token_edges[column]:
                    column += 1
                most = sizes[row, column] * share
                most = min(most, np.floor(most_tokens) / wordiest) if wordiest else most
            size = float(place - start + 1)
            if (size * cost > most_seconds or size > most) and place > start:
                stop = place
                break
        batches, start = batches + 1, stop
        if batches < len(edges):
            edges[batches] = stop
    return batches
