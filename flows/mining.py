"""The flow that mines hard negatives."""

from pathlib import Path

from ..core.curation.negatives.checking import check_negatives
from ..core.curation.negatives.inputs import find_inputs
from ..core.curation.negatives.lists import with_lists, with_more_probes
from ..core.curation.negatives.mining import mine
from ..core.curation.negatives.pairs import number_pairs
from ..core.curation.negatives.plan import plan_mining
from ..core.curation.negatives.reading import read_pairs
from ..core.curation.negatives.results import publish_negatives
from ..core.curation.negatives.settings import NegativesSettings
from ..core.curation.negatives.summary import NegativesSummary
from ..core.curation.negatives.vectors import embed_texts
from ..core.job.output_folder import writing_to
from ..storage.curation import NEGATIVES
from ..storage.progress import StageTimes
from ..tasks import negatives as tasks
from ..tasks.crew import TaskCrew
from ..tasks.step import note_changed_settings, unvisited
from ..tasks.workers import workers_for
from .job_flow import job_flow


@job_flow
def negatives(
    pairs: list[str], out: Path, settings: NegativesSettings | None = None
) -> NegativesSummary:
    """Find, for each pair of a query and its passage, near passages that are not its answer.

    Args:
        pairs: Files, folders or globs of records, each with a query and its passages, or qrels.
        out: The output folder: new, empty, or from an earlier run.
        settings: Which passages become negatives.
    """
    settings, timed = (settings or NegativesSettings()).with_absolute_paths(), StageTimes()
    with writing_to(out, NEGATIVES) as root:
        note_changed_settings(root, NEGATIVES, settings)
        crew = TaskCrew(root)
        inputs = find_inputs(pairs, root, settings)
        job = tasks.check(root, settings, unvisited(inputs))
        with workers_for(job, settings):
            with timed("read"):
                read = read_pairs(job, inputs, crew)
                memory = job.memory(len(read.everything), 0)
                numbered = crew.one("number-pairs", number_pairs, read)
            with timed("embed"):
                # The queries are less work, so a script that the model cannot read stops it early.
                queries = embed_texts(numbered.queries, job.queries, memory, crew)
                passages = embed_texts(numbered.passages, job.documents, memory, crew)
            with timed("mine"):
                mining = with_lists(plan_mining(job, numbered, queries, passages, memory), crew)
            while True:
                with timed("mine"):
                    mined = mine(mining, crew)
                with timed("verify"):
                    checked = check_negatives(mining, mined, crew)
                if not checked.recall or checked.recall.value >= settings.recall:
                    break
                mining = with_more_probes(mining, checked.recall.value, crew)
        return tasks.publish(
            publish_negatives, unvisited((mining, read, mined, checked, timed.seconds))
        )
