"""When the small pieces that updates leave are rewritten as fewer, and which copy then counts."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...storage.corpus.chunks import StorePiece

COMPACT_ROWS = 8192
_MOST_SCATTERED = 8
_MOVED_SHARE = 0.01

Member = TypeVar("Member", bound=StorePiece)


def newest_first(kind: type[Member], root: Path, family: str) -> list[Member]:
    """Compacted copies come before their originals, which serve on until `gc`."""
    intact = [piece for piece in kind.stored(root, family) if piece.seems_intact()]
    return sorted(intact, key=lambda piece: -piece.generation)


def next_generation(pieces: Sequence[StorePiece]) -> int:
    return 1 + max(piece.generation for piece in pieces)


def scattered(
    pieces: Sequence[StorePiece], used_rows: np.ndarray, changed_rows: int = 0
) -> np.ndarray:
    """Marks the small or mostly unused pieces of a snapshot, once there are too many.

    The smallest go first. Together they hold no more rows than the run has changed, or than a
    small share of all, so a run that asks once never rewrites much for a small edit.
    """
    most = max(2 * COMPACT_ROWS, _MOVED_SHARE * used_rows.sum(), changed_rows)
    found = [
        number
        for number, (piece, used) in enumerate(zip(pieces, used_rows, strict=True))
        if 1 <= used <= most / 2 and (not piece.full or used < piece.rows / 2)
    ]
    marks = np.zeros(len(pieces), bool)
    if len(found) > _MOST_SCATTERED:
        found.sort(key=used_rows.__getitem__)
        marks[found] = np.cumsum(used_rows[found]) <= most
    return marks
