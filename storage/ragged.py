"""Rows of different lengths in two arrays, so that no row needs a Python object."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Ragged:
    """Row n is `values[offsets[n] : offsets[n + 1]]`. Texts are rows of UTF-8 bytes."""

    values: np.ndarray
    offsets: np.ndarray  # from 0 to the number of values

    @classmethod
    def of_lengths(cls, values: np.ndarray, lengths: Sequence[int] | np.ndarray) -> Self:
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @classmethod
    def of_ids(cls, rows: Sequence[Sequence[int]]) -> Self:
        values = np.fromiter(chain.from_iterable(rows), np.int32)
        return cls.of_lengths(values, list(map(len, rows)))

    @classmethod
    def of_arrays(cls, rows: Sequence[np.ndarray]) -> Self:
        return cls.of_lengths(np.concatenate(rows), list(map(len, rows)))

    @classmethod
    def of_strings(cls, strings: Iterable[str]) -> Self:
        return cls(*pack_strings(strings))

    @classmethod
    def joined(cls, parts: Sequence["Ragged"]) -> Self:
        if len(parts) == 1:
            return cls(parts[0].values, parts[0].offsets)
        lengths = np.concatenate([part.lengths for part in parts])
        return cls.of_lengths(np.concatenate([part.values for part in parts]), lengths)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def part(self, rows: slice) -> "Ragged":
        offsets = self.offsets[rows.start : rows.stop + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def blocks(self, size: int) -> list["Ragged"]:
        """At least one part, each of about so many values. A longer row is a part of its own."""
        starts = (np.diff(self.offsets[:-1] // size) > 0) | (self.lengths[1:] > size)
        edges = [0, *(np.flatnonzero(starts) + 1).tolist(), len(self)]
        return [self.part(slice(start, stop)) for start, stop in pairwise(edges)]

    def byte_strings(self) -> Iterable[bytes]:
        data = self.values.tobytes()
        return (data[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    def strings(self) -> list[str]:
        return list(map(bytes.decode, self.byte_strings()))


def pack_strings(strings: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    encoded = [string.encode() for string in strings]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return np.frombuffer(b"".join(encoded), np.uint8), offsets


def string_at(data: np.ndarray, offsets: np.ndarray, row: int) -> str:
    return data[offsets[row] : offsets[row + 1]].tobytes().decode(errors="replace")
