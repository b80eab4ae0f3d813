"""A benchmark's questions in a corpus: copies and, in an index, suspected rewordings."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from ...storage.arrays import spans
from ...storage.corpus.reader import Corpus
from ...storage.curation import corpus_in
from ...storage.curation.pieces import discard_pieces
from ...storage.evaluation.questions import Question, edition_of
from ...storage.evaluation.results import FINDINGS, FindingPiece, Row, RunRecord
from ...storage.folder.job_records import timestamp
from ...storage.folder.ownership import is_output_folder
from ...storage.hashing import fingerprint
from ...storage.inputs.skipped import publish_skipped
from ...storage.progress import Advance
from ...storage.warning_log import collecting_warnings, warn_once
from ..benchmarks.mmlu import Benchmark, Split, flat, locate_benchmark
from ..curation.documents import Documents, StoredPart
from ..curation.reading import ReadCorpus
from ..devices import resolve_devices
from ..output_folder import REPORT
from .any_benchmark import read_any_benchmark
from .findings import ContaminationSummary, one_per_question
from .overlap import CopyFinder, is_too_short, preview_of
from .passages import IndexedCorpus, cached_tokenizer, nearest_passages, resolve_corpus
from .settings import ContaminationSettings

_SHARD_CHUNKS = 1 << 18
# A long document is read in segments that overlap by more than any question's length.
_SEGMENT_TOKENS = 1 << 16
_OVERLAP_TOKENS = 1 << 13


@dataclass(frozen=True)
class ContaminationJob:
    root: Path
    devices: tuple[str, ...]
    settings: ContaminationSettings
    index: IndexedCorpus | None  # None for raw text
    place: str
    paths_read: tuple[Path, ...]
    data: Path
    benchmark_fingerprint: str
    questions: int
    chunks: int

    @property
    def corpus(self) -> IndexedCorpus:
        assert self.index
        return self.index

    @property
    def shards(self) -> list[tuple[int, int]]:
        return [(block.start, block.stop) for block in spans(self.chunks, _SHARD_CHUNKS)]

    def piece(self, *parts: object) -> FindingPiece:
        asked = self.benchmark_fingerprint, self.settings.subjects, self.settings.limit
        snapshot = self.index and self.index.database.snapshot
        return FindingPiece.named(self.root, fingerprint(snapshot, asked, parts, "whole texts"))


def indexed_folder(inputs: Sequence[str]) -> Path | None:
    """None for raw text. Any other result of ours is taken for an index, to be refused as none."""
    path = Path(inputs[0]).expanduser() if len(inputs) == 1 else None
    return path if path and is_output_folder(corpus_in(path)) else None


def prepare_contamination(
    corpus: Path | list[Path], root: Path, settings: ContaminationSettings
) -> ContaminationJob:
    """`corpus` is an index, or else the first and the last file of raw text."""
    data = locate_benchmark(settings.data)
    benchmark = benchmark_of(data, settings)
    count = len(flat(benchmark.questions(settings.subjects, settings.limit)))
    known = fingerprint([(q.subject, q.key) for q in flat(benchmark.test)])
    asked = {"root": root, "settings": settings, "data": data, "questions": count}
    job = partial(ContaminationJob, **asked, benchmark_fingerprint=known)
    if isinstance(corpus, list):
        place = os.path.commonpath(corpus)
        return job(devices=("cpu",), index=None, place=place, paths_read=(data, *corpus), chunks=0)
    devices = resolve_devices(settings.devices)
    source = resolve_corpus(
        corpus, devices[0], settings.trust_remote_code, settings.model, settings.tokenizer
    )
    folder, chunks = source.database.path, len(source.database.open())
    read = data, folder, source.tokenizer
    return job(devices=devices, index=source, place=str(folder), paths_read=read, chunks=chunks)


def benchmark_of(data: Path, settings: ContaminationSettings) -> Benchmark:
    fields = settings.question_field, settings.answer_field
    return read_any_benchmark(data, *fields, settings.encoding).benchmark


def find_copies(job: ContaminationJob, shard: tuple[int, int], advance: Advance) -> str:
    """In the documents whose first chunk lies in the shard."""
    piece = job.piece("copies", shard, job.settings.min_overlap)
    if piece.is_done():
        advance(shard[1] - shard[0])
        return piece.name
    result, tokenizer = job.corpus.database.open(), cached_tokenizer(job.corpus.tokenizer)
    rows = []
    for document, tokens, chunks in _segments(result.corpus, shard):
        [text] = tokenizer.decode([tokens.tolist()])
        rows += _copies(job, text, partial(result.corpus.document_id, document))
        advance(chunks)
    return piece.write(findings=rows, warnings=[]).name


def find_copies_in_text(
    job: ContaminationJob, documents: Documents, part: StoredPart, advance: Advance
) -> str:
    files = [segment.file.label for segment in part.segments]
    piece = job.piece("copies", part.name, files, part.lines_before, job.settings.min_overlap)
    if not piece.is_done():
        rows = []
        texts = (text for batch in part.texts() for text in batch.strings())
        for document, text in enumerate(texts, part.first):
            rows += _copies(job, text, partial(documents.id_of, document))
        piece.write(findings=rows, warnings=[])
    advance(part.documents)
    return piece.name


def _copies(job: ContaminationJob, text: str, document_id: Callable[[], str]) -> Iterator[Row]:
    questions, finder = _finder(job)
    for copy in finder.copies_in(text, job.settings.min_overlap):
        found = copy.overlap, document_id(), copy.passage, copy.preview
        yield _finding(questions[copy.question], "copy", *found)


def find_nearest(job: ContaminationJob, advance: Advance) -> str:
    """Every question's nearest passage, so that another threshold needs no new search."""
    piece = job.piece("nearest")
    if piece.is_done():
        for warning in piece.warnings:
            warn_once(warning)
        return piece.name
    questions = flat(asked_questions(job))
    with collecting_warnings() as said:
        found = nearest_passages(job.corpus, questions, 1, advance)
    rows = [
        _finding(
            question,
            "suspected",
            passage.similarity,
            passage.document_id,
            passage.text,
            preview_of(passage.text, 0),
        )
        for question, passages in zip(questions, found, strict=True)
        for passage in passages
    ]
    return piece.write(findings=rows, warnings=said.messages).name


