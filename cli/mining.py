"""The command that mines hard negatives."""

from typing import Annotated

from cyclopts import Parameter

from ..core.curation.negatives.settings import NegativesSettings
from ..core.job.output_folder import checked_output_folder
from ..storage.curation import NEGATIVES
from .curation import Listing
from .output import JsonFlag
from .running import NoServer, Out, absolute_inputs, print_summary, run_flow


def negatives(
    pairs: Annotated[
        list[str],
        Parameter(
            name="PAIRS", help="JSON, Parquet or CSV files of queries and positives, or qrels."
        ),
    ],
    /,
    *,
    out: Out,
    settings: Annotated[NegativesSettings | None, Listing] = None,
    json: JsonFlag = False,
    no_server: NoServer = False,
) -> None:
    from ..core.corpus.files import check_local_inputs

    settings = (settings or NegativesSettings()).with_absolute_paths()
    pairs, out = absolute_inputs(pairs), checked_output_folder(out, NEGATIVES)
    check_local_inputs(pairs, out, settings.for_pairs())
    check_local_inputs(settings.queries, out, settings.for_pairs())
    check_local_inputs(settings.corpus, out, settings)
    summary = run_flow("negatives", pairs, out, settings, no_server=no_server)
    print_summary(summary, summary.counts(), json)
