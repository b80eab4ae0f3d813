"""What became of each document between two snapshots."""

from dataclasses import dataclass

import numpy as np

from ....storage.folder.pieces import Piece
from ....storage.hashing import KEY


@dataclass(frozen=True)
class Changes:
    """Counts of documents. One that was only moved or renamed is reused."""

    added: int
    changed: int
    removed: int
    reused: int


def match_keys(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """For each new key, the place of an equal old one, or -1. Repeats pair off in order."""
    old_order, new_order = np.argsort(old, kind="stable"), np.argsort(new, kind="stable")
    old, new = old[old_order], new[new_order]
    places = np.searchsorted(old, new) + np.arange(len(new)) - np.searchsorted(new, new)
    paired = places < np.searchsorted(old, new, side="right")
    found = np.full(len(new), -1)
    found[new_order[paired]] = old_order[places[paired]]
    return found


def match_documents(old: Piece, new: Piece) -> np.ndarray:
    """For each document of the new table, its number in the old one, or -1."""
    if not new.facts["chunk_pieces"]:
        labels = old.array("labels"), new.array("labels")
        same_kind = labels[0].dtype.kind == labels[1].dtype.kind
        return match_keys(*labels) if same_kind else np.full(len(labels[1]), -1)
    found = np.full(new.facts["documents"], -1)
    taken = np.zeros(old.facts["documents"], bool)
    for old_keys, new_keys in zip(_document_keys(old), _document_keys(new), strict=True):
        free, open_rows = np.flatnonzero(~taken), np.flatnonzero(found < 0)
        places = match_keys(old_keys[free], new_keys[open_rows])
        found[open_rows[places >= 0]] = free[places[places >= 0]]
        taken[found[found >= 0]] = True
    return found


def _document_keys(table: Piece) -> list[np.ndarray]:
    """Content comes before id, as an id such as FILE:LINE moves when a line is inserted."""
    contents, ids = table.array("content_hashes"), table.array("id_keys")
    return [(contents.view(np.uint64) + 3 * ids.view(np.uint64)).view(KEY), contents, ids]


def count_changes(old: Piece, new: Piece) -> tuple[Changes, float]:
    """Also returns the share of the old documents with any text that are now gone or empty."""
    found = match_documents(old, new)
    kept = found >= 0
    reused = int(
        (old.array("content_hashes")[found[kept]] == new.array("content_hashes")[kept]).sum()
    )
    removed = old.facts["documents"] - int(kept.sum())
    changes = Changes(int((~kept).sum()), int(kept.sum()) - reused, removed, reused)
    had_text = _have_chunks(old)
    return changes, 1 - had_text[found[kept & _have_chunks(new)]].sum() / had_text.sum()


def _have_chunks(table: Piece) -> np.ndarray:
    marks = np.zeros(table.facts["documents"], bool)
    marks[table.array("chunk_documents")] = True
    return marks