def publish_findings(
    job: ContaminationJob,
    pieces: list[str],
    seconds: dict[str, float],
    text: ReadCorpus | None = None,
) -> tuple[RunRecord, ContaminationSummary]:
    """A row for each document with a copy, the best first, and one for each other suspect."""
    rows = [row for name in pieces for row in FindingPiece(job.root, name).findings]
    rows.sort(key=lambda row: (row["kind"], row["subject"], row["index"], -row["score"]))
    copied = {(row["subject"], row["index"]) for row in rows if row["kind"] == "copy"}
    kept: dict[tuple[str, int, str], Row] = {}
    for row in rows:
        question = row["subject"], row["index"]
        suspect = question not in copied and row["score"] >= job.settings.min_similarity
        if row["kind"] == "copy" or suspect:
            kept.setdefault((*question, row["document_id"]), row)
    checked = {
        subject: (len(asked), edition_of(asked)) for subject, asked in asked_questions(job).items()
    }
    snapshot = job.index.database.snapshot if job.index else ""
    facts = {"corpus": job.place, "snapshot": snapshot, "questions": checked}
    record = RunRecord(timestamp(), job.settings.model_dump(), facts, pieces)
    FINDINGS.publish(job.root, record, rows := list(kept.values()))
    discard_pieces(job.root)  # the stored text
    skipped_file = publish_skipped(job.root, text and text.skipped_path)
    return record, ContaminationSummary(
        out=str(job.root),
        corpus=job.place,
        snapshot=snapshot,
        questions=job.questions,
        leaked=one_per_question(rows, "copy"),
        suspected=one_per_question(rows, "suspected"),
        seconds=seconds,
        report=str(job.root / REPORT),
        too_short=sum(map(is_too_short, flat(asked_questions(job)))),
        skipped=text.skipped if text else 0,
        skipped_file=skipped_file and str(skipped_file),
    )


def asked_questions(job: ContaminationJob) -> Split:
    return benchmark_of(job.data, job.settings).questions(job.settings.subjects, job.settings.limit)


@lru_cache(maxsize=1)
def _finder(job: ContaminationJob) -> tuple[list[Question], CopyFinder]:
    benchmark = benchmark_of(job.data, job.settings)
    questions = flat(benchmark.questions(job.settings.subjects, job.settings.limit))
    return questions, CopyFinder(questions, flat(benchmark.test))


def _segments(corpus: Corpus, shard: tuple[int, int]) -> Iterator[tuple[int, np.ndarray, float]]:
    """A document's number, some of its tokens, and how many chunks they stand for."""
    before = corpus.chunk_documents[shard[0] - 1] if shard[0] else -1
    documents = corpus.chunk_documents[slice(*shard)]
    firsts = np.flatnonzero(np.diff(documents, prepend=before)) + shard[0]
    for chunk in firsts.tolist():
        own = corpus.tokens_onward(chunk)
        for part in spans(len(own), _SEGMENT_TOKENS):
            chunks = (part.stop - part.start) / corpus.layout.stride
            segment = own[part.start : part.stop + _OVERLAP_TOKENS]
            yield int(corpus.chunk_documents[chunk]), segment, chunks


def _finding(
    question: Question, kind: str, score: float, document: str, passage: str, preview: str
) -> Row:
    asked = {"subject": question.subject, "index": question.index, "question_key": question.key}
    found = {"document_id": document, "passage": passage, "preview": preview}
    return asked | {"kind": kind, "score": score} | found
