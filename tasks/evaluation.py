"""The tasks of the MMLU and contamination flows."""

from pathlib import Path

from ..core.corpus.reading import ReadCorpus
from ..core.evaluation import answering, contamination, report
from ..core.evaluation.contamination import ContaminationJob
from ..core.evaluation.findings import ContaminationSummary
from ..core.evaluation.mmlu_job import MmluJob, prepare_mmlu
from ..core.evaluation.scoring import publish_predictions
from ..core.evaluation.summary import MmluSummary
from .progress import progress_bar
from .step import attach_summary, step
from .workers import on_worker

check_mmlu = step(name="check")(prepare_mmlu)
check_contamination = step(name="check")(contamination.prepare_contamination)


@step(name="retrieve")
def retrieve(job: MmluJob) -> Path | None:
    with progress_bar("search", sum(job.counts.values()), "questions") as advance:
        return answering.retrieve_passages(job, advance)


@step(name="answer", task_run_name="answer-{subject} of {job.root.name}")
def answer_subject(job: MmluJob, retrieved: Path | None, subject: str) -> answering.Answered:
    return on_worker(answering.answer_subject, job, subject, retrieved)


@step(name="publish-and-report")
def publish_scores(
    job: MmluJob,
    answered: list[answering.Answered],
    retrieved: Path | None,
    seconds: dict[str, float],
) -> MmluSummary:
    record, summary = publish_predictions(job, answered, retrieved, seconds)
    attach_summary(report.write_mmlu_report(record, summary))
    return summary


@step(name="publish-and-report")
def publish_findings(
    job: ContaminationJob,
    pieces: list[str],
    seconds: dict[str, float],
    text: ReadCorpus | None = None,
) -> ContaminationSummary:
    record, summary = contamination.publish_findings(job, pieces, seconds, text)
    questions = contamination.asked_questions(job)
    attach_summary(report.write_contamination_report(record, summary, questions))
    return summary
