"""The read stage: store the text of each part of a corpus, unless its very bytes have been read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...storage.curation.arrow_rows import batch_writer, mapped_table
from ...storage.curation.pieces import RecordsPiece
from ...storage.errors import InputError, Unusable
from ...storage.folder.pieces import drafting
from ...storage.formats.documents import BadRecord, DefaultId, Document, Fields, place
from ...storage.formats.record_text import JoinedText
from ...storage.formats.text_files import reading_as
from ...storage.hashing import fingerprint
from ...storage.inputs.finding import InputFile
from ...storage.inputs.parts import Part, Segment, cut_into_parts, lines_before, segment_checksum
from ...storage.inputs.skipped import Problem
from ...storage.progress import Advance
from ...storage.ragged import Ragged
from ...storage.warning_log import collecting_warnings, warn_once
from ..job.bad_records import BadRecords
from ..job.crew import Crew
from .documents import Documents, StoredPart, compared_texts
from .files import PartReader, corpus_fields
from .job import TextJob
from .ranks import as_rank

# Work on a part's compared texts as they come, for the cores that parsing leaves idle. It is given
# the folder and the name of the part.
Beside = Callable[[Path, str], AbstractContextManager[Callable[[Ragged], None]]]


@dataclass(frozen=True)
class ReadCorpus:
    documents: Documents
    everything: Documents  # with those of any other corpus after them
    stamps: dict[Path, tuple[int, int]]  # of the files, from before they were read
    skipped: int
    skipped_path: Path | None

    def require_unchanged(self) -> None:
        for path, stamp in self.stamps.items():
            if _stamp(path) != stamp:
                raise InputError(f"{path} changed during the run. Run the job again.")


def _stamp(path: Path) -> tuple[int, int]:
    with suppress(OSError):  # its reader will say what is wrong
        return path.stat().st_size, path.stat().st_mtime_ns
    return 0, 0


def read_corpus(
    job: TextJob,
    files: Sequence[InputFile],
    crew: Crew,
    fields: Fields | None = None,
    others: Sequence[InputFile] = (),
    beside: Beside | None = None,
) -> ReadCorpus:
    """A `kept` one of the `fields` ranks the documents. `others` are a second corpus's files."""
    stamps, plain = {file.path: _stamp(file.path) for file in files}, corpus_fields(job.settings)
    whole = {"more_texts": not plain.is_named, "compared": beside is not None}
    fields, plain = replace(fields or plain, **whole), replace(plain, **whole)
    with reading_as(job.settings.encoding):
        own = [(part, fields) for part in cut_into_parts(files, fields)]
        parts = own + [(part, replace(plain, id=None)) for part in cut_into_parts(others, plain)]
    everything = store_parts(job, parts, crew, beside)
    documents = Documents(everything.parts[: len(own)])
    with closing(bad := BadRecords(job.root, job.settings.on_error)):
        bad.add(bad_records(everything))
    if not len(documents):
        where = files[0].path if len(files) == 1 else f"the {len(files):,} input files"
        skipped = f"Skipped records: {bad.count:,}. The first: {bad.first}"
        advice = skipped if bad.count else "Check the input and --text-field."
        raise InputError(f"The corpus is empty: no documents were found in {where}. {advice}")
    if others and len(everything) == len(documents):
        raise InputError(f"{others[0].path} holds no documents.")
    job.memory(len(everything), everything.longest)
    return ReadCorpus(documents, everything, stamps, bad.count, bad.listed)


def store_parts(
    job: TextJob, parts: list[tuple[Part, Fields]], crew: Crew, beside: Beside | None = None
) -> Documents:
    size = sum(segment.stop - segment.start for part, _ in parts for segment in part)
    names = crew.each("read", _read_part, job, beside, over=parts, total=size, unit="bytes")
    return Documents.of(job.root, [part for part, _ in parts], names)


def bad_records(documents: Documents) -> Iterator[Problem]:
    for part in documents.parts:
        yield from _problems(RecordsPiece(part.root, part.name), part)


def _problems(piece: RecordsPiece, part: StoredPart) -> Iterator[Problem]:
    for batch in mapped_table(piece.bad).to_batches() if piece.skipped else ():
        for row in batch.to_pylist():
            line = row["line"] + part.lines_before[row["segment"]]
            yield _problem(part.segments[row["segment"]], line, row["reason"])


