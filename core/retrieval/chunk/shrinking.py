"""Comparing a run's input with the result that it is about to replace."""

from pathlib import Path

from ....storage.errors import InputError
from ....storage.folder.ownership import current_manifest
from ....storage.folder.pieces import Piece
from .changes import Changes, count_changes


def check_changes(root: Path, documents: str, allow_shrink: bool) -> Changes | None:
    """None for a first build, and for bare vectors."""
    previous = current_manifest(root)
    if previous is None or not (old := Piece(root, previous.documents)).is_intact():
        return None
    new = Piece(root, documents)
    if previous.model_fingerprint:
        (changes, lost), unit = count_changes(old, new), "documents"
    else:
        changes, lost, unit = None, 1 - new.facts["chunks"] / old.facts["chunks"], "vectors"
    if lost > 0.5 and not allow_shrink:
        raise InputError(
            f"{lost:.0%} of the {unit} in {root} are gone from the input or are now empty, so the "
            "result was left as it is. Check the input, such as whether its disk is mounted, or "
            "pass --allow-shrink."
        )
    return changes
