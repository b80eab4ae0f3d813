"""Bad records: the first is an error, or else all are listed in a Parquet file."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ..atomic import replacing
from ..errors import InputError

SKIPPED = "skipped.parquet"
_SCHEMA = pa.schema([("file", pa.string()), ("line", pa.int64()), ("reason", pa.string())])


class Problem(NamedTuple):
    file: Path
    line: int
    place: str  # the two together, as a message gives them
    reason: str


class SkipList:
    """Without a path, it raises."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._writer: pq.ParquetWriter | None = None
        self.count = 0
        self.first = ""

    def add(self, problems: Iterable[Problem]) -> None:
        rows = []
        for problem in problems:
            self.first = self.first or f"{problem.place}: {problem.reason}."
            if self._path is None:
                raise InputError(f"{self.first} To leave such records out, pass --on-error skip.")
            file, reason = _valid_utf8(str(problem.file)), _valid_utf8(problem.reason)
            rows.append({"file": file, "line": problem.line, "reason": reason})
        if rows:
            self._writer = self._writer or pq.ParquetWriter(self._path, _SCHEMA)
            self._writer.write_table(pa.Table.from_pylist(rows, _SCHEMA))
            self.count += len(rows)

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
