"""`knn` and `neighbors` through `core/` alone, with no Prefect."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from nearfield.core.crew import Crew
from nearfield.core.output_folder import writing_to
from nearfield.core.retrieval import KnnSettings, NeighborsSettings, Summary
from nearfield.core.retrieval.chunk.reading import chunk_corpus
from nearfield.core.retrieval.embed import embedding
from nearfield.core.retrieval.embed.vector_import import import_vectors
from nearfield.core.retrieval.job import prepare_corpus_job, prepare_job
from nearfield.core.retrieval.publish import publishing
from nearfield.core.retrieval.search.choice import choose_search
from nearfield.core.retrieval.search.plan import Plan, Search
from nearfield.core.retrieval.search.shards import merge_map
from nearfield.core.retrieval.update import searching
from nearfield.storage.progress import SILENT, unwatched

Stage = Callable[[str], AbstractContextManager[object]]


def run_knn(source: Path, out: Path, settings: KnnSettings, stage: Stage) -> Summary:
    """Each stage runs inside `stage(name)`."""

    with writing_to(out) as root:
        job = prepare_corpus_job(root, settings)
        with stage("chunk"):
            chunked = chunk_corpus(job, [str(source)], settings, SILENT)
        documents = chunked.documents
        with stage("embed"):
            choice = choose_search(job, settings, documents, None, SILENT)
            shards = embedding.plan_embedding(job, documents, 1, SILENT)
            embedded = sum(embedding.embed_shard(job, documents, one, unwatched) for one in shards)
            corpus = embedding.link_vectors(job, chunked, embedded)
        return _map(Search(job, settings, choice, documents, corpus.vector_rows), corpus, stage)


def run_neighbors(source: Path, out: Path, settings: NeighborsSettings, stage: Stage) -> Summary:
    with writing_to(out) as root:
        job = prepare_job(root, settings)
        corpus = import_vectors(job, str(source), settings, SILENT)
        stored = corpus.chunked.documents, corpus.vector_rows
        choice = choose_search(job, settings, *stored, SILENT)
        return _map(Search(job, settings, choice, *stored), corpus, stage)


def _map(search: Search, corpus: embedding.EmbeddedCorpus, stage: Stage) -> Summary:
    def build(failed: Plan | None) -> tuple[Plan, str]:
        with stage("search"):
            plan, [rows] = searching.plan_search(search, failed, 1, SILENT)
            pieces = searching.search_shard(search, plan, rows, unwatched)
        with stage("merge"):
            return plan, merge_map(search, plan, pieces, unwatched)

    def check(name: str) -> publishing.VerifiedSnapshot:
        with stage("verify"):
            return publishing.verify_snapshot(search.job, search.settings, corpus, name, Crew())

    verified = publishing.with_enough_recall(searching.published_map(search), build, check)
    return publishing.publish(search.root, corpus, verified, {})[1]
