"""The commands that look into a checkpoint and import it."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter
from rich.filesize import decimal

from ..core.checkpoints.account import Account, IncompleteImport
from ..core.checkpoints.settings import ImportSettings
from ..core.job.output_folder import checked_output_folder
from ..storage.checkpoints import IMPORT
from ..storage.errors import InputError
from ..storage.inputs.remote import absolute_name, is_remote
from .output import JsonFlag, one_line, print_json, print_rows
from .running import NoServer, Out, run_flow

File = Annotated[Path, Parameter(help="A checkpoint, an index of shards, or a folder with one.")]
_SHOWN = 20

checkpoint = App(name="checkpoint", help="Inspect a PyTorch checkpoint, or import it into a model.")


@checkpoint.command
def inspect(file: File, /, *, json: JsonFlag = False) -> None:
    """List the tensors, without loading their data."""
    from ..core.checkpoints.inspection import inspect_checkpoint

    tensors = inspect_checkpoint(file)
    distinct = [one for one in tensors if not one.same_as]
    values, size = sum(math.prod(one.shape) for one in distinct), sum(one.bytes for one in distinct)
    if json:
        print_json({"tensors": list(map(asdict, tensors)), "values": values, "bytes": size})
        return
    rows = [
        (
            one.name,
            f"{list(one.shape)!s:<18} {one.dtype:<9}"
            + (f" is {one.same_as}" if one.same_as else f"{decimal(one.bytes):>11}"),
        )
        for one in tensors
    ]
    print_rows(rows)
    print(f"\n{len(tensors):,} tensors, {values:,} values, {decimal(size)}")


@checkpoint.command(name="import")
def import_(
    file: File,
    /,
    *,
    out: Out,
    settings: Annotated[ImportSettings, Parameter(name="*", group="Settings")],
    json: JsonFlag = False,
    no_server: NoServer = False,
) -> None:
    """Write a safetensors model folder, and account for every tensor."""
    file, out = Path(absolute_name(file)), checked_output_folder(out, IMPORT)
    if not (is_remote(file) or file.exists()):
        raise InputError(f"{file} does not exist.")
    try:
        account = run_flow(
            "import-checkpoint", file, out, settings.with_absolute_paths(), no_server=no_server
        )
    except IncompleteImport as error:
        _print_account(error.account, None, json)
        raise
    _print_account(account, out, json)


def _print_account(account: Account, out: Path | None, json: bool) -> None:
    if json:
        print_json({"out": out and str(out), **asdict(account)})
        return
    for title, lines in account.details().items():
        more = [f"and {len(lines) - _SHOWN:,} more, which --json lists"] if lines[_SHOWN:] else []
        print("\n  ".join(map(one_line, [f"{title}:", *lines[:_SHOWN], *more])), end="\n\n")
    warnings = [("Warning", text) for text in account.warnings]
    print_rows([*account.counts(), *warnings, *([("Model", str(out))] if out else [])])
