"""Copying many slices of an array into rows."""

from typing import Any

import numpy as np

from ...storage.ragged import Ragged
from .compiled import inlined, kernel

_NOTHING = np.empty(0, np.uint8)


def slices(
    values: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    head: np.ndarray = _NOTHING,
    tail: np.ndarray = _NOTHING,
) -> Ragged:
    """A row for each slice, between `head` and `tail`."""
    lengths = stops - starts + len(head) + len(tail)
    rows = Ragged.of_lengths(np.empty(lengths.sum(), values.dtype), lengths)
    head, tail = head.astype(values.dtype), tail.astype(values.dtype)
    _copy(frozen(values), frozen(starts), frozen(stops), head, tail, rows.values)
    return rows


def take(ragged: Ragged, rows: np.ndarray) -> Ragged:
    return slices(ragged.values, ragged.offsets[rows], ragged.offsets[rows + 1])


def frozen(array: np.ndarray) -> np.ndarray:
    """Numba compiles once for read-only arrays and again for writable ones."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@kernel
def _copy(
    values: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    head: np.ndarray,
    tail: np.ndarray,
    copied: np.ndarray,
) -> None:
    filled = 0
    for row in range(len(starts)):
        filled = append(copied, filled, head, 0, len(head))
        filled = append(copied, filled, values, starts[row], stops[row])
        filled = append(copied, filled, tail, 0, len(tail))


@inlined
def append(target: np.ndarray, filled: int, source: np.ndarray, start: Any, stop: Any) -> int:
    """A loop, since assigning a slice costs more than copying a few values."""
    for step in range(stop - start):
        target[np.uint64(filled + step)] = source[np.uint64(start + step)]
    return filled + stop - start
