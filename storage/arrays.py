"""NumPy files written as a stream, and read as if many were one."""

import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from .mapping import fetch_rows, map_array

Index = slice | np.ndarray

_WRITE_BYTES = 1 << 20


class Rows(Protocol):
    """What the algorithms need of an array that may be far larger than memory."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any, /) -> np.ndarray: ...


def spans(stop: int, size: int, start: int = 0) -> Iterator[slice]:
    """Consecutive slices of at most `size` rows."""
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def concatenated_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`range(start, start + length)` for each pair, end to end."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


@contextmanager
def array_writer(
    path: Path,
    dtype: DTypeLike,
    shape: tuple[int, ...] | None,
    tap: Callable[[Any], object] = len,
) -> Iterator[Callable[[np.ndarray], object]]:
    """Yield a function that appends rows to a `.npy` file: with no `shape`, any number of values.

    A length of -1 is any number of rows. With a fixed length, `tap` sees the bytes in order.
    Plain writes, because a full disk kills a process that writes through a memory map.
    """
    dtype, (length, *row) = np.dtype(dtype), shape or (-1,)

    def write(data: Any) -> None:
        tap(data)
        file.write(data)

    with path.open("wb") as file:
        write(_header(dtype, (max(length, 0), *row)))
        start = file.tell()
        yield lambda rows: write(_bytes_of(rows, dtype))
        values = (file.tell() - start) // dtype.itemsize
        if length < 0:
            file.seek(0)
            # NumPy leaves room in a header for the length to grow.
            write(_header(dtype, (values // math.prod(row), *row)))
        elif values != length * math.prod(row):
            raise ValueError(f"{path} did not receive the rows of shape {shape}")


def save_array(path: Path, array: np.ndarray, tap: Callable[[Any], object] = len) -> None:
    with array_writer(path, array.dtype, array.shape, tap) as append:
        row_bytes = max(array[:1].nbytes, 1)
        for block in spans(len(array), max(_WRITE_BYTES // row_bytes, 1)):
            append(array[block])


def blank_array(path: Path, dtype: DTypeLike, shape: tuple[int, ...]) -> None:
    """A `.npy` file for `write_rows` to fill, from any number of processes."""
    with path.open("wb") as file:
        file.write(_header(np.dtype(dtype), shape))
        file.truncate(file.tell() + math.prod(shape) * np.dtype(dtype).itemsize)


def write_rows(path: Path, runs: Iterable[tuple[int, np.ndarray]]) -> None:
    """Each run is the number of its first row, and the rows."""
    stored = map_array(path)
    start = len(_header(stored.dtype, stored.shape))
    with path.open("r+b") as file:
        for first, rows in runs:
            file.seek(start + first * stored[:1].nbytes)
            file.write(_bytes_of(rows, stored.dtype))


def _header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    fields = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False}
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, fields | {"shape": tuple(map(int, shape))})
    return header.getvalue()


def _bytes_of(rows: np.ndarray, dtype: DTypeLike) -> memoryview:
    return np.ascontiguousarray(rows, dtype).reshape(-1).view(np.uint8).data


def id_type(count: int) -> type:
    """For numbers below `count`, and -1."""
    return np.int16 if count < 1 << 15 else np.int32 if count < 1 << 31 else np.int64


def sparse_rows(rows: Rows, ids: np.ndarray) -> np.ndarray:
    """`rows[ids]` for a few ids far apart, where the system would read far ahead of each."""
    if isinstance(rows, Indirect):
        return sparse_rows(rows.table, rows.rows[ids])
    if isinstance(rows, Stacked):
        parts, places = rows.locate(ids)
        for part in np.unique(parts).tolist():
            fetch_rows(rows.open_part(part), places[parts == part])
    return rows[ids]


class Stacked:
    """Several arrays read as one. Each is opened only when it is needed."""

    def __init__(self, lengths: Sequence[int], open_part: Callable[[int], np.ndarray]) -> None:
        self.starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
        self.open_part = open_part

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.open_part(0).shape[1:])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def locate(self, rows: Any) -> tuple[Any, Any]:
        """The part that holds each row, and the row's place in it."""
        parts = np.searchsorted(self.starts, rows, side="right") - 1
        return parts, rows - self.starts[parts]

    def __getitem__(self, index: Index) -> np.ndarray:
        if isinstance(index, slice) and index.step is None:
            return self._between(*index.indices(len(self))[:2])
        rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index
        parts, places = self.locate(rows)
        first = self.open_part(int(parts[0]) if len(rows) else 0)
        if len(rows) and parts.min() == parts.max():
            return first.take(places, axis=0)
        taken = np.empty((len(rows), *first.shape[1:]), first.dtype)
        order = np.argsort(parts, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(parts[order])) + 1):
            if len(group):
                taken[group] = self.open_part(int(parts[group[0]])).take(places[group], axis=0)
        return taken

    def _between(self, start: int, stop: int) -> np.ndarray:
        if start >= stop:
            return self.open_part(0)[:0]
        first, last = self.locate(np.array([start, stop - 1]))[0].tolist()
        shifts = enumerate(self.starts[first : last + 1].tolist(), first)
        return np.concatenate([self.open_part(n)[max(start - s, 0) : stop - s] for n, s in shifts])


class Indirect:
    """`table[rows]`, looked up only for the part that is asked for."""

    def __init__(self, table: Rows, rows: Rows) -> None:
        self.table = table
        self.rows = rows

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.table.shape[1:])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Index) -> np.ndarray:
        return self.table[self.rows[index]]


class Computed:
    """A column that is worked out from the row numbers, when it is asked for."""

    def __init__(self, length: int, compute: Callable[[np.ndarray], np.ndarray]) -> None:
        self.shape: tuple[int, ...] = (length,)
        self._compute = compute

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Index) -> np.ndarray:
        rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index
        return self._compute(rows)
