"""The flows that index a corpus and build its KNN map."""

from pathlib import Path

from prefect import flow

from ..core.retrieval.job import Job
from ..core.retrieval.searching import Search
from ..core.retrieval.settings import IndexSettings, KnnSettings
from ..core.retrieval.summary import Summary
from ..storage.folder import writing_to
from ..tasks import retrieval as tasks
from ..tasks.progress import StageTimes, progress_bar
from .connection import announce_run


@flow(name="knn", persist_result=False)
def knn(inputs: list[str], out: Path, settings: KnnSettings | None = None) -> Summary:
    """Find, for every chunk of a corpus, its K nearest chunks from other documents."""
    announce_run()
    root, settings = Path(out).expanduser().resolve(), settings or KnnSettings()
    settings = settings.with_absolute_paths()
    timed = StageTimes()
    with writing_to(root):
        job = tasks.check(root, settings)
        indexed = _chunk_and_embed(job, inputs, settings, timed)
        map_name = _search_and_merge(job, indexed, settings, timed)
        with timed("verify"):
            verification = tasks.verify_and_publish(job, settings, indexed, map_name)
        return tasks.report(root, indexed, verification, timed.seconds)


@flow(name="index", persist_result=False)
def index(inputs: list[str], out: Path, settings: IndexSettings | None = None) -> Summary:
    """Chunk and embed a corpus, so that it can be searched or serve as a database."""
    announce_run()
    root, settings = Path(out).expanduser().resolve(), settings or IndexSettings()
    settings = settings.with_absolute_paths()
    timed = StageTimes()
    with writing_to(root):
        job = tasks.check(root, settings)
        indexed = _chunk_and_embed(job, inputs, settings, timed)
        with timed("verify"):
            verification = tasks.verify_and_publish(job, settings, indexed, None)
        return tasks.report(root, indexed, verification, timed.seconds)


def _chunk_and_embed(
    job: Job, inputs: list[str], settings: IndexSettings, timed: StageTimes
) -> tasks.Indexed:
    with timed("chunk"):
        reading = tasks.read_and_chunk(job, inputs, settings)
    with timed("embed"):
        shards = tasks.plan_embedding(job, reading.documents, settings.shards)
        with progress_bar("embed", shards[-1].stop if shards else 0, "texts"):
            embedded = sum(tasks.embed_shard(job, reading.documents, shard) for shard in shards)
        return tasks.Indexed(reading, tasks.link_vectors(job, reading.documents), embedded)


def _search_and_merge(
    job: Job, indexed: tasks.Indexed, settings: KnnSettings, timed: StageTimes
) -> str:
    search = Search(
        job.root,
        indexed.reading.documents,
        indexed.links,
        job.database,
        settings.k,
        settings.keep_same_document,
        job.embedding.device,
    )
    with timed("search"):
        shards = tasks.plan_search(search, settings.shards)
        rows = shards[-1].stop if shards else 0
        with progress_bar("search", rows, "rows"):
            pieces = [name for shard in shards for name in tasks.search_shard(search, shard)]
    with timed("merge"), progress_bar("merge", rows, "rows"):
        return tasks.merge(search, pieces)
