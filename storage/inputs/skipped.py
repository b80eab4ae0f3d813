"""`skipped.parquet`: the records that a run left out."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ..atomic import replacing

SKIPPED = "skipped.parquet"
_SCHEMA = pa.schema([("file", pa.string()), ("line", pa.int64()), ("reason", pa.string())])


class Problem(NamedTuple):
    file: Path
    line: int
    place: str  # the two together, as a message gives them
    reason: str


class SkippedFile:
    """Written only if there is something to list."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._writer: pq.ParquetWriter | None = None

    def add(self, problems: Sequence[Problem]) -> None:
        rows = [
            {
                "file": _valid_utf8(str(one.file)),
                "line": one.line,
                "reason": _valid_utf8(one.reason),
            }
            for one in problems
        ]
        self._writer = self._writer or pq.ParquetWriter(self.path, _SCHEMA)
        self._writer.write_table(pa.Table.from_pylist(rows, _SCHEMA))

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def _valid_utf8(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def publish_skipped(root: Path, listed: Path | None) -> Path | None:
    """Leave this run's list of bad records, or none, in the folder."""
    if listed is None:
        (root / SKIPPED).unlink(missing_ok=True)
        return None
    with replacing(root / SKIPPED) as temporary:
        shutil.move(listed, temporary)
    return root / SKIPPED
