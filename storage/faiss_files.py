"""Telling an exported Faiss index from any other file, without Faiss."""

import os
from pathlib import Path

EXPORT_MARK = b"nearfield export"  # after the index, where Faiss reads no further


def has_export_mark(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - len(EXPORT_MARK), 0))
        return file.read() == EXPORT_MARK
