"""Looking for a benchmark's questions in an indexed corpus: copies, and suspected rewordings."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from ...storage.arrays import spans
from ...storage.corpus.reader import Corpus
from ...storage.evaluation.questions import Question, edition_of
from ...storage.evaluation.results import FINDINGS, FindingPiece, Row, RunRecord
from ...storage.folder.job_records import timestamp
from ...storage.hashing import fingerprint
from ...storage.progress import Advance
from ..devices import resolve_devices
from ..output_folder import REPORT
from .benchmark import Split, locate_benchmark, read_benchmark
from .findings import ContaminationSummary, one_per_question
from .overlap import CopyFinder, preview_of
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
    corpus: IndexedCorpus
    data: Path
    benchmark_fingerprint: str
    questions: int
    chunks: int

    @property
    def paths_read(self) -> list[Path]:
        return [self.data, self.corpus.database.path, self.corpus.tokenizer]

    @property
    def shards(self) -> list[tuple[int, int]]:
        return [(block.start, block.stop) for block in spans(self.chunks, _SHARD_CHUNKS)]

    def piece(self, *parts: object) -> FindingPiece:
        asked = self.benchmark_fingerprint, self.settings.subjects, self.settings.limit
        name = fingerprint(self.corpus.database.snapshot, asked, parts, "with previews")
        return FindingPiece.named(self.root, name)


def prepare_contamination(
    corpus: Path, root: Path, settings: ContaminationSettings
) -> ContaminationJob:
    data = locate_benchmark(settings.data)
    benchmark = read_benchmark(data, settings.encoding)
    count = len(_flat(benchmark.questions(settings.subjects, settings.limit)))
    devices = resolve_devices(settings.devices)
    source = resolve_corpus(
        corpus, devices[0], settings.trust_remote_code, settings.model, settings.tokenizer
    )
    known = fingerprint([(q.subject, q.key) for q in _flat(benchmark.test)])
    return ContaminationJob(
        root, devices, settings, source, data, known, count, len(source.database.open())
    )


def find_copies(job: ContaminationJob, shard: tuple[int, int], advance: Advance) -> str:
    """In the documents whose first chunk lies in the shard."""
    piece = job.piece("copies", shard, job.settings.min_overlap)
    if piece.is_done():
        advance(shard[1] - shard[0])
        return piece.name
    result, tokenizer = job.corpus.database.open(), cached_tokenizer(job.corpus.tokenizer)
    questions, finder = _finder(job)
    rows = []
    for document, tokens, chunks in _segments(result.corpus, shard):
        [text] = tokenizer.decode([tokens.tolist()])
        for number, overlap, *shown in finder.copies_in(text, job.settings.min_overlap):
            place = result.corpus.document_id(document)
            rows.append(_finding(questions[number], "copy", overlap, place, *shown))
        advance(chunks)
    return piece.write(findings=rows).name


def find_nearest(job: ContaminationJob, advance: Advance) -> str:
    """Every question's nearest passage, so that another threshold needs no new search."""
    piece = job.piece("nearest")
    if piece.is_done():
        return piece.name
    questions = _flat(asked_questions(job))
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
    return piece.write(findings=rows).name


def publish_findings(
    job: ContaminationJob, pieces: list[str], seconds: dict[str, float]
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
    database = job.corpus.database
    facts = {"corpus": str(database.path), "snapshot": database.snapshot, "questions": checked}
    record = RunRecord(timestamp(), job.settings.model_dump(), facts, pieces)
    FINDINGS.publish(job.root, record, rows := list(kept.values()))
    return record, ContaminationSummary(
        out=str(job.root),
        corpus=str(database.path),
        snapshot=database.snapshot,
        questions=job.questions,
        leaked=one_per_question(rows, "copy"),
        suspected=one_per_question(rows, "suspected"),
        seconds=seconds,
        report=str(job.root / REPORT),
    )


def asked_questions(job: ContaminationJob) -> Split:
    return read_benchmark(job.data, job.settings.encoding).questions(
        job.settings.subjects, job.settings.limit
    )


@lru_cache(maxsize=1)
def _finder(job: ContaminationJob) -> tuple[list[Question], CopyFinder]:
    benchmark = read_benchmark(job.data, job.settings.encoding)
    questions = _flat(benchmark.questions(job.settings.subjects, job.settings.limit))
    return questions, CopyFinder(questions, _flat(benchmark.test))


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


def _flat(split: Split) -> list[Question]:
    return [question for questions in split.values() for question in questions]


def _finding(
    question: Question, kind: str, score: float, document: str, passage: str, preview: str
) -> Row:
    asked = {"subject": question.subject, "index": question.index, "question_key": question.key}
    found = {"document_id": document, "passage": passage, "preview": preview}
    return asked | {"kind": kind, "score": score} | found
