"""Telling a Faiss index file, and an export among those, without Faiss."""

import os
from pathlib import Path

EXPORT_MARK = b"nearfield export"  # after the index, where Faiss reads no further


def faiss_shape(path: Path) -> tuple[int, int] | None:
    """Its vectors and dimensions, which follow four letters for the kind of index."""
    with path.open("rb") as file:
        start = file.read(16)
    if start[:1] != b"I" or start[7:8] != b"\0":
        return None
    return int.from_bytes(start[8:], "little"), int.from_bytes(start[4:8], "little")


def has_export_mark(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - len(EXPORT_MARK), 0))
        return file.read() == EXPORT_MARK
