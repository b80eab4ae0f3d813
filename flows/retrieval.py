"""The flows that index a corpus and build maps of nearest neighbours."""

from contextlib import nullcontext
from pathlib import Path

from ..core.output_folder import writing_to
from ..core.retrieval.chunk.reading import ChunkedCorpus
from ..core.retrieval.embed.embedding import EmbeddedCorpus
from ..core.retrieval.job import CorpusJob
from ..core.retrieval.publish.publishing import VerifiedSnapshot, with_enough_recall
from ..core.retrieval.search.plan import Plan, Search
from ..core.retrieval.settings import IndexSettings, KnnSettings, NeighborsSettings
from ..core.retrieval.summary import Summary
from ..storage.progress import StageTimes
from ..tasks import retrieval as tasks
from ..tasks.progress import progress_bar
from ..tasks.step import unvisited
from ..tasks.workers import each, in_this_process, workers_for
from .job_flow import job_flow


@job_flow
def knn(inputs: list[str], out: Path, settings: KnnSettings | None = None) -> Summary:
    """Find, for every chunk of a corpus, its K nearest chunks from other documents.

    Args:
        inputs: The corpus's files, folders or globs.
        out: The output folder: new, empty, or from an earlier run.
        settings: How the map is made.
    """
    settings, timed = (settings or KnnSettings()).with_absolute_paths(), StageTimes()
    with writing_to(out) as root:
        job = tasks.check_corpus_job(root, settings)
        with job.holding_database(), workers_for(job, settings, settings.memory_bytes):
            with timed("chunk"):
                chunked = tasks.read_and_chunk(job, unvisited(inputs), settings)
            with timed("embed"):
                choice = tasks.choose_search(job, settings, chunked.documents)
                corpus = _embed(job, chunked, settings)
            search = Search(job, settings, choice, chunked.documents, corpus.vector_rows)
            verified = _verified_map(search, corpus, timed)
            return tasks.publish_and_report(root, unvisited(corpus), verified, timed.seconds)


@job_flow
def index(inputs: list[str], out: Path, settings: IndexSettings | None = None) -> Summary:
    """Chunk and embed a corpus, so that it can be searched or serve as a database.

    Args:
        inputs: The corpus's files, folders or globs.
        out: The output folder: new, empty, or from an earlier run.
        settings: How the corpus is read, chunked and embedded.
    """
    settings, timed = (settings or IndexSettings()).with_absolute_paths(), StageTimes()
    with writing_to(out) as root:
        job = tasks.check_corpus_job(root, settings)
        with timed("chunk"):
            chunked = tasks.read_and_chunk(job, unvisited(inputs), settings)
        with workers_for(job, settings, settings.memory_bytes):
            with timed("embed"):
                corpus = _embed(job, chunked, settings)
            with timed("verify"):
                verified = tasks.verify(job, settings, corpus, None)
        return tasks.publish_and_report(root, unvisited(corpus), verified, timed.seconds)


@job_flow
def neighbors(
    vectors: str | list[str], out: Path, settings: NeighborsSettings | None = None
) -> Summary:
    """Find, for every vector in a file, its K nearest vectors from other groups.

    Args:
        vectors: A file with a vector in each row, or its shards: a folder, a glob or a list.
        out: The output folder: new, empty, or from an earlier run.
        settings: How the map is made.
    """
    settings, timed = (settings or NeighborsSettings()).with_absolute_paths(), StageTimes()
    with writing_to(out) as root:
        job = tasks.check_job(root, settings)
        with timed("read"):
            corpus = tasks.read_vectors(job, unvisited(vectors), settings)
        documents = corpus.chunked.documents
        choice = tasks.choose_search(job, settings, documents, corpus.vector_rows)
        search = Search(job, settings, choice, documents, corpus.vector_rows)
        with workers_for(job, settings, settings.memory_bytes):
            verified = _verified_map(search, corpus, timed)
        return tasks.publish_and_report(root, unvisited(corpus), verified, timed.seconds)


def _embed(job: CorpusJob, chunked: ChunkedCorpus, settings: IndexSettings) -> EmbeddedCorpus:
    shards = tasks.plan_embedding(job, chunked.documents, settings.shards)
    with progress_bar("embed", shards[-1].stop if shards else 0, "texts"):
        embedded = sum(each(tasks.embed_shard, job, chunked.documents, over=shards))
    return tasks.link_vectors(job, unvisited(chunked), embedded)


def _verified_map(search: Search, corpus: EmbeddedCorpus, timed: StageTimes) -> VerifiedSnapshot:
    def build(failed: Plan | None) -> tuple[Plan, str]:
        with timed("search"):
            tasks.check_database(search.job)
        with timed("search"), in_this_process() if search.spreads_itself else nullcontext():
            plan, shards = tasks.plan_search(search, failed)
            rows = shards[-1].stop if shards else 0
            with progress_bar("search", rows, "rows"):
                found = each(tasks.search_shard, search, plan, over=shards)
        with timed("merge"), progress_bar("merge", rows, "rows"):
            return plan, tasks.merge(search, plan, [name for names in found for name in names])

    def check(map_name: str) -> VerifiedSnapshot:
        with timed("verify"):
            return tasks.verify(search.job, search.settings, corpus, map_name)

    with timed("search"):
        published = tasks.published_map(search)
    timed.seconds["merge"] = 0  # reported even where there is nothing to merge
    return with_enough_recall(published, build, check)
