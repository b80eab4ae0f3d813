"""The batches of an epoch that are still to come, after any history of stops and world sizes."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...storage.errors import InputError

# Either {world_size, steps}: so many steps were consumed. Or {world_size, worker, workers}: from
# here on, only this loader worker's share of the steps counts.
Event = Mapping[str, int]


def remaining_steps(edges: np.ndarray, history: Sequence[Event], world_size: int) -> np.ndarray:
    """Where each batch starts and stops in the epoch's order, as (steps, ranks, 2)."""
    batches = np.column_stack([edges[:-1], edges[1:]])
    for event in history:
        steps = _dealt(batches, event["world_size"])
        taken = (
            slice(event["worker"], None, event["workers"])
            if "worker" in event
            else slice(event["steps"], None)
        )
        batches = steps[taken].reshape(-1, 2)
    return _dealt(batches, world_size)


def _dealt(batches: np.ndarray, ranks: int) -> np.ndarray:
    """Where the ranks do not divide the batches, the largest are halved until they do."""
    for _ in range(-len(batches) % ranks):
        largest = int(np.diff(batches).argmax())
        start, stop = batches[largest]
        if stop - start < 2:
            raise InputError(
                f"The {len(batches):,} utterances left in this epoch cannot give each of {ranks:,} "
                "ranks the same number of batches. Finish it on fewer ranks, or go on to the next."
            )
        batches = np.insert(batches, largest, [start, (start + stop) // 2], axis=0)
        batches[largest + 1, 0] = batches[largest, 1]
    return batches.reshape(-1, ranks, 2)
