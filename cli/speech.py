"""The commands that plan speech batches and look into a plan."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from ..core.job.output_folder import checked_output_folder
from ..core.speech.settings import NO_BUDGET, BatchSettings
from ..core.speech.summary import summary_rows
from ..storage.errors import InputError
from ..storage.inputs.path_lists import spelled_out
from ..storage.inputs.remote import absolute_name, is_remote
from ..storage.speech import PLAN
from .output import JsonFlag, one_line, print_json
from .running import Flattened, NoServer, Out, print_summary, run_flow

FromZero = Parameter(validator=validators.Number(gte=0))


def batches(
    manifests: Annotated[
        list[str],
        Parameter(
            name="MANIFEST",
            help="Lhotse or NeMo manifests or shards, NeMo's input_cfg, a table, a WeNet list, "
            "a Kaldi data folder, or a folder of audio.",
        ),
    ],
    /,
    *,
    out: Out,
    settings: Annotated[BatchSettings | None, Flattened] = None,
    json: JsonFlag = False,
    no_server: NoServer = False,
) -> None:
    from ..storage.speech.manifests import manifest_paths

    if settings is None:
        raise InputError(f"{NO_BUDGET}.")
    paths = list(map(absolute_name, spelled_out(manifests)))
    if not any(map(is_remote, paths)):
        manifest_paths(paths)  # a mistyped one should not wait for a server
    summary = run_flow(
        "batches", paths, checked_output_folder(out, PLAN), settings, no_server=no_server
    )
    print_summary(summary, summary_rows(summary), json)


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
