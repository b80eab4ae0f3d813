"""`--on-error`: the first bad record stops a run, or else all are listed."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from ...storage.errors import InputError
from ...storage.folder.pieces import scratch_path
from ...storage.inputs.skipped import Problem, SkippedFile

_BATCH = 4096


class BadRecords:
    def __init__(self, root: Path, on_error: str) -> None:
        self._file = SkippedFile(scratch_path(root, ".parquet")) if on_error == "skip" else None
        self.count = 0
        self.first = ""

    @property
    def listed(self) -> Path | None:
        return self._file.path if self._file and self.count else None

    def add(self, problems: Iterable[Problem]) -> None:
        problems = iter(problems)
        while batch := list(islice(problems, _BATCH)):
            self.first = self.first or f"{batch[0].place}: {batch[0].reason}."
            if self._file is None:
                raise InputError(f"{self.first} To leave such records out, pass --on-error skip.")
            self._file.add(batch)
            self.count += len(batch)

    def close(self) -> None:
        if self._file:
            self._file.close()
