"""`knn` through `core/` alone, with no Prefect."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from nearfield.core.retrieval import KnnSettings, Summary
from nearfield.core.retrieval.chunk.reading import read_corpus
from nearfield.core.retrieval.embed import embedding
from nearfield.core.retrieval.job import prepare_corpus_job
from nearfield.core.retrieval.publish import publishing
from nearfield.core.retrieval.search.choice import choose_search
from nearfield.core.retrieval.search.plan import Search
from nearfield.core.retrieval.update import searching
from nearfield.storage.folder.ownership import writing_to
from nearfield.storage.inputs.documents import Fields
from nearfield.storage.inputs.finding import find_input_files
from nearfield.storage.progress import unwatched

Stage = Callable[[str], AbstractContextManager[object]]


def run_knn(corpus: Path, out: Path, settings: KnnSettings, stage: Stage) -> Summary:
    """Each stage runs inside `stage(name)`."""
    files = find_input_files([str(corpus)]).files
    with writing_to(out) as root:
        job = prepare_corpus_job(root, settings)
        with stage("chunk"):
            reading = read_corpus(root, files, Fields(), job.chunking, False, unwatched)
        documents = reading.documents
        with stage("embed"):
            choice = choose_search(job, settings, documents)
            shards = embedding.plan_embedding(job, documents, 1)
            embedded = sum(embedding.embed_shard(job, documents, one, unwatched) for one in shards)
            links = embedding.link_vectors(job, documents)
        checked = _search(Search(job, settings, choice, documents, links), stage)
        return publishing.publish(root, publishing.Indexed(reading, links, embedded), checked, {})[
            1
        ]


def _search(search: Search, stage: Stage) -> publishing.Checked:
    plan, name = None, searching.published_map(search)
    while True:
        if name is None:
            with stage("search"):
                plan = searching.plan_search(search, plan, unwatched)
                [rows] = searching.split_rows(search, plan, 1)
                pieces = searching.search_shard(search, plan, rows, unwatched)
            with stage("merge"):
                name = searching.merge_map(search, plan, pieces, unwatched)
        with stage("verify"):
            parts = search.job, search.settings, search.documents, search.links
            manifest = publishing.describe_snapshot(*parts, name)
            found = publishing.check_snapshot(search.root, manifest)
        if not found.falls_short:
            return publishing.Checked(manifest, found)
        plan, name = plan and replace(plan, reached=found.recall), None
