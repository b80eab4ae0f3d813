"""A folder's snapshots, and the pins that keep them from `gc`."""

import json
from contextlib import suppress
from pathlib import Path

from ..atomic import write_text
from ..errors import DamagedError, InputError, NearfieldError
from ..hashing import fingerprint
from .leases import Lease
from .manifest import SNAPSHOTS, Manifest, holds_manifest, read_manifest, read_snapshot

UNUSED_PIN = "pinned for any copy of the map that was in"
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
    read_manifest(root, snapshot)
    lease = Lease(root, snapshot)
    read_manifest(root, snapshot)  # `gc` may have taken it before the lease
    _write_pin(root, snapshot, None)
    lease.release()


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


def pin_reason(root: Path, snapshot: str, but_unused: bool = False) -> str | None:
    """A map that has moved on may have copies that have not, so its pin stays unless told."""
    paths = sorted(root.glob(f"{_PINS}/{snapshot}-*.json"))
    users = list(map(_user, paths))
    for user in users:
        if user is None:
            return "pinned"
        if _may_point_into(Path(user), snapshot):
            return f"pinned by the map in {user}"
    return f"{UNUSED_PIN} {users[0]}" if users and not but_unused else None


def _user(pin: Path) -> str | None:
    try:
        return json.loads(pin.read_bytes())["used_by"]
    except (ValueError, KeyError, TypeError):
        return None


def _may_point_into(user: Path, snapshot: str) -> bool:
    """A map that cannot be read may only have moved, or be on a disk that is not mounted."""
    try:
        links = [read_snapshot(path).database for path in user.glob(f"{SNAPSHOTS}/[!.]*.json")]
    except (NearfieldError, OSError):
        return True
    return not holds_manifest(user) or any(link and link.snapshot == snapshot for link in links)


def _write_pin(root: Path, snapshot: str, user: str | None) -> None:
    path = root / _PINS / f"{snapshot}-{fingerprint(user)[:16]}.json"
    write_text(path, json.dumps({"used_by": user}))
