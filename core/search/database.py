"""A finished result in which another job searches."""

from dataclasses import dataclass
from pathlib import Path

from ...storage.corpus.result import Result, open_result
from ...storage.errors import InputError


@dataclass(frozen=True)
class Database:
    path: Path
    snapshot: str

    def open(self) -> Result:
        return open_result(self.path, snapshot=self.snapshot)


def require_text(result: Result) -> None:
    if not result.corpus.has_text:
        raise InputError(f"{result.path} holds bare vectors, from a model that is not known.")
