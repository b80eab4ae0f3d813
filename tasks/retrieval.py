"""The tasks of the retrieval flows."""

from pathlib import Path

from ..core.retrieval.job import CorpusJob, MapJob, prepare_corpus_job, prepare_job
from ..core.retrieval.publish import publishing
from ..core.retrieval.publish.publishing import VerifiedSnapshot
from ..core.retrieval.publish.report import write_report
from ..core.retrieval.settings import IndexSettings, NeighborsSettings, RunSettings
from ..core.retrieval.summary import Summary
from ..core.retrieval.update import searching
from ..core.retrieval.update.cost import cost_of_changes
from ..core.retrieval.vectors.embedding import EmbeddedCorpus
from ..core.retrieval.vectors.vector_import import import_vectors
from ..storage.warning_log import with_warnings
from .machine import on_this_machine
from .progress import SHOWN, note
from .step import attach_summary, step

published_map = step(name="find-published-map")(searching.published_map)


@step(name="check")
def check_corpus_job(root: Path, settings: IndexSettings) -> CorpusJob:
    job = on_this_machine(prepare_corpus_job(root, settings), settings)
    _say_what_changed(job, settings)
    return job


@step(name="check")
def check_job(root: Path, settings: RunSettings) -> MapJob:
    job = on_this_machine(prepare_job(root, settings), settings)
    _say_what_changed(job, settings)
    return job


def _say_what_changed(job: MapJob, settings: RunSettings) -> None:
    if cost := cost_of_changes(job, settings):
        note(cost)


@step(name="read-vectors")
def read_vectors(
    job: MapJob, vectors: str | list[str], settings: NeighborsSettings
) -> EmbeddedCorpus:
    return import_vectors(job, vectors, settings, SHOWN)


@step(name="publish-and-report")
def publish_and_report(
    root: Path, corpus: EmbeddedCorpus, verified: VerifiedSnapshot, seconds: dict[str, float]
) -> Summary:
    result, summary = publishing.publish(root, corpus, verified, seconds)
    summary = with_warnings(summary)
    attach_summary(write_report(result, summary, verified.figures))
    return summary
