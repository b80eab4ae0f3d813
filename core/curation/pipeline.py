"""The stages that all steps share: check, read, apply the decision, and publish."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...storage.arrays import spans
from ...storage.curation import CORPUS
from ...storage.curation.result import publish_corpus, require_only_shards
from ...storage.errors import DamagedError, InputError
from ...storage.folder.job_records import RecordFile, timestamp
from ...storage.formats.shapes import Shape
from ...storage.inputs.finding import InputFile
from ...storage.inputs.skipped import publish_skipped
from ...storage.mapping import map_array
from ..corpus.files import require_outside, text_files
from ..corpus.job import TextJob
from ..corpus.reading import ReadCorpus, read_corpus
from ..corpus.reordering import require_one_shape, write_in_order
from ..corpus.settings import ReadingSettings
from ..corpus.writing import Output, write_kept
from ..job.crew import Crew
from ..job.kinds import JobKind
from ..job.output_folder import REPORT
from ..job.report import Page
from .step import Decision, Needs, Removals, Step
from .summary import CurationSummary

_BLOCK_ROWS = 1 << 16
_REMOVED = pa.schema(
    {"document_id": pa.string(), "reason": pa.string(), "file": pa.string(), "line": pa.int64()}
)


@dataclass(frozen=True)
class Pipeline:
    name: str
    record: RecordFile
    step: Step
    files: Sequence[InputFile]
    needs: Needs
    shape: Shape | None  # of all records, if they will move


def prepare_pipeline(
    root: Path, settings: ReadingSettings, kind: JobKind, inputs: Sequence[str]
) -> tuple[TextJob, Pipeline]:
    assert kind.record
    _require_own_folder(root, kind.name, kind.record)
    step, files = kind.load_step()(settings), text_files(inputs, root, settings)
    needs = step.prepare(root, files)
    for path in needs.paths:
        require_outside(path, root)
    require_only_shards(root)
    read = files[0].path, (needs.others or files)[-1].path, *needs.paths
    (job := TextJob(root, settings, paths_read=read)).memory(0, 0)
    shape = require_one_shape(job, files) if needs.reorders else None
    return job, Pipeline(kind.name, kind.record, step, files, needs, shape)


def _require_own_folder(root: Path, name: str, record: RecordFile) -> None:
    """Several jobs share a kind of record."""
    with suppress(DamagedError, FileNotFoundError):
        if (other := record.read(root / record.name, dict).get("job", name)) != name:
            raise InputError(f"--out {root} holds the result of `{other}`. Name another folder.")


def read_documents(job: TextJob, pipeline: Pipeline, crew: Crew) -> ReadCorpus:
    needs = pipeline.needs
    return read_corpus(job, pipeline.files, crew, needs.fields, needs.others, needs.beside)


def write_decided(
    job: TextJob, pipeline: Pipeline, corpus: ReadCorpus, decision: Decision, crew: Crew
) -> Output:
    if decision.order is None:
        return write_kept(job, corpus.documents, decision.kept, crew, decision.cuts)
    return write_in_order(job, pipeline.shape, corpus.documents, map_array(decision.order), crew)


def publish_pipeline(
    job: TextJob,
    pipeline: Pipeline,
    corpus: ReadCorpus,
    decision: Decision,
    output: Output,
    seconds: dict[str, float],
) -> tuple[CurationSummary, Page]:
    root, removals = job.root, decision.removals
    if removals is None and decision.order is None:
        removals = Removals(_REMOVED, partial(_removals, corpus, decision.kept, pipeline.name))
    corpus.require_unchanged()
    fields = {
        "created": timestamp(),
        "job": pipeline.name,
        "settings": job.settings.model_dump(mode="json"),
        "output": output.name,
        "pieces": sorted({*corpus.everything.names, *decision.pieces}),
    }
    (root / REPORT).unlink(missing_ok=True)  # a kill must not leave it beside another corpus
    removed = (removals.schema, removals.tables()) if removals else None
    publish_corpus(root, pipeline.record, fields, output.corpus, removed)
    skipped_file = publish_skipped(root, corpus.skipped_path)
    summary = pipeline.step.Summary(
        out=str(root),
        corpus=str(root / CORPUS),
        documents=len(corpus.documents),
        kept=int(decision.kept.sum()),
        shards=len(output.corpus.shards),
        skipped=corpus.skipped,
        skipped_file=skipped_file and str(skipped_file),
        seconds=seconds,
        report=str(root / REPORT),
        **decision.figures,
    )
    return summary, decision.shown.page(pipeline.record, job.settings)


def _removals(corpus: ReadCorpus, kept: np.ndarray, reason: str) -> Iterator[pa.Table]:
    """For a step that gives no account of its own."""
    removed = np.flatnonzero(~kept)
    for some in (removed[block] for block in spans(len(removed), _BLOCK_ROWS)):
        yield pa.table(corpus.documents.described(some) | {"reason": [reason] * len(some)})
