"""Which of the passages that a search has found are copies of their query's positives."""

import numpy as np

from ....storage.arrays import spans
from .likeness import Likeness, likeness
from .pairs import Pairs

_BLOCK_BYTES = 8 << 20
_UNSEEN = -1
_SHARERS_OF_A_TEMPLATE = 3


def likeness_to_positives(pairs: Pairs, queries: np.ndarray, passages: np.ndarray) -> np.ndarray:
    """Each passage's greatest, among the positives of the query in the same place."""
    found, positives = np.zeros(len(queries), np.int8), pairs.positives
    ends = np.cumsum(positives.offsets[queries + 1] - positives.offsets[queries])
    size = max(int(_BLOCK_BYTES / pairs.passages.mean_bytes), 1)
    for block in spans(int(ends[-1]) if len(ends) else 0, size):
        rows = np.searchsorted(ends, places := np.arange(block.start, block.stop), "right")
        own = positives.values[positives.offsets[queries[rows] + 1] - (ends[rows] - places)]
        texts = map(pairs.passages.text_bytes, (own, passages[rows]))
        np.maximum.at(found, rows, likeness(pairs.queries.text_bytes(queries[rows]), *texts))
    return found


def are_copies(alike: np.ndarray, templated: np.ndarray) -> np.ndarray:
    return (alike == Likeness.COPY) | ((alike == Likeness.ONE_SIGN) & ~templated)


def copies_of_positives(
    pairs: Pairs, queries: np.ndarray, ids: np.ndarray, wanted: int
) -> tuple[np.ndarray, np.ndarray]:
    """Marks the copies in each query's row, up to its `wanted` others. An id of -1 is neither.

    Also marks the queries whose positives have a template: several in the row differ by a sign.
    """
    alike = np.where(ids >= 0, _UNSEEN, Likeness.DISTINCT).astype(np.int8)
    while True:
        sharers = np.isin(alike, [Likeness.ONE_SIGN, Likeness.BOTH_SIGNS]).sum(axis=1)
        templated = sharers >= _SHARERS_OF_A_TEMPLATE
        copies = are_copies(alike, templated[:, None])
        others = (ids >= 0) & ~copies
        needed = np.cumsum(others, axis=1) - others < wanted
        # Where there are copies, the whole row is looked at: more follow, or it shows a template.
        rows, slots = np.nonzero((alike == _UNSEEN) & (needed | copies.any(axis=1, keepdims=True)))
        if not len(rows):
            return copies & needed, templated
        alike[rows, slots] = likeness_to_positives(pairs, queries[rows], ids[rows, slots])