def _problem(segment: Segment, line: int, reason: str) -> Problem:
    return Problem(segment.file.path, line, place(segment.file, line), reason)


def _read_part(
    job: TextJob, beside: Beside | None, asked: tuple[Part, Fields], advance: Advance
) -> str:
    part, fields = asked
    contents = [
        (segment_checksum(one), one.text_field, one.file.format, one.file.path.suffixes[-2:])
        for one in part
    ]
    own_ids = [one.file.label for one in part if one.file.format == "text"]
    name = fingerprint(contents, own_ids, astuple(fields), job.settings.encoding)
    if (piece := RecordsPiece.named(job.root, name)).is_intact():
        for message in piece.warnings:
            warn_once(message)
        advance(sum(segment.stop - segment.start for segment in part))
        return piece.name
    reader, facts = PartReader(fields), {"documents": 0, "skipped": 0, "blank": 0, "longest": 0}
    with (
        reading_as(job.settings.encoding),
        collecting_warnings() as log,
        drafting(job.root) as draft,
    ):
        with (
            batch_writer(draft.path / RecordsPiece.table.name, piece.SCHEMA) as add_good,
            batch_writer(draft.path / RecordsPiece.bad.name, piece.BAD_SCHEMA) as add_bad,
            beside(job.root, piece.name) if beside else nullcontext() as also,
        ):
            for records in reader.batches(part, advance):
                if fields.kept:
                    records = [(segment, _ranked(one, fields.kept[0])) for segment, one in records]
                good = [(n - part[0].number, r) for n, r in records if isinstance(r, Document)]
                if fields.pairs:  # a row for each passage
                    good = [(n, r._replace(extras=(one,))) for n, r in good for one in r.extras]
                bad = [
                    (n - part[0].number, r.line, r.reason)
                    for n, r in records
                    if isinstance(r, BadRecord)
                ]
                if bad and job.settings.on_error != "skip":
                    _refuse(job.root, part[bad[0][0]], *bad[0][1:])
                if bad:
                    add_bad(_bad_batch(bad))
                if good:
                    add_good(batch := _good_batch(good, fields))
                    if also:
                        also(compared_texts(batch))
                facts["documents"] += len(good)
                facts["skipped"] += len(bad)
                facts["blank"] += sum(not one.text or one.text.isspace() for _, one in good)
                facts["longest"] = max([facts["longest"], *(len(one.text) for _, one in good)])
        line_counts = [reader.line_counts.get(segment.number, 0) for segment in part]
        return draft.commit(piece, **facts, line_counts=line_counts, warnings=log.messages).name


def _refuse(root: Path, segment: Segment, line: int, reason: str) -> None:
    BadRecords(root, "fail").add([_problem(segment, line + lines_before(segment), reason)])


def _good_batch(records: list[tuple[int, Document]], fields: Fields) -> pa.RecordBatch:
    segments, documents = zip(*records, strict=True)
    lines, ids, texts, _, extras = zip(*documents, strict=True)
    ranks, paired = (
        [one[0] for one in extras] if is_read else [None] * len(lines)
        for is_read in (fields.kept, fields.pairs)
    )
    names = [None if type(one) is DefaultId else one for one in ids]
    joined = [type(text) is JoinedText for text in texts]
    columns = {
        "segment": segments,
        "line": lines,
        "name": names,
        "text": texts,
        "is_joined": joined,
        "parts": [
            text.packed if is_joined and fields.compared else None
            for text, is_joined in zip(texts, joined, strict=True)
        ],
        "rank": [rank and rank._asdict() for rank in ranks],
        "paired": paired,
    }
    return pa.record_batch(columns, schema=RecordsPiece.SCHEMA)


def _bad_batch(records: list[tuple[Any, ...]]) -> pa.RecordBatch:
    segments, lines, reasons = zip(*records, strict=True)
    readable = [reason.encode(errors="backslashreplace").decode() for reason in reasons]
    return pa.record_batch([segments, lines, readable], schema=RecordsPiece.BAD_SCHEMA)


def _ranked(record: Document | BadRecord, field: str) -> Document | BadRecord:
    if isinstance(record, BadRecord):
        return record
    try:
        return record._replace(extras=(as_rank(record.extras[0]),))
    except Unusable:
        held = f"field {field!r} holds {record.extras[0]!r:.40}"
        return BadRecord(record.line, f"{held}, and --keep-by needs a number or an ISO date")
