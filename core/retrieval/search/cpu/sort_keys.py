"""A score and an id as one integer, lowest for the best, so that a sort also breaks ties by id."""

import numpy as np

from ...compiled import kernel
from ..join import ID_BITS

EMPTY = np.iinfo(np.int64).max


@kernel
def sort_key(score: float, target: int) -> int:
    """The bits of a float32 below 2, without its sign, are a 30-bit number in the same order."""
    size = np.int64(np.float32(abs(score)).view(np.int32))
    return EMPTY if target < 0 else int(-size if score > 0 else size) << ID_BITS | target


@kernel
def id_of(key: int) -> int:
    return key & (1 << ID_BITS) - 1


@kernel
def score_of(key: int) -> np.float32:
    size = np.int32(abs(key >> ID_BITS)).view(np.float32)
    return -size if key >> ID_BITS > 0 else size
