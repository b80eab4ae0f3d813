"""The keys of `storage.hashing` for many rows, without holding the interpreter.

Python's xxhash holds it for each short row, so a kernel calls the same C function.
"""

import ctypes
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from xxhash import _xxhash  # pyright: ignore[reportAttributeAccessIssue]

from ...storage.hashing import KEY, byte_keys
from ...storage.ragged import Ragged
from .compiled import kernel

_SYMBOL = "nearfield_xxh3_128"
_exported = getattr(ctypes.CDLL(_xxhash.__file__), "XXH3_128bits", None)
if _exported:
    binding.add_symbol(_SYMBOL, ctypes.cast(_exported, ctypes.c_void_p).value)


def row_keys(rows: Ragged) -> np.ndarray:
    """The key of each row's bytes."""
    if not _exported:  # a build of xxhash may hide it
        return byte_keys(rows.byte_strings())
    halves = np.empty((len(rows), 2), np.uint64)
    _hash_rows(np.ascontiguousarray(rows.values), rows.offsets, halves)
    return halves.astype(">u8").view(KEY).reshape(-1)


def matrix_keys(matrix: np.ndarray) -> np.ndarray:
    data = np.ascontiguousarray(matrix).view(np.uint8)
    return row_keys(Ragged(data.reshape(-1), np.arange(len(data) + 1) * data.shape[1]))


@intrinsic
def _xxh3(_: Any, address: Any, size: Any) -> Any:
    """The low half and the high one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = [ir.IntType(64)] * 2
        kind = ir.FunctionType(ir.LiteralStructType(words), words)
        found = builder.call(
            cgutils.get_or_insert_function(builder.module, kind, _SYMBOL), arguments
        )
        return context.make_tuple(
            builder, signature.return_type, cgutils.unpack_tuple(builder, found, 2)
        )

    return types.UniTuple(types.uint64, 2)(types.uint64, types.uint64), generate


@kernel
def _hash_rows(data: np.ndarray, offsets: np.ndarray, halves: np.ndarray) -> None:
    for row in range(len(halves)):
        start, size = data[offsets[row] :].ctypes.data, offsets[row + 1] - offsets[row]
        halves[row, 1], halves[row, 0] = _xxh3(start, size)  # pyright: ignore
