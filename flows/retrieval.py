"""The flows that index a corpus and build maps of nearest neighbours."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from ..core.retrieval.chunk.reading import Reading
from ..core.retrieval.job import CorpusJob
from ..core.retrieval.publish.publishing import Checked, Indexed
from ..core.retrieval.search.plan import Plan, Search
from ..core.retrieval.settings import IndexSettings, KnnSettings, NeighborsSettings
from ..core.retrieval.summary import Summary
from ..storage.folder.ownership import writing_to
from ..storage.progress import StageTimes
from ..tasks import retrieval as tasks
from ..tasks.progress import progress_bar
from ..tasks.workers import each, in_this_process, workers_for
from .job_flow import job_flow
from .server.connection import announce_run


@job_flow(name="knn")
def knn(inputs: list[str], out: Path, settings: KnnSettings | None = None) -> Summary:
    """Find, for every chunk of a corpus, its K nearest chunks from other documents.

    Args:
        inputs: The corpus's files, folders or globs.
        out: The output folder: new, empty, or from an earlier run.
        settings: How the map is made.
    """
    announce_run()
    settings, timed = (settings or KnnSettings()).with_absolute_paths(), StageTimes()
    with writing_to(out) as root:
        job = tasks.check_corpus_job(root, settings)
        with job.holding_database(), workers_for(job, settings, settings.memory_bytes):
            with timed("chunk"):
                reading = tasks.read_and_chunk(job, inputs, settings)
            with timed("embed"):
                choice = tasks.choose_search(job, settings, reading.documents)
                indexed = _embed(job, reading, settings)
            search = Search(job, settings, choice, reading.documents, indexed.links)
            checked = _map_with_enough_recall(search, indexed, timed)
            return tasks.publish_and_report(root, indexed, checked, timed.seconds)


@job_flow(name="index")
def index(inputs: list[str], out: Path, settings: IndexSettings | None = None) -> Summary:
    """Chunk and embed a corpus, so that it can be searched or serve as a database.

    Args:
        inputs: The corpus's files, folders or globs.
        out: The output folder: new, empty, or from an earlier run.
        settings: How the corpus is read, chunked and embedded.
    """
    announce_run()
    settings, timed = (settings or IndexSettings()).with_absolute_paths(), StageTimes()
    with writing_to(out) as root:
        job = tasks.check_corpus_job(root, settings)
        with timed("chunk"):
            reading = tasks.read_and_chunk(job, inputs, settings)
        with timed("embed"), workers_for(job, settings, settings.memory_bytes):
            indexed = _embed(job, reading, settings)
        with timed("verify"):
            checked = tasks.verify(job, settings, indexed, None)
        return tasks.publish_and_report(root, indexed, checked, timed.seconds)


@job_flow(name="neighbors")
def neighbors(vectors: str, out: Path, settings: NeighborsSettings | None = None) -> Summary:
    """Find, for every vector in a file, its K nearest vectors from other groups.

    Args:
        vectors: A .npy or Parquet file with a vector in each row.
        out: The output folder: new, empty, or from an earlier run.
        settings: How the map is made.
    """
    announce_run()
    settings, timed = (settings or NeighborsSettings()).with_absolute_paths(), StageTimes()
    with writing_to(out) as root:
        job = tasks.check_job(root, settings)
        with timed("read"):
            indexed = tasks.read_vectors(job, vectors, settings)
        documents = indexed.reading.documents
        choice = tasks.choose_search(job, settings, documents, indexed.links)
        search = Search(job, settings, choice, documents, indexed.links)
        with workers_for(job, settings, settings.memory_bytes):
            checked = _map_with_enough_recall(search, indexed, timed)
        return tasks.publish_and_report(root, indexed, checked, timed.seconds)


def _embed(job: CorpusJob, reading: Reading, settings: IndexSettings) -> Indexed:
    shards = tasks.plan_embedding(job, reading.documents, settings.shards)
    with progress_bar("embed", shards[-1].stop if shards else 0, "texts"):
        embedded = sum(each(tasks.embed_shard, job, reading.documents, over=shards))
    return Indexed(reading, tasks.link_vectors(job, reading.documents), embedded)


def _map_with_enough_recall(search: Search, indexed: Indexed, timed: StageTimes) -> Checked:
    """Each round searches further than the last, until planning finds no further to go."""
    with timed("search"):
        plan, map_name = None, tasks.published_map(search)
    timed.seconds["merge"] = 0  # reported even where there is nothing to merge
    while True:
        if map_name is None:
            plan, map_name = _search_and_merge(search, plan, timed)
        with timed("verify"):
            checked = tasks.verify(search.job, search.settings, indexed, map_name)
        if not checked.verification.falls_short:
            return checked
        plan, map_name = plan and replace(plan, reached=checked.verification.recall), None


def _search_and_merge(search: Search, failed: Plan | None, timed: StageTimes) -> tuple[Plan, str]:
    # Faiss spreads one index over the GPUs itself.
    spread = search.choice.method == "faiss" and search.job.devices[1:]
    with timed("search"), in_this_process() if spread else nullcontext():
        plan, shards = tasks.plan_search(search, failed)
        rows = shards[-1].stop if shards else 0
        with progress_bar("search", rows, "rows"):
            found = each(tasks.search_shard, search, plan, over=shards)
    with timed("merge"), progress_bar("merge", rows, "rows"):
        return plan, tasks.merge(search, plan, [name for names in found for name in names])
