"""What the compiled loops of these jobs share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numba import njit
from numba.np.numpy_support import carray
from numpy.typing import DTypeLike

from ...storage.arrays import array_writer, spans
from ...storage.folder.pieces import scratch_path
from .compiled import pointer

_BLOCK_VALUES = 1 << 20


class Spread(NamedTuple):
    """Rows that lie in many mapped arrays. Those must stay open for as long as this is used."""

    addresses: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> Self:
        """From each part's values, and the offsets of its rows."""
        addresses = [one.ctypes.data + one.itemsize * offsets[:-1] for one, offsets in parts]
        lengths = [np.diff(offsets).astype(np.int32) for _, offsets in parts]
        return cls(np.concatenate(addresses), np.concatenate(lengths))


@njit(inline="always")
def row_of(rows: Spread, number: int, kind: Any) -> Any:
    return carray(pointer(rows.addresses[number]), rows.lengths[number], kind)


def zeros_within(memory: int, root: Path, length: int, dtype: DTypeLike) -> np.ndarray:
    """In a scratch file if they would not fit. It is written out first, lest the disk be full."""
    if length * np.dtype(dtype).itemsize <= memory:
        return np.zeros(length, dtype)
    with array_writer(path := scratch_path(root, ".npy"), dtype, (length,)) as append:
        for block in spans(length, _BLOCK_VALUES):
            append(np.zeros(block.stop - block.start, dtype))
    return np.asarray(np.load(path, mmap_mode="r+"))
