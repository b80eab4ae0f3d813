"""A folder's snapshots, and the pins that keep them from `gc`."""

import json
from contextlib import suppress
from pathlib import Path

from ..atomic import write_text
from ..corpus.result import open_result
from ..errors import DamagedError, InputError
from ..hashing import fingerprint
from .manifest import SNAPSHOTS, Manifest, holds_manifest, read_manifest, read_snapshot

_PINS = "pins"


def stored_snapshots(root: Path) -> list[Manifest]:
    """The newest first. One whose file is damaged cannot be opened, and is left out."""
    found = []
    for path in root.glob(f"{SNAPSHOTS}/*.json"):
        with suppress(DamagedError, FileNotFoundError):
            found.append(read_snapshot(path))
    return sorted(found, key=lambda manifest: -manifest.sequence)


def pin_for_map(database: Path, snapshot: str, user: Path) -> None:
    """Record in a database that the map in `user` points into one of its snapshots."""
    # A shared database may be read-only, and is usable all the same.
    with suppress(OSError):
        _write_pin(database, snapshot, str(user))


def pin(root: Path, snapshot: str) -> None:
    with open_result(root, snapshot=snapshot):
        _write_pin(root, snapshot, None)


def unpin(root: Path, snapshot: str) -> None:
    """Remove the user's own pin and those of maps."""
    read_manifest(root, snapshot)
    if not remove_pins(root, snapshot):
        raise InputError(f"Snapshot {snapshot} of {root} is not pinned.")


def remove_pins(root: Path, snapshot: str) -> int:
    paths = list(root.glob(f"{_PINS}/{snapshot}-*.json"))
    for path in paths:
        path.unlink()
    return len(paths)


def pin_reason(root: Path, snapshot: str) -> str | None:
    for path in sorted(root.glob(f"{_PINS}/{snapshot}-*.json")):
        try:
            user = json.loads(path.read_bytes())["used_by"]
        except (ValueError, KeyError, TypeError):
            user = None
        if user is None:
            return "pinned"
        if _may_point_into(Path(user), snapshot):
            return f"pinned by the map in {user}"
    return None


def _may_point_into(user: Path, snapshot: str) -> bool:
    """A map that cannot be read may only have moved, or be on a disk that is not mounted."""
    try:
        links = [manifest.database for manifest in stored_snapshots(user)]
    except (InputError, OSError):
        return True
    return not holds_manifest(user) or any(link and link.snapshot == snapshot for link in links)


def _write_pin(root: Path, snapshot: str, user: str | None) -> None:
    path = root / _PINS / f"{snapshot}-{fingerprint(user)[:16]}.json"
    write_text(path, json.dumps({"used_by": user}))
