"""The flows that score a model on MMLU, and look for its questions in a corpus."""

from pathlib import Path

from prefect import flow

from ..core.evaluation.findings import ContaminationSummary
from ..core.evaluation.settings import ContaminationSettings, MmluSettings
from ..core.evaluation.summary import BelowMinimum, MmluSummary
from ..storage.folder import writing_to
from ..tasks import evaluation as tasks
from ..tasks.progress import StageTimes, progress_bar
from .connection import announce_run


@flow(name="mmlu", persist_result=False)
def mmlu(out: Path, settings: MmluSettings) -> MmluSummary:
    """Score a language model on MMLU, with or without passages from a corpus."""
    announce_run()
    settings, timed, retrieved = settings.with_absolute_paths(), StageTimes(), None
    with writing_to(out, "evaluation") as root:
        job = tasks.check_mmlu(root, settings)
        if job.corpus:
            with timed("retrieve"), job.corpus.database.open():
                retrieved = tasks.retrieve(job)
        with timed("answer"), progress_bar("answer", sum(job.counts.values()), "questions"):
            answered = [tasks.answer_subject(job, retrieved, subject) for subject in job.counts]
        summary = tasks.publish_scores(job, answered, retrieved, timed.seconds)
    if settings.min_accuracy is not None and summary.accuracy < settings.min_accuracy:
        raise BelowMinimum(summary, settings.min_accuracy)
    return summary


@flow(name="contamination", persist_result=False)
def contamination(
    corpus: Path, out: Path, settings: ContaminationSettings | None = None
) -> ContaminationSummary:
    """Find MMLU's questions in an indexed corpus: copies, and suspected rewordings."""
    announce_run()
    settings, timed = (settings or ContaminationSettings()).with_absolute_paths(), StageTimes()
    with writing_to(out, "findings") as root:
        job = tasks.check_contamination(corpus, root, settings)
        with job.corpus.database.open():
            with timed("copies"), progress_bar("copies", job.chunks, "chunks"):
                copies = [tasks.find_copies(job, shard) for shard in job.shards]
            with timed("rewordings"):
                nearest = tasks.find_nearest(job)
        return tasks.publish_findings(job, [*copies, nearest], timed.seconds)
