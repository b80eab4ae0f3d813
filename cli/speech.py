"""The command that looks into a batch plan."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from .output import JsonFlag, one_line, print_json

FromZero = Parameter(validator=validators.Number(gte=0))


def trace(
    folder: Annotated[Path, Parameter(name="DIR", help="The --out folder of `batches`.")],
    /,
    *,
    step: Annotated[int, FromZero, Parameter(help="From 0. It counts on through the epochs.")],
    rank: Annotated[int | None, FromZero, Parameter(help="Default: every rank.")] = None,
    epoch: Annotated[int | None, FromZero, Parameter(help="Count --step within this one.")] = None,
    json: JsonFlag = False,
) -> None:
    from ..core.speech.epochs import utterances_at
    from ..storage.speech.plan import open_plan

    found = utterances_at(open_plan(folder), step, rank, epoch)
    if json:
        print_json({"utterances": found})
        return
    names = [name for name in found[0] if any(one[name] is not None for one in found)]
    for row in [names, *([one[name] for name in names] for one in found)]:
        print("\t".join(_cell(cell) for cell in row))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return str(round(value, 6))
    return "" if value is None else one_line(str(value))
