"""Telling a Faiss index file, and an export among those, without Faiss."""

import os
from pathlib import Path

EXPORT_MARK = b"nearfield export"  # after the index, where Faiss reads no further


def is_faiss_index(path: Path) -> bool:
    """It starts with four letters for its kind, and its dimensions."""
    with path.open("rb") as file:
        start = file.read(8)
    return start[:1] == b"I" and start[7:] == b"\0"


def has_export_mark(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - len(EXPORT_MARK), 0))
        return file.read() == EXPORT_MARK
