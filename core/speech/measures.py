"""An epoch's promises and figures, worked out from its batches alone."""

import numpy as np

from ...storage.speech.plan import Epoch
from .packing import budget_edges, fewest_batches
from .planner import Rules
from .shuffling import permutation, stream


def padded_costs(durations: np.ndarray, epoch: Epoch) -> np.ndarray:
    return np.diff(epoch.edges) * np.maximum.reduceat(durations[epoch.order], epoch.edges[:-1])


def broken_promises(durations: np.ndarray, epoch: Epoch, rules: Rules, steps: int) -> list[str]:
    sizes = np.diff(epoch.edges)
    if (epoch.edges[0], epoch.edges[-1]) != (0, len(epoch.order)) or (sizes < 1).any():
        return ["a batch is empty"]
    if not np.array_equal(np.sort(epoch.order), np.arange(len(durations))):
        return ["an utterance is missing or repeated"]
    costs = sizes if rules.batch_size else padded_costs(durations, epoch)
    faults = {
        "a batch is over the budget": costs.max() > (rules.batch_size or rules.max_duration),
        f"the ranks do not each have {steps} steps": len(sizes) != steps * rules.world_size,
    }
    return [fault for fault, found in faults.items() if found]


def padding(durations: np.ndarray, epoch: Epoch) -> float:
    return max(float(1 - durations[epoch.order].sum() / padded_costs(durations, epoch).sum()), 0)


def imbalance(durations: np.ndarray, epoch: Epoch, ranks: int) -> float:
    costs = padded_costs(durations, epoch).reshape(-1, ranks)
    return max(float(1 - (costs.mean(axis=1) / costs.max(axis=1)).mean()), 0)


def repeated_pairs(epoch: Epoch, following: Epoch) -> float:
    """The share of the pairs in one batch that are in one batch again."""
    sizes, later = np.diff(epoch.edges), np.diff(following.edges)
    batch_of = np.empty(following.order.max() + 1, np.int64)
    batch_of[following.order] = np.repeat(np.arange(len(later)), later)
    both = batch_of[epoch.order]
    del batch_of
    both += np.repeat(np.arange(len(sizes)) * len(later), sizes)
    together = np.unique(both, return_counts=True)[1]
    return float(together @ (together - 1) / max(sizes @ (sizes - 1), 1))


def random_batches(durations: np.ndarray, rules: Rules) -> Epoch:
    """What a plain shuffle gives under the same budget."""
    order = permutation(stream(rules.seed, "random"), len(durations))
    if rules.max_duration is None:
        return Epoch(order, np.append(np.arange(0, len(order), rules.batch_size), len(order)))
    shuffled, budget = durations[order], rules.max_duration
    return Epoch(order, budget_edges(shuffled, budget, fewest_batches(shuffled, budget)))
