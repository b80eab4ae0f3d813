"""The JSON file that says which job's folder this is, in which version of its format."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from ..atomic import write_text
from ..errors import DamagedError, InputError, damaged
from ..hashing import file_checksum
from .upgrades import upgraded_record

Record = TypeVar("Record")
CHECKSUMS = "checksums"


@dataclass(frozen=True)
class RecordFile:
    holds: str  # what its folder holds, for messages
    name: str
    format: str
    version: int
    tables: tuple[str, ...] = ()  # that stand beside it when it is written, with their checksums

    def is_in(self, root: Path) -> bool:
        return (root / self.name).is_file()

    def write(self, path: Path, fields: dict[str, Any]) -> None:
        content = {"format": self.format, "format_version": self.version, **fields}
        if tables := [name for name in self.tables if (path.parent / name).exists()]:
            content[CHECKSUMS] = {name: file_checksum(path.parent / name) for name in tables}
        write_text(path, json.dumps(content, indent=1))

    def checksums(self, root: Path) -> dict[str, str]:
        """Of the files beside it, where it has any."""
        return self._read(root / self.name, lambda fields: dict(fields.get(CHECKSUMS, {})))

    def read(self, path: Path, build: Callable[[dict[str, Any]], Record]) -> Record:
        return self._read(path, lambda f: build({n: f[n] for n in f if n != CHECKSUMS}))

    def _read(self, path: Path, build: Callable[[dict[str, Any]], Record]) -> Record:
        try:
            content = json.loads(path.read_bytes())
            if not isinstance(content, dict) or content.pop("format", None) != self.format:
                if path.name == self.name:
                    raise InputError(f"{path} is not a Nearfield manifest.")
                raise ValueError("it names no format")
            if (version := content.pop("format_version")) > self.version:
                raise InputError(
                    f"{path} has format version {version}, and this Nearfield reads up to "
                    f"{self.version}. Upgrade Nearfield."
                )
            return build(upgraded_record(self.format, content))
        except (ValueError, KeyError, TypeError) as error:
            raise damaged(path, error) from error

    def refuse_newer(self, root: Path) -> None:
        if self.is_in(root):
            with suppress(DamagedError):  # a run replaces it
                self.read(root / self.name, dict)


def stored_formats(root: Path) -> dict[str, str]:
    """The format of each record in a folder, whatever job or release wrote it, by file name."""
    found = {}
    for path in root.glob("*.json"):
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            if (name := json.loads(path.read_bytes())["format"]).startswith("nearfield"):
                found[path.name] = name
    return found


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
