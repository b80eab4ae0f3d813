"""`manifest.json`: which pieces make up a result, and the settings that shaped them."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from .atomic import write_text
from .errors import DamagedError, InputError, first_line

FORMAT = "nearfield"
FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SNAPSHOTS = "snapshots"
# What the other jobs' folders have instead.
PLAN = "plan.json"
EVALUATION = "evaluation.json"
CONTAMINATION = "contamination.json"
IMPORT = "import.json"

Record = TypeVar("Record")


@dataclass(frozen=True)
class DatabaseLink:
    """Where a map's neighbours live, when they are another corpus's chunks."""

    path: str  # relative to the result's folder
    snapshot: str


@dataclass(frozen=True)
class Manifest:
    snapshot: str
    sequence: int  # counts up with each new snapshot of the folder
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
        (root / SNAPSHOTS).mkdir(exist_ok=True)
        lease_path(root, self.snapshot).touch()
        write_text(snapshot_path(root, self.snapshot), text)
        write_text(root / MANIFEST, text)


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def snapshot_path(root: Path, snapshot: str) -> Path:
    return root / SNAPSHOTS / f"{snapshot}.json"


def lease_path(root: Path, snapshot: str) -> Path:
    return root / SNAPSHOTS / f"{snapshot}.lock"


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
    try:
        return read_snapshot(snapshot_path(root, snapshot) if snapshot else root / MANIFEST)
    except FileNotFoundError:
        raise InputError(
            f"{root} does not hold snapshot {snapshot}. `nearfield snapshots` lists those it has."
        ) from None


def read_snapshot(path: Path) -> Manifest:
    def build(fields: dict[str, Any]) -> Manifest:
        database = fields.pop("database")
        return Manifest(**fields, database=DatabaseLink(**database) if database else None)

    return read_versioned(path, FORMAT, FORMAT_VERSION, build)


def read_versioned(
    path: Path, format: str, newest: int, build: Callable[[dict[str, Any]], Record]
) -> Record:
    try:
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or content.pop("format", None) != format:
            if path.parent.name != SNAPSHOTS:
                raise InputError(f"{path} is not a Nearfield manifest.")
            raise ValueError("it names no format")
        if (version := content.pop("format_version")) > newest:
            raise InputError(
                f"{path} has format version {version}, and this Nearfield reads up to {newest}. "
                "Upgrade Nearfield."
            )
        return build(content)
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedError(
            f"{path} is damaged: {first_line(error)}. "
            "Run the command that built this folder again to rebuild it."
        ) from error
