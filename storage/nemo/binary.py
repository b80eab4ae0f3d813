"""Reading a header and arrays from a file that may be cut short, or be something else."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..errors import InputError

RETRIEVAL_MAGIC = b"MMIDRET\0\0"
PLAIN_MAGIC = b"MMIDIDX\0\0"
MAP_MAGIC = b"KNNRETM\0\0"
_KINDS = {
    RETRIEVAL_MAGIC: "the index of a retrieval dataset",
    PLAIN_MAGIC: "the index of a plain Megatron dataset",
    MAP_MAGIC: "a KNN map",
}


def mapped_bytes(path: Path) -> np.ndarray:
    try:
        if not path.is_file():
            raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
        if path.stat().st_size == 0:
            return np.empty(0, np.uint8)
        return np.asarray(np.memmap(path, mode="r"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


class BinaryFile:
    def __init__(self, path: Path, *magics: bytes) -> None:
        self.path = path
        self._bytes = mapped_bytes(path)
        self.magic = self._bytes[:9].tobytes()
        self._place = 9
        if self.magic not in magics:
            found = f": it is {_KINDS[self.magic]}" if self.magic in _KINDS else ""
            raise InputError(f"{path} is not {' or '.join(_KINDS[m] for m in magics)}{found}.")

    @property
    def remaining(self) -> int:
        return len(self._bytes) - self._place

    def fields(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.array(np.uint8, struct.calcsize(layout)).tobytes())

    def array(self, dtype: DTypeLike, count: int) -> np.ndarray:
        size = np.dtype(dtype).itemsize * count
        if size > self.remaining:
            raise self.damaged(f"it is cut short, by at least {size - self.remaining:,} bytes")
        self._place += size
        return self._bytes[self._place - size : self._place].view(dtype)

    def require(self, holds: Any, otherwise: str) -> None:
        if not holds:
            raise self.damaged(otherwise)

    def damaged(self, cause: str) -> InputError:
        return InputError(f"Cannot read {self.path}: {cause}. Copy or build it again.")
