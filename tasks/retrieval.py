"""The tasks of the retrieval flows."""

from pathlib import Path

from ..core.retrieval.chunk.reading import ChunkedCorpus, chunk_corpus
from ..core.retrieval.embed import embedding
from ..core.retrieval.embed.embedding import EmbeddedCorpus
from ..core.retrieval.embed.vector_import import import_vectors
from ..core.retrieval.job import CorpusJob, Job, prepare_corpus_job, prepare_job
from ..core.retrieval.publish import publishing
from ..core.retrieval.publish.publishing import VerifiedSnapshot
from ..core.retrieval.publish.report import write_report
from ..core.retrieval.search import choice
from ..core.retrieval.search.plan import Choice, Plan, Search
from ..core.retrieval.search.shards import SearchShard, merge_map
from ..core.retrieval.settings import IndexSettings, NeighborsSettings, RunSettings, SearchSettings
from ..core.retrieval.summary import Summary
from ..core.retrieval.update import searching
from ..core.retrieval.update.cost import cost_of_changes
from .crew import TaskCrew
from .progress import SHOWN, advancer, note, warn
from .step import attach_summary, step
from .workers import enough_shards, on_worker

link_vectors = step(name="link-vectors")(embedding.link_vectors)
published_map = step(name="find-published-map")(searching.published_map)


@step(name="check")
def check_corpus_job(root: Path, settings: IndexSettings) -> CorpusJob:
    job = prepare_corpus_job(root, settings)
    _say_what_changed(job, settings)
    return job


@step(name="check")
def check_job(root: Path, settings: RunSettings) -> Job:
    job = prepare_job(root, settings)
    _say_what_changed(job, settings)
    return job


def _say_what_changed(job: Job, settings: RunSettings) -> None:
    if cost := cost_of_changes(job, settings):
        note(cost)


@step(name="read-vectors")
def read_vectors(job: Job, vectors: str | list[str], settings: NeighborsSettings) -> EmbeddedCorpus:
    return import_vectors(job, vectors, settings, SHOWN)


@step(name="read-and-chunk")
def read_and_chunk(job: CorpusJob, inputs: list[str], settings: IndexSettings) -> ChunkedCorpus:
    return chunk_corpus(job, inputs, settings, SHOWN)


@step(name="choose-search")
def choose_search(
    job: Job, settings: SearchSettings, documents: str, vector_rows: str | None = None
) -> Choice:
    return choice.choose_search(job, settings, documents, vector_rows, SHOWN)


@step(name="plan-embedding")
def plan_embedding(job: CorpusJob, documents: str, shards: int) -> list[embedding.EmbedShard]:
    return embedding.plan_embedding(job, documents, enough_shards(shards), SHOWN)


@step(name="embed", task_run_name="embed-{shard.start}-{shard.stop} of {job.root.name}")
def embed_shard(job: CorpusJob, documents: str, shard: embedding.EmbedShard) -> int:
    return on_worker(embedding.embed_shard, job, documents, shard)


@step(name="plan-search")
def plan_search(search: Search, failed: Plan | None) -> tuple[Plan, list[SearchShard]]:
    return searching.plan_search(search, failed, enough_shards(search.settings.shards), SHOWN)


@step(name="search", task_run_name="search-{shard.start}-{shard.stop} of {search.root.name}")
def search_shard(search: Search, plan: Plan, shard: SearchShard) -> list[str]:
    return on_worker(searching.search_shard, search, plan, shard)


@step(name="merge")
def merge(search: Search, plan: Plan, pieces: list[str]) -> str:
    return merge_map(search, plan, pieces, advancer())


def check_database(job: Job) -> None:
    publishing.check_database(job, TaskCrew(job.root))


def verify(
    job: Job, settings: RunSettings, corpus: EmbeddedCorpus, map_name: str | None
) -> VerifiedSnapshot:
    return publishing.verify_snapshot(job, settings, corpus, map_name, TaskCrew(job.root))


@step(name="publish-and-report")
def publish_and_report(
    root: Path, corpus: EmbeddedCorpus, verified: VerifiedSnapshot, seconds: dict[str, float]
) -> Summary:
    result, summary = publishing.publish(root, corpus, verified, seconds)
    for warning in summary.warnings:
        warn(warning)
    attach_summary(write_report(result, summary, verified.figures))
    return summary
