"""`knn` and `neighbors` through `core/` alone, with no Prefect."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from nearfield.core.job.crew import Crew
from nearfield.core.job.output_folder import writing_to
from nearfield.core.retrieval import KnnSettings, NeighborsSettings, Summary
from nearfield.core.retrieval.chunk.reading import chunk_corpus
from nearfield.core.retrieval.job import prepare_corpus_job, prepare_job
from nearfield.core.retrieval.maps.choice import choose_search
from nearfield.core.retrieval.maps.merging import merge_map
from nearfield.core.retrieval.maps.plan import Plan, Search
from nearfield.core.retrieval.maps.question import published_map
from nearfield.core.retrieval.publish import publishing
from nearfield.core.retrieval.update import searching
from nearfield.core.retrieval.vectors import embedding
from nearfield.core.retrieval.vectors.vector_import import import_vectors
from nearfield.storage.progress import SILENT, StageTimes

Stage = Callable[[str], AbstractContextManager[object]]


class TimedCrew(Crew):
    def __init__(self) -> None:
        super().__init__()
        self.times = StageTimes()

    def one(self, name: str, *work: Any) -> Any:
        with self.times(name):
            return super().one(name, *work)

    def each(self, name: str, *work: Any, **parts: Any) -> list[Any]:
        with self.times(name):
            return super().each(name, *work, **parts)


def run_knn(
    source: Path, out: Path, settings: KnnSettings, stage: Stage, crew: Crew | None = None
) -> Summary:
    """Each stage runs inside `stage(name)`."""
    crew = crew or Crew()
    with writing_to(out) as root:
        job = prepare_corpus_job(root, settings)
        with stage("chunk"):
            chunked = chunk_corpus(job, [str(source)], settings, crew)
        documents = chunked.documents
        with stage("embed"):
            choice = choose_search(job, settings, documents, None, crew)
            corpus = embedding.embed_corpus(job, chunked, settings, crew)
        return _map(
            Search(job, settings, choice, documents, corpus.vector_rows), corpus, stage, crew
        )


def run_neighbors(source: Path, out: Path, settings: NeighborsSettings, stage: Stage) -> Summary:
    with writing_to(out) as root:
        job = prepare_job(root, settings)
        corpus = import_vectors(job, str(source), settings, SILENT)
        stored = corpus.chunked.documents, corpus.vector_rows
        choice = choose_search(job, settings, *stored, Crew())
        return _map(Search(job, settings, choice, *stored), corpus, stage, Crew())


def _map(search: Search, corpus: embedding.EmbeddedCorpus, stage: Stage, crew: Crew) -> Summary:
    def build(failed: Plan | None) -> tuple[Plan, str]:
        with stage("search"):
            found = searching.find_neighbours(search, failed, crew)
        with stage("merge"):
            return found.plan, merge_map(search, found, crew)

    def check(name: str) -> publishing.VerifiedSnapshot:
        with stage("verify"):
            return publishing.verify_snapshot(search.job, search.settings, corpus, name, crew)

    verified = publishing.with_enough_recall(published_map(search), build, check)
    return publishing.publish(search.root, corpus, verified, {})[0]
