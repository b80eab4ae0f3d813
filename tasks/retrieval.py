"""The tasks of the retrieval flows. Resume comes from the pieces on disk, so no task is cached."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from ..core.retrieval import embedding, publishing, searching
from ..core.retrieval.job import Job, prepare_job
from ..core.retrieval.reading import Reading, read_corpus
from ..core.retrieval.report import REPORT, write_report
from ..core.retrieval.settings import IndexSettings
from ..core.retrieval.summary import Summary, summary_markdown
from ..core.retrieval.verify import Verification
from ..storage.input_files import find_input_files
from ..storage.pieces import Piece
from ..storage.records import Fields
from ..storage.result import open_result
from .progress import advancer, note, progress_bar

step = partial(task, cache_policy=NO_CACHE, persist_result=False)


@dataclass(frozen=True)
class Indexed:
    """A corpus that has been chunked and embedded."""

    reading: Reading
    links: str
    embedded: int


@step(name="check")
def check(root: Path, settings: IndexSettings) -> Job:
    return prepare_job(root, settings)


@step(name="read-and-chunk")
def read_and_chunk(job: Job, inputs: list[str], settings: IndexSettings) -> Reading:
    found = find_input_files(inputs)
    if others := found.passed_over:
        note(f"Files passed over as not corpus files: {len(others):,}, such as {others[0]}")
    size = sum(file.path.stat().st_size for file in found.files if file.path.exists())
    fields = Fields(settings.text_field, settings.id_field)
    skip = settings.on_error == "skip"
    with progress_bar("chunk", size, "bytes") as advance:
        return read_corpus(job.root, found.files, fields, job.chunking, skip, advance)


@step(name="plan-embedding")
def plan_embedding(job: Job, documents: str, shards: int) -> list[embedding.EmbedShard]:
    return embedding.plan_embedding(job, documents, shards)


@step(name="embed", task_run_name="embed-{shard.start}-{shard.stop}")
def embed_shard(job: Job, documents: str, shard: embedding.EmbedShard) -> int:
    return embedding.embed_shard(job, documents, shard, advancer())


@step(name="link-vectors")
def link_vectors(job: Job, documents: str) -> str:
    return embedding.link_vectors(job, documents)


@step(name="plan-search")
def plan_search(search: searching.Search, shards: int) -> list[searching.SearchShard]:
    return searching.plan_search(search, shards)


@step(name="search", task_run_name="search-{shard.start}-{shard.stop}")
def search_shard(search: searching.Search, shard: searching.SearchShard) -> list[str]:
    return searching.search_shard(search, shard, advancer())


@step(name="merge")
def merge(search: searching.Search, pieces: list[str]) -> str:
    return searching.merge_map(search, pieces, advancer())


@step(name="verify")
def verify_and_publish(
    job: Job, settings: IndexSettings, indexed: Indexed, map_name: str | None
) -> Verification:
    documents = indexed.reading.documents
    manifest = publishing.describe_snapshot(job, settings, documents, indexed.links, map_name)
    return publishing.verify_and_publish(job.root, manifest)


@step(name="report")
def report(
    root: Path, indexed: Indexed, verification: Verification, seconds: dict[str, float]
) -> Summary:
    result = open_result(root)
    counts = Piece(root, result.manifest.documents).facts
    skipped_file = publishing.publish_skipped(root, indexed.reading.skipped_path)
    summary = Summary(
        out=str(root),
        snapshot=result.snapshot,
        documents=counts["documents"],
        empty_documents=counts["empty_documents"],
        skipped=indexed.reading.skipped,
        skipped_file=str(skipped_file) if skipped_file else None,
        tokens=counts["tokens"],
        chunks=counts["chunks"],
        embedded=indexed.embedded,
        k=result.manifest.settings.get("k"),
        search=result.map_piece.facts["search"] if result.has_map else None,
        empty_slots=verification.empty_slots,
        recall=verification.recall,
        recall_rows=verification.sampled_rows,
        seconds=seconds,
        report=str(root / REPORT),
    )
    write_report(result, summary)
    create_markdown_artifact(summary_markdown(summary), key="summary", description="Run summary")
    return summary
