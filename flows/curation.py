"""The flows that write a corpus again: without copies, without leaks, or in a better order."""

from pathlib import Path

import numpy as np

from ..core.benchmarks.sought import sought_for
from ..core.copies.finding import check_copies, find_copies
from ..core.copies.grams import storing_grams
from ..core.corpus.documents import Documents
from ..core.corpus.files import require_apart, text_files
from ..core.corpus.reading import read_corpus
from ..core.corpus.reordering import require_one_shape, write_in_order
from ..core.corpus.writing import write_kept
from ..core.curation.decontaminate.cutting import cut_leaks
from ..core.curation.decontaminate.finding import find_leaks
from ..core.curation.decontaminate.results import Cuts, kept_documents, publish_decontamination
from ..core.curation.decontaminate.settings import DecontaminateSettings
from ..core.curation.decontaminate.summary import DecontaminateSummary
from ..core.curation.dedup.ranking import ranking_fields, ranks_of
from ..core.curation.dedup.results import publish_dedup
from ..core.curation.dedup.settings import DedupSettings
from ..core.curation.dedup.summary import DedupSummary
from ..core.curation.order.ordering import find_order, publish_order
from ..core.curation.order.settings import OrderSettings
from ..core.curation.order.summary import OrderSummary
from ..core.curation.publishing import Publication
from ..core.curation.settings import MappingSettings
from ..core.job.cleanup import free_unused
from ..core.job.output_folder import writing_to
from ..core.retrieval.summary import Summary
from ..storage.curation import DECONTAMINATION, DEDUP, MAP, ORDER
from ..storage.folder.ownership import claim
from ..storage.mapping import map_array
from ..storage.progress import StageTimes
from ..tasks import curation as tasks
from ..tasks.crew import TaskCrew
from ..tasks.step import note_changed_settings, unvisited
from ..tasks.workers import workers_for
from .job_flow import job_flow


@job_flow
def dedup(inputs: list[str], out: Path, settings: DedupSettings | None = None) -> DedupSummary:
    """Write a corpus again without its copies, excerpts and mirrors.

    Args:
        inputs: The corpus's files, folders or globs.
        out: The output folder: new, empty, or from an earlier run.
        settings: What counts as a copy, and which of the copies stays.
    """
    settings, timed = (settings or DedupSettings()).with_absolute_paths(), StageTimes()
    with writing_to(out, DEDUP) as root:
        note_changed_settings(root, DEDUP, settings)
        crew, mapped = TaskCrew(root), None
        files = text_files(inputs, root, settings)
        others = text_files(settings.against, root, settings) if settings.against else []
        require_apart(files, others)
        mapping = settings.for_map() if settings.semantic else None
        job = tasks.check(root, settings, unvisited([*files, *others]), mapping)
        with workers_for(job, settings):
            with timed("read"):
                corpus = read_corpus(
                    job, files, crew, ranking_fields(settings), others, storing_grams
                )
                ranks = ranks_of(corpus.documents, settings.keep_by)
            if mapping:
                with timed("map"):
                    mapped = _map_documents(root, corpus.everything, settings, only_readable=True)
            with timed("match"):
                near = (mapped, settings.semantic) if mapped and settings.semantic else None
                copies = find_copies(job, corpus, settings.threshold, crew, ranks, near)
            with timed("verify"):
                checked = check_copies(job, settings, copies, crew)
            with timed("write"):
                output = write_kept(job, corpus.documents, copies.kept, crew)
        publication = Publication(job, DEDUP, corpus, output, timed.seconds)
        return tasks.publish(
            publish_dedup, unvisited((publication, settings, copies, checked, mapped))
        )


@job_flow
def decontaminate(
    inputs: list[str], out: Path, settings: DecontaminateSettings
) -> DecontaminateSummary:
    """Write a corpus again without the documents or passages that leak benchmarks.

    Args:
        inputs: The corpus's files, folders or globs.
        out: The output folder: new, empty, or from an earlier run.
        settings: Which questions must not be in the corpus.
    """
    settings, timed = settings.with_absolute_paths(), StageTimes()
    with writing_to(out, DECONTAMINATION) as root:
        note_changed_settings(root, DECONTAMINATION, settings)
        crew = TaskCrew(root)
        sought = sought_for(settings.data, settings, settings.encoding, settings.devices)
        files = text_files(inputs, root, settings)
        job = tasks.check(root, settings, unvisited(files), None, sought.paths)
        with workers_for(job, settings):
            with timed("read"):
                corpus = read_corpus(job, files, crew)
                stored = corpus.documents
            with timed("match"):
                leaks = find_leaks(root, sought, stored, settings, crew)
                pieces = cut_leaks(sought, stored, leaks, settings, crew) if settings.cut else []
                cuts = Cuts(stored, pieces)
            with timed("write"):
                kept = kept_documents(stored, leaks, cuts)
                output = write_kept(job, stored, kept, crew, cuts.names)
        publication = Publication(job, DECONTAMINATION, corpus, output, timed.seconds)
        found = publication, sought, leaks, cuts, settings
        return tasks.publish(publish_decontamination, unvisited(found))


@job_flow
def order(inputs: list[str], out: Path, settings: OrderSettings | None = None) -> OrderSummary:
    """Write a corpus again with related documents together, and copies apart.

    Args:
        inputs: The corpus's files, folders or globs.
        out: The output folder: new, empty, or from an earlier run.
        settings: How related documents are found.
    """
    settings, timed = (settings or OrderSettings()).with_absolute_paths(), StageTimes()
    with writing_to(out, ORDER) as root:
        note_changed_settings(root, ORDER, settings)
        crew = TaskCrew(root)
        files = text_files(inputs, root, settings)
        job = tasks.check(root, settings, unvisited(files), settings.for_map())
        with workers_for(job, settings):
            with timed("read"):
                shape = require_one_shape(job, files)
                corpus = read_corpus(job, files, crew, beside=storing_grams)
            with timed("copies"):
                copies = find_copies(job, corpus, settings.threshold, crew)
            with timed("map"):
                mapped = _map_documents(root, corpus.documents, settings, copies.kept)
            with timed("walk"):
                ordering = crew.one("walk", find_order, job, copies, root / MAP)
            with timed("write"):
                output = write_in_order(
                    job, shape, corpus.documents, map_array(ordering.path), crew
                )
        publication = Publication(job, ORDER, corpus, output, timed.seconds)
        return tasks.publish(publish_order, unvisited((publication, copies, ordering, mapped)))


def _map_documents(
    root: Path,
    documents: Documents,
    settings: MappingSettings,
    wanted: np.ndarray | None = None,
    only_readable: bool = False,
) -> Summary:
    from .retrieval import map_corpus  # with PyTorch, which the other jobs do without

    claim(folder := root / MAP)
    with writing_to(folder):
        inputs = documents.as_inputs()
        summary = map_corpus(inputs, folder, settings.for_map(), wanted, only_readable)
    free_unused(folder, keep=1)
    return summary
