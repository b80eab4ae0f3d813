"""The start and the end of a step's own command."""

from collections.abc import Sequence
from pathlib import Path

from ...storage.curation.result import publish_corpus
from ...storage.folder.job_records import timestamp
from ...storage.inputs.skipped import publish_skipped
from ..corpus.job import TextJob
from ..corpus.reading import ReadCorpus
from ..corpus.settings import ReadingSettings
from ..corpus.writing import Output
from ..job.kinds import JobKind
from ..job.output_folder import REPORT
from ..job.report import Page
from .pipeline import Pipeline, Stage, prepare_pipeline, prepare_stage, require_own_folder
from .step import Decision
from .summary import StepSummary


def prepare_single(
    root: Path, settings: ReadingSettings, kind: JobKind, inputs: Sequence[str]
) -> tuple[TextJob, Pipeline]:
    assert kind.record
    require_own_folder(root, kind.name, kind.record)
    sources = (step := kind.load_step()(settings)).sources(inputs, root)
    stage = prepare_stage(kind.name, step, sources, root)
    return prepare_pipeline(TextJob(root, settings), sources, [stage])


def publish_single(
    job: TextJob,
    kind: JobKind,
    stage: Stage,
    corpus: ReadCorpus,
    decision: Decision,
    output: Output | None,
    seconds: dict[str, float],
) -> tuple[StepSummary, Page]:
    assert kind.record
    root, removals = job.root, stage.removals(stage.view(corpus).documents, decision)
    corpus.require_unchanged()
    fields = {
        "created": timestamp(),
        "job": kind.name,
        "settings": job.settings.model_dump(mode="json"),
        "output": output and output.name,
        "pieces": sorted({*corpus.everything.pieces, *decision.pieces}),
    }
    (root / REPORT).unlink(missing_ok=True)  # a kill must not leave it beside another corpus
    removed = (removals.schema, removals.tables()) if removals else None
    publish_corpus(root, kind.record, fields, output and output.corpus, removed, decision.files)
    skipped_file = publish_skipped(root, corpus.skipped_path)
    run = {"skipped": corpus.skipped, "skipped_file": skipped_file and str(skipped_file)}
    run |= {"shards": len(output.corpus.shards)} if output else {}
    summary = stage.summary(root, decision, seconds=seconds, **run)
    return summary, decision.shown.page(kind.record, job.settings)
