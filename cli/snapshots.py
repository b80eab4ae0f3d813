"""The commands that list, pin and free a folder's snapshots."""

from typing import Annotated

from cyclopts import Parameter

from ..core.cleanup import free_unused
from ..storage.corpus.result import open_result
from ..storage.folder import snapshots as stored
from .output import JsonFlag, print_json, print_result, print_rows
from .read import Folder, Positive


def snapshots(
    folder: Folder,
    /,
    *,
    pin: Annotated[str | None, Parameter(help="Keep this snapshot from gc.")] = None,
    unpin: Annotated[str | None, Parameter(help="Remove every pin of this snapshot.")] = None,
    json: JsonFlag = False,
) -> None:
    current = open_result(folder)
    if pin:
        stored.pin(current.path, pin)
    if unpin:
        stored.unpin(current.path, unpin)
    listed = [
        {
            "snapshot": manifest.snapshot,
            "created": manifest.created,
            "current": manifest.snapshot == current.snapshot,
            "pin": stored.pin_reason(current.path, manifest.snapshot),
        }
        for manifest in stored.stored_snapshots(current.path)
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
    json: JsonFlag = False,
) -> None:
    from rich.filesize import decimal

    done = free_unused(folder, keep)
    counts = f"{done.removed_snapshots:,} snapshots and {done.removed_pieces:,} pieces"
    kept = [("Kept", f"{snapshot}: {reason}") for snapshot, reason in done.kept.items()]
    kept += [("Kept", f"{name}: not understood") for name in done.not_understood]
    print_result(done, [("Freed", f"{decimal(done.freed_bytes)}, in {counts}"), *kept], json)
