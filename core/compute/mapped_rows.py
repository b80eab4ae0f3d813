"""Mapped arrays as kernels read them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from ...storage.arrays import array_writer, spans
from ...storage.folder.pieces import scratch_path
from .bundles import Bundle
from .compiled import inlined

_BLOCK_VALUES = 1 << 20


class Spread(Bundle):
    """Rows that lie in many mapped arrays. Those must stay open for as long as this is used."""

    addresses: np.ndarray
    lengths: np.ndarray
    kind: np.ndarray  # empty, and of their type

    @classmethod
    def of(cls, parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> Self:
        """From each part's values, and the offsets of its rows."""
        addresses = [one.ctypes.data + one.itemsize * offsets[:-1] for one, offsets in parts]
        lengths = [np.diff(offsets).astype(np.int32) for _, offsets in parts]
        return cls(np.concatenate(addresses), np.concatenate(lengths), parts[0][0][:0].flatten())


@intrinsic
def _array_at(_: Any, address: Any, length: Any, like: Any) -> Any:
    """As `carray`, but read-only like any mapped array, so that one compiled form serves both."""
    kind = types.Array(like.dtype, 1, "C", readonly=True)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, size = context.make_array(kind)(context, builder), like.dtype.bitwidth // 8
        data = builder.inttoptr(arguments[0], array.data.type)
        size = context.get_constant(types.intp, size)
        layout = {"shape": [arguments[1]], "strides": [size], "itemsize": size}
        context.populate_array(array, data=data, meminfo=None, **layout)
        return array._getvalue()

    return kind(types.intp, types.intp, like), generate


@inlined
def row_of(rows: Spread, number: int) -> Any:
    return _array_at(rows.addresses[number], rows.lengths[number], rows.kind)  # pyright: ignore


def zeros_within(memory: int, root: Path, length: int, dtype: DTypeLike) -> np.ndarray:
    """In a scratch file if they would not fit. It is written out first, lest the disk be full."""
    if length * np.dtype(dtype).itemsize <= memory:
        return np.zeros(length, dtype)
    with array_writer(path := scratch_path(root, ".npy"), dtype, (length,)) as append:
        for block in spans(length, _BLOCK_VALUES):
            append(np.zeros(block.stop - block.start, dtype))
    return np.asarray(np.load(path, mmap_mode="r+"))
