"""What became of each document between two snapshots."""

import numpy as np
import pyarrow as pa

from ....storage.columns import first_seen_codes, key_column, string_column
from ....storage.corpus.document_table import DocumentTable
from ....storage.errors import InputError
from ....storage.folder.ownership import current_manifest
from ....storage.ragged import Ragged
from ..settings import RunSettings
from ..summary import Changes


def match_keys(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """For each new key, the place of an equal old one, or -1. Repeats pair off in order."""
    old_order, new_order = np.argsort(old, kind="stable"), np.argsort(new, kind="stable")
    old, new = old[old_order], new[new_order]
    places = np.searchsorted(old, new) + np.arange(len(new)) - np.searchsorted(new, new)
    paired = places < np.searchsorted(old, new, side="right")
    found = np.full(len(new), -1)
    found[new_order[paired]] = old_order[places[paired]]
    return found


def match_documents(old: DocumentTable, new: DocumentTable) -> np.ndarray:
    """For each document of the new table, its number in the old one, or -1."""
    if not new.chunk_pieces:
        labels = old.labels, new.labels
        same_kind = labels[0].dtype.kind == labels[1].dtype.kind
        return match_keys(*labels) if same_kind else np.full(len(labels[1]), -1)
    found = np.full(new.documents, -1)
    taken = np.zeros(old.documents, bool)
    for keys in _document_keys(old, new):
        old_keys, new_keys = np.split(keys, [old.documents])
        free, open_rows = np.flatnonzero(~taken), np.flatnonzero(found < 0)
        places = match_keys(old_keys[free], new_keys[open_rows])
        found[open_rows[places >= 0]] = free[places[places >= 0]]
        taken[found[found >= 0]] = True
    return found


def _document_keys(old: DocumentTable, new: DocumentTable) -> list[np.ndarray]:
    """Numbers that equal documents share, for the old table's and then the new one's.

    Content comes before id, as an id such as FILE:LINE moves when a line is inserted.
    """
    hashes = [key_column(table.content_hashes) for table in (old, new)]
    names = [string_column(Ragged(table.ids, table.id_offsets)) for table in (old, new)]
    contents, ids = (first_seen_codes(pa.chunked_array(columns)) for columns in (hashes, names))
    return [contents << 32 | ids, contents, ids]


def count_changes(old: DocumentTable, new: DocumentTable) -> tuple[Changes, float]:
    """Also returns the share of the old documents with any text that are now gone or empty."""
    found = match_documents(old, new)
    kept = found >= 0
    reused = int((old.content_hashes[found[kept]] == new.content_hashes[kept]).sum())
    removed = old.documents - int(kept.sum())
    changes = Changes(int((~kept).sum()), int(kept.sum()) - reused, removed, reused)
    had_text = old.have_chunks()
    return changes, 1 - had_text[found[kept & new.have_chunks()]].sum() / had_text.sum()


def check_changes(new: DocumentTable, settings: RunSettings) -> Changes | None:
    """None for a first build, and for bare vectors."""
    root, previous = new.root, current_manifest(new.root)
    if previous and previous.documents == new.name:
        return Changes(0, 0, 0, new.documents) if previous.model_fingerprint else None
    if previous is None or not (old := DocumentTable(root, previous.documents)).is_intact():
        return None
    if previous.model_fingerprint:
        (changes, lost), unit = count_changes(old, new), "documents"
        if any(previous.settings.get(n) != getattr(settings, n) for n in ("split", "split_at")):
            lost, unit = 1 - new.tokens / old.tokens, "tokens"  # the same text, in other documents
    else:
        changes, lost, unit = None, 1 - new.chunks / old.chunks, "vectors"
    if lost > 0.5 and not settings.allow_shrink:
        raise InputError(
            f"{lost:.0%} of the {unit} in {root} are gone from the input or are now empty, so the "
            "result was left as it is. Check the input, such as whether its disk is mounted, or "
            "pass --allow-shrink."
        )
    return changes
