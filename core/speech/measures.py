"""An epoch's promises and figures, worked out from its batches alone."""

import numpy as np

from ...storage.speech.plan import Epoch
from .budgets import Budget, Lengths
from .packing import budget_edges, fewest_batches
from .rules import Rules
from .shuffling import permutation, stream


def padded_costs(durations: np.ndarray, epoch: Epoch) -> np.ndarray:
    return np.diff(epoch.edges) * np.maximum.reduceat(durations[epoch.order], epoch.edges[:-1])


def broken_promises(
    durations: np.ndarray,
    epoch: Epoch,
    rules: Rules,
    steps: int,
    tokens: np.ndarray | None = None,
    mix: np.ndarray | None = None,
) -> list[str]:
    sizes = np.diff(epoch.edges)
    if (epoch.edges[0], epoch.edges[-1]) != (0, len(epoch.order)) or (sizes < 1).any():
        return ["a batch is empty"]
    uses = np.bincount(epoch.order, minlength=len(durations))
    if len(uses) > len(durations) or (mix is None and (uses != 1).any()):
        return ["an utterance is missing or repeated"]
    if mix is not None and (np.add.reduceat(uses, mix[:, 0]) != mix[:, 2]).any():
        return ["a source does not have its share"]
    del uses
    longest = Lengths(durations, tokens).at(epoch.order).longest(epoch.edges)
    taken, uneven = divmod(len(sizes), rules.world_size)
    is_even = not uneven and (taken == steps if mix is None else taken >= steps)
    is_short = sizes < (rules.batch_size or 0)
    short_steps = len(np.unique(np.flatnonzero(is_short) // rules.world_size))
    faults = {
        "a batch is over the budget": _over_budget(sizes, longest, rules).any(),
        f"the ranks do not each have {steps} steps": not is_even,
        "more than two steps have short batches": short_steps > 2 and not rules.scatters_short,
    }
    return [fault for fault, found in faults.items() if found]


def _over_budget(sizes: np.ndarray, longest: Lengths, rules: Rules) -> np.ndarray:
    """From the rules as they were given, and not from what the planner made of them."""
    seconds, tokens = longest.durations, 0 if longest.tokens is None else longest.tokens
    cost = seconds + seconds * seconds / (rules.quadratic_duration or np.inf)
    measured = np.full(len(sizes), not rules.buckets)
    for most_seconds, most_tokens, size in rules.buckets:
        measured |= (
            (seconds <= most_seconds) & (tokens <= (most_tokens or np.inf)) & (sizes <= size)
        )
    return (
        ~measured
        | (sizes > (rules.batch_size or rules.max_utterances or np.inf))
        | (sizes * cost > (rules.max_duration or np.inf))
        | (sizes * tokens > (rules.max_tokens or np.inf))
    )


def repeats_too_soon(uses: np.ndarray, mix: np.ndarray) -> bool:
    """`uses` counts each utterance through all epochs so far."""
    firsts = mix[:, 0]
    return bool((np.maximum.reduceat(uses, firsts) - np.minimum.reduceat(uses, firsts) > 1).any())


def padding(durations: np.ndarray, epoch: Epoch) -> float:
    padded = padded_costs(durations, epoch).sum()
    return max(float(1 - durations[epoch.order].sum() / padded), 0) if padded else 0.0


def imbalance(durations: np.ndarray, epoch: Epoch, ranks: int) -> float:
    costs = padded_costs(durations, epoch).reshape(-1, ranks)
    return max(float(1 - (costs.mean(axis=1) / costs.max(axis=1)).mean()), 0)


def repeated_pairs(epoch: Epoch, following: Epoch) -> float:
    """The share of the pairs in one batch that are in one batch again."""
    sizes, later = np.diff(epoch.edges), np.diff(following.edges)
    batch_of = np.full(max(epoch.order.max(), following.order.max()) + 1, -1)
    batch_of[following.order] = np.repeat(np.arange(len(later)), later)
    both = batch_of[epoch.order]
    del batch_of
    absent = both < 0  # from the next epoch of a mix
    both += np.repeat(np.arange(len(sizes)) * len(later), sizes)
    together = np.unique(both[~absent] if absent.any() else both, return_counts=True)[1]
    return float(together @ (together - 1) / max(sizes @ (sizes - 1), 1))


def random_batches(durations: np.ndarray, rules: Rules, tokens: np.ndarray | None = None) -> Epoch:
    """What a plain shuffle gives under the same budget."""
    order = permutation(stream(rules.seed, "random"), len(durations))
    if rules.batch_size:
        return Epoch(order, np.append(np.arange(0, len(order), rules.batch_size), len(order)))
    shuffled, budget = Lengths(durations, tokens).at(order), Budget.of(rules)
    return Epoch(order, budget_edges(shuffled, budget, fewest_batches(shuffled, budget)))
