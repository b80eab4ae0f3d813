"""The flows that score a model on MMLU, and look for its questions in a corpus."""

from pathlib import Path

from ..core.corpus.files import text_files
from ..core.corpus.job import TextJob
from ..core.corpus.reading import read_corpus
from ..core.evaluation.contamination import find_in_index, find_in_text, indexed_folder
from ..core.evaluation.findings import ContaminationSummary
from ..core.evaluation.settings import ContaminationSettings, MmluSettings
from ..core.evaluation.summary import MmluSummary, at_least
from ..core.job.output_folder import writing_to
from ..storage.evaluation import CONTAMINATION, EVALUATION
from ..storage.progress import StageTimes
from ..storage.warning_log import with_warnings
from ..tasks import evaluation as tasks
from ..tasks.crew import TaskCrew
from ..tasks.progress import progress_bar
from ..tasks.step import note_changed_settings, unvisited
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
    return at_least(with_warnings(summary), settings.min_accuracy)


@job_flow
def contamination(
    corpus: Path | list[str], out: Path, settings: ContaminationSettings | None = None
) -> ContaminationSummary:
    """Find a benchmark's questions in a corpus: copies, rewordings and variants.

    Args:
        corpus: A folder made by the flow index or knn, or a corpus's files, folders or globs.
        out: The output folder: new, empty, or from an earlier run.
        settings: What counts as a question in the corpus.
    """
    settings, timed = (settings or ContaminationSettings()).with_absolute_paths(), StageTimes()
    inputs = corpus if isinstance(corpus, list) else [str(corpus)]
    with writing_to(out, CONTAMINATION) as root:
        note_changed_settings(root, CONTAMINATION, settings)
        if (index := indexed_folder(inputs)) is None:
            return _in_raw_text(inputs, root, settings)
        job = tasks.check_contamination(index, root, settings)
        assert job.index
        with job.index[0].open(), workers_for(job, settings), timed("match"):
            shards = {"over": job.shards, "total": job.chunks, "unit": "chunks"}
            found = TaskCrew(root).each("match", find_in_index, job, **shards)
        return tasks.publish_findings(job, found, timed.seconds)


def _in_raw_text(
    inputs: list[str], root: Path, settings: ContaminationSettings
) -> ContaminationSummary:
    crew, timed = TaskCrew(root), StageTimes()
    files = text_files(inputs, root, settings)
    job = tasks.check_contamination([files[0].path, files[-1].path], root, settings)
    with workers_for(job, settings):
        with timed("read"):
            text = read_corpus(TextJob(root, settings), files, crew)
        with timed("match"):
            documents = text.documents
            parts = {"over": documents.parts, "total": len(documents), "unit": "documents"}
            found = crew.each("match", find_in_text, job, documents, **parts)
    return tasks.publish_findings(job, found, timed.seconds, unvisited(text))
