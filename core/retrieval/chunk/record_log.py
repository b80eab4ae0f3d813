"""What each part of a corpus holds, without the texts, and the parts' join into one list."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....storage.columns import as_keys, as_ragged, first_seen_codes, key_column
from ....storage.curation.arrow_rows import mapped_table
from ....storage.inputs.skipped import Problem
from ....storage.ragged import Ragged
from ...corpus.batches import SCHEMA
from ...corpus.places import Places
from ...job.bad_records import BadRecords

_LOGGED = ["segment", "line", "name", "fields", "reason"]
LOG_SCHEMA = pa.schema([*map(SCHEMA.field, _LOGGED), ("content_hash", pa.binary(16))])


class Listed(NamedTuple):
    """The good records of a corpus, in its order."""

    ids: Ragged
    content_hashes: np.ndarray
    fields: Ragged | None = None  # None if no record has any


def logged(batch: pa.RecordBatch, content_hashes: np.ndarray) -> pa.RecordBatch:
    return batch.select(_LOGGED).append_column("content_hash", key_column(content_hashes))


def has_bad_records(batch: pa.RecordBatch) -> bool:
    """Of repeated ids, it sees only those within the batch."""
    ids = batch["name"].drop_null()
    return batch["reason"].null_count < len(batch) or len(ids.unique()) < len(ids)


def join_logs(logs: Sequence[Path], places: Places, bad: BadRecords) -> Listed:
    """A record that repeats an id is a bad one."""
    log = pa.concat_tables(places.numbered(mapped_table(path), n) for n, path in enumerate(logs))
    good, ids = log["reason"].is_null().to_numpy(), places.ids(log)
    firsts, rows = np.full(len(log), -1), np.flatnonzero(good)  # the first row with each one's id
    codes = first_seen_codes(ids if good.all() else ids.filter(good))
    firsts[rows] = rows[np.diff(np.maximum.accumulate(codes), prepend=-1) > 0][codes]
    kept = firsts == np.arange(len(log))

    def problem(row: int, reason: str) -> Problem:
        return places.problem(log["segment"][row].as_py(), log["line"][row].as_py(), reason)

    def problems() -> Iterator[Problem]:
        for row in np.flatnonzero(~kept).tolist():
            reason = log["reason"][row].as_py() or (
                f"repeated id {ids[row].as_py()!r:.80}, first used in "
                f"{problem(firsts[row], '').place}; "
                "make the ids unique or choose another --id-field"
            )
            yield problem(row, reason)

    bad.add(problems())
    has_fields = log["fields"].null_count < len(log)
    fields = as_ragged(log["fields"].filter(kept).fill_null("[]")) if has_fields else None
    return Listed(as_ragged(ids.filter(kept)), as_keys(log["content_hash"].filter(kept)), fields)
