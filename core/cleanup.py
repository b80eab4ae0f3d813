"""`gc`: freeing old snapshots, and whatever no snapshot uses."""

from dataclasses import dataclass
from pathlib import Path

from ..storage.atomic import sync
from ..storage.errors import InputError
from ..storage.evaluation.results import FINDINGS, PREDICTIONS
from ..storage.folder.job_records import MANIFEST, PLAN
from ..storage.folder.leases import unless_leased
from ..storage.folder.manifest import SNAPSHOTS, Manifest, lease_path, read_manifest, snapshot_path
from ..storage.folder.ownership import is_output_folder, writing_to
from ..storage.folder.pieces import KINDS, SCRATCH, stored_pieces
from ..storage.folder.snapshots import pin_reason, remove_pins, stored_snapshots
from ..storage.speech.plan import read_record


@dataclass(frozen=True)
class Collected:
    kept: dict[str, str]  # snapshot -> why
    removed_snapshots: int
    removed_pieces: int
    freed_bytes: int


def collect_garbage(folder: Path, keep: int) -> Collected:
    """Takes the writer's lock, so it never runs beside a build."""
    folder = folder.expanduser()
    if not is_output_folder(folder):
        raise InputError(f"{folder} is not a folder that Nearfield wrote.")
    freed = _size(folder / SCRATCH)
    with writing_to(folder, None) as root:
        current = read_manifest(root) if MANIFEST.is_in(root) else None
        manifests = {manifest.snapshot: manifest for manifest in stored_snapshots(root)}
        manifests |= {current.snapshot: current} if current else {}
        kept = _newest(current, list(manifests.values()), keep)
        others = {path.stem for path in root.glob(f"{SNAPSHOTS}/[!.]*")} - kept.keys()
        for snapshot in sorted(others):
            if reason := _remove_snapshot(root, snapshot):
                kept[snapshot] = reason
        # Snapshots go before their pieces, so that a kill leaves no snapshot without them.
        needed = {name for one in kept for name in _pieces_of(root, one, manifests)}
        needed |= set(read_record(root).pieces if PLAN.is_in(root) else ())
        needed |= {*PREDICTIONS.pieces_in_use(root), *FINDINGS.pieces_in_use(root)}
        unused = [
            piece
            for piece in stored_pieces(root, KINDS)
            if piece.name not in needed
            and not (
                piece.name.startswith("choices/")
                and piece.is_done()
                and piece.facts["documents"] in needed
            )
        ]
        for piece in unused:
            if piece.path.exists():
                freed += _size(piece.path)
                piece.remove()
        for path in [*root.glob(".*.tmp"), *root.glob(f"{SNAPSHOTS}/.*.tmp")]:
            path.unlink()
    return Collected(kept, len(others - kept.keys()), len(unused), freed)


def _newest(current: Manifest | None, manifests: list[Manifest], keep: int) -> dict[str, str]:
    """A snapshot that is newer than the current one was left by a killed run."""
    if current is None:
        return {}
    older = [manifest for manifest in manifests if manifest.sequence < current.sequence]
    recent = {manifest.snapshot: "recent" for manifest in older[: keep - 1]}
    return {current.snapshot: "current", **recent}


def _remove_snapshot(root: Path, snapshot: str) -> str | None:
    """Returns why it must stay, if it must."""
    with unless_leased(root, snapshot) as free:
        reason = pin_reason(root, snapshot) or (None if free else "open in a reader")
        if reason and snapshot_path(root, snapshot).exists():
            return reason
        snapshot_path(root, snapshot).unlink(missing_ok=True)
        sync(root / SNAPSHOTS)
        remove_pins(root, snapshot)
        lease_path(root, snapshot).unlink()
    return None


def _pieces_of(root: Path, snapshot: str, manifests: dict[str, Manifest]) -> list[str]:
    """Raises for a snapshot that is in use and damaged, since any piece may be one of its own."""
    return list((manifests.get(snapshot) or read_manifest(root, snapshot)).pieces)


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
