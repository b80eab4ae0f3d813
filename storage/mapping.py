"""A `.npy` file mapped read-only, at the cost of no file descriptor.

Python's `mmap` keeps one open for each map, and a process is commonly allowed 1,024.
"""

import ctypes
import math
import mmap
import os
import threading
import weakref
from pathlib import Path

import numpy as np

_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.mmap.restype = ctypes.c_ssize_t
_LIBC.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64
_LIBC.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t
_LIBC.madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_SHORT_BYTES = 32 << 20
_FETCHED_BYTES = 120 << 10  # Linux may cut a longer request short
# NumPy parses a header with `ast`, which in Python 3.11 may fail in two threads at once.
_PARSING_HEADER = threading.Lock()


class _Mapped:
    """The bytes of a file, for as long as an array refers to them."""

    def __init__(self, descriptor: int, size: int) -> None:
        address = _LIBC.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
        if address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self.__array_interface__ = {"shape": (size,), "typestr": "u1", "data": (address, True)}
        # At exit, other threads may still be reading.
        weakref.finalize(self, _LIBC.munmap, address, size).atexit = False


def map_array(path: Path) -> np.ndarray:
    """Raises ValueError for a file that is not as `array_writer` leaves one."""
    with path.open("rb", buffering=0) as file:
        with _PARSING_HEADER:
            np.lib.format.read_magic(file)
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        start, size = file.tell(), math.prod(shape) * dtype.itemsize
        if dtype.hasobject or os.fstat(file.fileno()).st_size < start + size:
            raise ValueError("it is shorter than its header says")
        return np.ndarray(shape, dtype, np.asarray(_Mapped(file.fileno(), start + size)), start)


def fetch_rows(array: np.ndarray, rows: np.ndarray) -> None:
    """Start reading just the pages of these rows."""
    size = array.strides[0]
    for address in (array.ctypes.data + size * rows.astype(np.int64)).tolist():
        _fetch(address, size)


def fetched(part: np.ndarray) -> np.ndarray:
    """A slice of a mapped array. If it is short, the system reads it and nothing around it."""
    for start in range(0, part.nbytes if part.nbytes <= _SHORT_BYTES else 0, _FETCHED_BYTES):
        _fetch(part.ctypes.data + start, min(part.nbytes - start, _FETCHED_BYTES))
    return part


def _fetch(address: int, size: int) -> None:
    skipped = address % mmap.PAGESIZE
    _LIBC.madvise(address - skipped, size + skipped, mmap.MADV_WILLNEED)
