"""The tasks of the retrieval flows."""

from dataclasses import replace
from pathlib import Path

from ..core.retrieval.chunk.reading import Reading, read_corpus
from ..core.retrieval.chunk.shrinking import check_changes
from ..core.retrieval.embed import embedding
from ..core.retrieval.embed.vector_import import import_vectors
from ..core.retrieval.job import CorpusJob, Job, prepare_corpus_job, prepare_job
from ..core.retrieval.publish import publishing
from ..core.retrieval.publish.publishing import Checked, Indexed
from ..core.retrieval.publish.report import write_report
from ..core.retrieval.search import choice
from ..core.retrieval.search.plan import Choice, Plan, Search
from ..core.retrieval.settings import IndexSettings, NeighborsSettings, RunSettings, SearchSettings
from ..core.retrieval.summary import Summary
from ..core.retrieval.update import searching
from ..storage.folder.pieces import Piece
from ..storage.inputs.documents import Fields
from ..storage.inputs.finding import find_input_files
from ..storage.inputs.vector_files import open_vectors, read_groups
from .progress import advancer, note, progress_bar
from .step import attach_summary, step
from .workers import enough_shards, on_worker


@step(name="check")
def check_corpus_job(root: Path, settings: IndexSettings) -> CorpusJob:
    return prepare_corpus_job(root, settings)


@step(name="check")
def check_job(root: Path, settings: RunSettings) -> Job:
    return prepare_job(root, settings)


@step(name="read-vectors")
def read_vectors(job: Job, vectors: str, settings: NeighborsSettings) -> Indexed:
    source = open_vectors(vectors, settings.vector_column)
    choice.job_memory(job, settings.memory_bytes, source.rows, 0)
    labels = None
    if settings.groups or settings.group_column:
        labels = read_groups(settings.groups or vectors, settings.group_column, source.rows)
    with progress_bar("read", source.rows, "rows") as advance:
        documents, links = import_vectors(job.root, source, labels, advance)
    check_changes(job.root, documents, settings.allow_shrink)
    return Indexed(Reading(documents, 0, None), links, 0)


@step(name="read-and-chunk")
def read_and_chunk(job: CorpusJob, inputs: list[str], settings: IndexSettings) -> Reading:
    found = find_input_files(inputs)
    if others := found.passed_over:
        note(f"Files passed over as not corpus files: {len(others):,}, such as {others[0]}")
    size = sum(file.path.stat().st_size for file in found.files if file.path.exists())
    fields = Fields(settings.text_field, settings.id_field)
    skip = settings.on_error == "skip"
    with progress_bar("chunk", size, "bytes") as advance:
        reading = read_corpus(job.root, found.files, fields, job.chunking, skip, advance)
    counts = Piece(job.root, reading.documents).facts
    choice.job_memory(job, settings.memory_bytes, counts["chunks"], counts["documents"])
    changes = check_changes(job.root, reading.documents, settings.allow_shrink)
    return replace(reading, changes=changes)


@step(name="choose-search")
def choose_search(
    job: Job, settings: SearchSettings, documents: str, links: str | None = None
) -> Choice:
    chosen = choice.choose_search(job, settings, documents, links)
    if settings.method == "auto":
        note(f"Search will be {chosen.method}: {chosen.reason}.")
    return chosen


@step(name="plan-embedding")
def plan_embedding(job: CorpusJob, documents: str, shards: int) -> list[embedding.EmbedShard]:
    return embedding.plan_embedding(job, documents, enough_shards(shards))


@step(name="embed", task_run_name="embed-{shard.start}-{shard.stop} of {job.root.name}")
def embed_shard(job: CorpusJob, documents: str, shard: embedding.EmbedShard) -> int:
    return on_worker(embedding.embed_shard, job, documents, shard)


@step(name="link-vectors")
def link_vectors(job: CorpusJob, documents: str) -> str:
    return embedding.link_vectors(job, documents)


@step(name="find-published-map")
def published_map(search: Search) -> str | None:
    return searching.published_map(search)


@step(name="plan-search")
def plan_search(search: Search, failed: Plan | None) -> tuple[Plan, list[searching.SearchShard]]:
    targets = 0 if search.choice.method == "exact" else len(search.open_join().targets)
    with progress_bar("index", targets, "vectors") as advance:
        plan = searching.plan_search(search, failed, advance)
    if plan.repair:
        note("Repairing the earlier map.")
    elif plan.effort.description:
        note(f"Searching {plan.effort.description}.")
    return plan, searching.split_rows(search, plan, enough_shards(search.settings.shards))


@step(name="search", task_run_name="search-{shard.start}-{shard.stop} of {search.root.name}")
def search_shard(search: Search, plan: Plan, shard: searching.SearchShard) -> list[str]:
    return on_worker(searching.search_shard, search, plan, shard)


@step(name="merge")
def merge(search: Search, plan: Plan, pieces: list[str]) -> str:
    return searching.merge_map(search, plan, pieces, advancer())


@step(name="verify")
def verify(job: Job, settings: RunSettings, indexed: Indexed, map_name: str | None) -> Checked:
    documents = indexed.reading.documents
    manifest = publishing.describe_snapshot(job, settings, documents, indexed.links, map_name)
    found = publishing.check_snapshot(job.root, manifest, settings.memory_bytes)
    if found.falls_short:
        note(f"The recall is {found.recall:.4f}, short of {found.recall_target}.")
    return Checked(manifest, found)


@step(name="publish-and-report")
def publish_and_report(
    root: Path, indexed: Indexed, checked: Checked, seconds: dict[str, float]
) -> Summary:
    result, summary = publishing.publish(root, indexed, checked, seconds)
    attach_summary(write_report(result, summary))
    return summary
