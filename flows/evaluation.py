"""The flows that score a model on MMLU, and look for its questions in a corpus."""

from pathlib import Path

from ..core.evaluation.findings import ContaminationSummary
from ..core.evaluation.settings import ContaminationSettings, MmluSettings
from ..core.evaluation.summary import MmluSummary, at_least
from ..core.output_folder import writing_to
from ..storage.evaluation import CONTAMINATION, EVALUATION
from ..storage.progress import StageTimes
from ..tasks import evaluation as tasks
from ..tasks.progress import progress_bar
from ..tasks.step import note_changed_settings
from ..tasks.workers import each, workers_for
from .job_flow import job_flow


@job_flow
def mmlu(out: Path, settings: MmluSettings) -> MmluSummary:
    """Score a language model on MMLU, with or without passages from a corpus.

    Args:
        out: The output folder: new, empty, or from an earlier run.
        settings: Which model is asked, and how.
    """
    settings, timed, retrieved = settings.with_absolute_paths(), StageTimes(), None
    with writing_to(out, EVALUATION) as root:
        note_changed_settings(root, EVALUATION, settings)
        job = tasks.check_mmlu(root, settings)
        if job.corpus:
            with timed("retrieve"), job.corpus.database.open():
                retrieved = tasks.retrieve(job)
        with (
            workers_for(job, settings),
            timed("answer"),
            progress_bar("answer", sum(job.counts.values()), "questions"),
        ):
            answered = each(tasks.answer_subject, job, retrieved, over=job.counts)
        summary = tasks.publish_scores(job, answered, retrieved, timed.seconds)
    return at_least(summary, settings.min_accuracy)


@job_flow
def contamination(
    corpus: Path, out: Path, settings: ContaminationSettings | None = None
) -> ContaminationSummary:
    """Find MMLU's questions in an indexed corpus: copies, and suspected rewordings.

    Args:
        corpus: A folder made by the flow index or knn.
        out: The output folder: new, empty, or from an earlier run.
        settings: What counts as a question in the corpus.
    """
    settings, timed = (settings or ContaminationSettings()).with_absolute_paths(), StageTimes()
    with writing_to(out, CONTAMINATION) as root:
        note_changed_settings(root, CONTAMINATION, settings)
        job = tasks.check_contamination(corpus, root, settings)
        with job.corpus.database.open(), workers_for(job, settings):
            with timed("copies"), progress_bar("copies", job.chunks, "chunks"):
                copies = each(tasks.find_copies, job, over=job.shards)
            with timed("rewordings"):
                nearest = tasks.find_nearest(job)
        return tasks.publish_findings(job, [*copies, nearest], timed.seconds)
