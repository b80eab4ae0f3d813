"""When the small pieces that updates leave are rewritten as fewer, and which copy then counts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...storage.folder.pieces import Piece, finished_family

COMPACT_ROWS = 8192
_MOST_SCATTERED = 8


def newest_first(root: Path, kind: str, family: str) -> list[Piece]:
    """Compacted copies come before their originals, which serve on until `gc`."""
    return sorted(finished_family(root, kind, family), key=lambda piece: -piece.facts["generation"])


def next_generation(pieces: Sequence[Piece]) -> int:
    return 1 + max(piece.facts["generation"] for piece in pieces)


def scattered(pieces: Sequence[Piece], used_rows: np.ndarray) -> np.ndarray:
    """Marks the small or mostly unused pieces of a snapshot, once there are too many."""
    marks = np.array(
        [
            used >= 1 and (not piece.facts["full"] or used < piece.facts["rows"] / 2)
            for piece, used in zip(pieces, used_rows, strict=True)
        ]
    )
    return marks & (marks.sum() > _MOST_SCATTERED)
