"""Dealing what is left of an epoch to any number of ranks."""

from collections.abc import Mapping, Sequence

import numpy as np

# Either {world_size, steps}: so many steps were consumed. Or {world_size, worker, workers}: from
# here on, only this loader worker's share of the steps counts.
Event = Mapping[str, int]


def remaining_steps(edges: np.ndarray, history: Sequence[Event], world_size: int) -> np.ndarray:
    """As (steps, ranks, 3): each batch's start and stop in the order, and 1 if it is a repeat."""
    batches = np.column_stack([edges[:-1], edges[1:], np.zeros_like(edges[1:])])
    for event in history:
        steps = _dealt(batches, event["world_size"], edges[-1])
        taken = (
            slice(event["worker"], None, event["workers"])
            if "worker" in event
            else slice(event["steps"], None)
        )
        batches = steps[taken].reshape(-1, 3)
    return _dealt(batches, world_size, edges[-1])


def _dealt(batches: np.ndarray, ranks: int, utterances: int) -> np.ndarray:
    """Where the ranks do not divide the batches, the largest are halved until they do.

    Once none can be, the epoch's first utterances fill the last step, one for each idle rank.
    """
    batches = batches[batches[:, 2] == 0]
    while lacking := -len(batches) % ranks:
        largest = int((batches[:, 1] - batches[:, 0]).argmax())
        start, stop, _ = batches[largest]
        if stop - start < 2:
            first = np.arange(lacking) % utterances
            batches = np.vstack([batches, np.column_stack([first, first + 1, np.ones_like(first)])])
        else:
            batches = np.insert(batches, largest, [start, (start + stop) // 2, 0], axis=0)
            batches[largest + 1, 0] = batches[largest, 1]
    return batches.reshape(-1, ranks, 3)
