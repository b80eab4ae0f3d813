"""When the small pieces that updates leave are rewritten as fewer, and which copy then counts."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...storage.corpus.chunks import StorePiece

COMPACT_ROWS = 8192
_MOST_SCATTERED = 8

Member = TypeVar("Member", bound=StorePiece)


def newest_first(kind: type[Member], root: Path, family: str) -> list[Member]:
    """Compacted copies come before their originals, which serve on until `gc`."""
    intact = [piece for piece in kind.stored(root, family) if piece.is_intact()]
    return sorted(intact, key=lambda piece: -piece.generation)


def next_generation(pieces: Sequence[StorePiece]) -> int:
    return 1 + max(piece.generation for piece in pieces)


def scattered(pieces: Sequence[StorePiece], used_rows: np.ndarray) -> np.ndarray:
    """Marks the small or mostly unused pieces of a snapshot, once there are too many."""
    marks = np.array(
        [
            used >= 1 and (not piece.full or used < piece.rows / 2)
            for piece, used in zip(pieces, used_rows, strict=True)
        ]
    )
    return marks & (marks.sum() > _MOST_SCATTERED)
