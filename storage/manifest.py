"""`manifest.json`: which pieces make up a result, and the settings that shaped them."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .atomic import write_text
from .errors import DamagedError, InputError, first_line

FORMAT = "nearfield"
FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SNAPSHOTS = "snapshots"


@dataclass(frozen=True)
class DatabaseLink:
    """Where a map's neighbours live, when they are another corpus's chunks."""

    path: str  # relative to the result's folder
    snapshot: str


@dataclass(frozen=True)
class Manifest:
    snapshot: str
    created: str
    settings: dict[str, Any]
    model_fingerprint: str | None
    documents: str
    links: str
    map: str | None
    database: DatabaseLink | None
    pieces: dict[str, str]  # name -> checksum

    def publish(self, root: Path) -> None:
        """Make this the current result. Readers see the old one or the new one."""
        content = {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(self)}
        text = json.dumps(content, indent=1)
        write_text(root / SNAPSHOTS / f"{self.snapshot}.json", text)
        write_text(root / MANIFEST, text)


def holds_manifest(root: Path) -> bool:
    """Whether the folder has a manifest of ours, of any version."""
    try:
        return json.loads((root / MANIFEST).read_bytes())["format"] == FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        return False


def read_manifest(root: Path, snapshot: str | None = None) -> Manifest:
    if not (root / MANIFEST).is_file():
        problem = "holds no finished Nearfield result" if root.is_dir() else "is not a folder"
        raise InputError(f"{root} {problem}. Build one with `nearfield knn` or `nearfield index`.")
    path = root / SNAPSHOTS / f"{snapshot}.json" if snapshot else root / MANIFEST
    if not path.is_file():
        raise InputError(f"{root} does not hold snapshot {snapshot}.")
    try:
        return _parse(path, json.loads(path.read_bytes()))
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedError(
            f"{path} is damaged: {first_line(error)}. "
            "Run the command that built this folder again to rebuild it."
        ) from error


def _parse(path: Path, content: Any) -> Manifest:
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
        raise InputError(f"{path} is not a Nearfield manifest.")
    version = content.pop("format_version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this Nearfield reads up to "
            f"{FORMAT_VERSION}. Upgrade Nearfield."
        )
    database = content.pop("database")
    return Manifest(**content, database=DatabaseLink(**database) if database else None)
