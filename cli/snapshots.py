"""The commands that list, pin, restore and free a folder's snapshots."""

from typing import Annotated

from cyclopts import Parameter

from ..core.job.cleanup import free_unused, restore_snapshot
from ..storage.folder import snapshots as stored
from ..storage.folder.manifest import has_lost_manifest, read_manifest
from .output import JsonFlag, print_json, print_result, print_rows
from .read import Folder, Positive


def snapshots(
    folder: Folder,
    /,
    *,
    pin: Annotated[str | None, Parameter(help="Keep this snapshot from gc.")] = None,
    unpin: Annotated[str | None, Parameter(help="Remove every pin of this snapshot.")] = None,
    restore: Annotated[str | None, Parameter(help="Make this snapshot the current one.")] = None,
    json: JsonFlag = False,
) -> None:
    root = folder.expanduser().resolve()
    if restore:
        restore_snapshot(root, restore)
    current = None if has_lost_manifest(root) else read_manifest(root).snapshot
    if pin:
        stored.pin(root, pin)
    if unpin:
        stored.unpin(root, unpin)
    listed = [
        {
            "snapshot": manifest.snapshot,
            "created": manifest.created,
            "current": manifest.snapshot == current,
            "pin": stored.pin_reason(root, manifest.snapshot),
        }
        for manifest in stored.stored_snapshots(root)
    ]
    if json:
        print_json({"snapshots": listed})
        return
    for one in listed:
        notes = filter(None, [one["created"], one["current"] and "current", one["pin"]])
        print_rows([(one["snapshot"], ", ".join(notes))])


def gc(
    folder: Folder,
    /,
    *,
    keep: Annotated[int, Positive, Parameter(help="The newest snapshots to keep.")] = 2,
    unpin_unused: Annotated[
        bool, Parameter(help="Drop the pins of maps that have moved on, if no copy needs them.")
    ] = False,
    everything: Annotated[
        bool,
        Parameter(name="--all", help="Also what a cleaned corpus keeps to speed up its next run."),
    ] = False,
    json: JsonFlag = False,
) -> None:
    from rich.filesize import decimal

    done = free_unused(folder, keep, unpin_unused, everything)
    counts = f"{done.removed_snapshots:,} snapshots and {done.removed_pieces:,} pieces"
    kept = [("Kept", f"{snapshot}: {reason}") for snapshot, reason in done.kept.items()]
    kept += [("Kept", f"{name}: not understood") for name in done.not_understood]
    if any(reason.startswith(stored.UNUSED_PIN) for reason in done.kept.values()):
        kept.append(("Note", "if there are no such copies, --unpin-unused frees those"))
    if done.reusable_bytes and not everything:
        kept.append(("Kept", f"{decimal(done.reusable_bytes)} for the next run, which --all frees"))
    print_result(done, [("Freed", f"{decimal(done.freed_bytes)}, in {counts}"), *kept], json)
