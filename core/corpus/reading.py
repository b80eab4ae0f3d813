"""The read stage: store the text of each part of a corpus, unless its very bytes have been read."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa

from ...storage.columns import as_ragged
from ...storage.curation.arrow_rows import batch_writer, decompress
from ...storage.curation.pieces import RecordsPiece
from ...storage.errors import InputError
from ...storage.folder.pieces import drafting, scratch_path
from ...storage.formats.documents import Fields
from ...storage.formats.plain_records import are_blank
from ...storage.hashing import fingerprint
from ...storage.inputs.finding import InputFile
from ...storage.inputs.parts import (
    Part,
    Segment,
    count_lines_before,
    cut_into_parts,
    segment_checksum,
)
from ...storage.progress import Advance
from ...storage.ragged import Ragged
from ...storage.warning_log import collecting_warnings, warn_once
from ..compute.background import Background
from ..job.bad_records import BadRecords
from ..job.crew import Crew
from .batches import PartReader, in_threads
from .documents import Documents, StoredPart, compared_texts
from .files import corpus_fields
from .job import TextJob
from .places import Places, empty_corpus, lines_before, pc
from .sample import sampled_parts
from .settings import ReadingSettings

# Work on a part's compared texts as they come, for the cores that parsing leaves idle. It is given
# the folder and the name of the part.
Beside = Callable[[Path, str], AbstractContextManager[Callable[[Ragged], None]]]


class Reading(NamedTuple):
    """Files that are read alike."""

    files: Sequence[InputFile]
    fields: Fields
    on_error: str
    source: str = ""  # by which its parts are known

    @classmethod
    def of(
        cls, files: Sequence[InputFile], settings: ReadingSettings, source: str = "", **more: Any
    ) -> Self:
        """With all of each record's text. `more` changes the `Fields`."""
        fields = corpus_fields(settings)
        fields = replace(fields, more_texts=not fields.is_named, **more)
        return cls(files, fields, settings.on_error, source)


class Unread(NamedTuple):
    part: Part
    fields: Fields
    on_error: str
    source: str = ""
    most_bytes: float = math.inf  # of text, after which the rest is left


@dataclass(frozen=True)
class ReadCorpus:
    documents: Documents
    everything: Documents  # with those of any other corpus after them
    stamps: dict[Path, tuple[int, int]]  # of the files, from before they were read
    skipped: int
    skipped_path: Path | None
    order: Path | None = None  # of an array of all documents, if a step has moved them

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
    readings: Sequence[Reading],
    crew: Crew,
    others: Sequence[Reading] = (),
    beside: Beside | None = None,
) -> ReadCorpus:
    """`others` are corpora that will not be written. Each reading has a source of its own."""
    stamps = {file.path: _stamp(file.path) for one in readings for file in one.files}
    parts = [part for one in (*readings, *others) for part in _parts(job, one)]
    everything = store_parts(job, parts, crew, beside)
    skips = any(one.on_error == "skip" for one in (*readings, *others))
    with closing(bad := BadRecords(job.root, "skip" if skips else "fail")):
        for number, one in enumerate((*readings, *others)):
            own = Documents.of(part for part in everything.parts if part.source == one.source)
            (bad if one.on_error == "skip" else BadRecords(job.root, "fail")).add(own.bad_records())
            if not len(own) and number < len(readings):
                raise empty_corpus(one.files, bad)
            if not len(own):
                raise InputError(f"{one.files[0].path} holds no documents.")
    job.memory(len(everything), everything.longest)
    sources = {one.source for one in readings}
    documents = Documents([part for part in everything.parts if part.source in sources])
    return ReadCorpus(documents, everything, stamps, bad.count, bad.listed)


def _parts(job: TextJob, reading: Reading) -> list[Unread]:
    parts = cut_into_parts(reading.files, reading.fields, job.grows or bool(job.sample_bytes))
    wanted = sampled_parts(parts, job.sample_bytes or math.inf)
    return [Unread(part, *reading[1:], most_bytes) for part, most_bytes in wanted]


def store_parts(
    job: TextJob, parts: Sequence[Unread], crew: Crew, beside: Beside | None = None
) -> Documents:
    size = sum(segment.size for one in parts for segment in one.part)
    read = crew.each("read", _read_part, job, beside, over=parts, total=size, unit="bytes")
    counts = [RecordsPiece(job.root, part.piece).line_counts for part in read]
    before = lines_before([one.part for one in parts], counts)
    return Documents.of(replace(p, lines_before=n) for p, n in zip(read, before, strict=True))


def _read_part(job: TextJob, beside: Beside | None, asked: Unread, advance: Advance) -> StoredPart:
    part, fields = asked[:2]
    if asked.most_bytes < math.inf:  # and no checksum should read it all
        contents = [fingerprint(asked.source, one.file.label, one.span.start) for one in part]
    else:
        contents = [_content(segment, fields) for segment in part]
    piece = RecordsPiece.named(job.root, fingerprint(contents, astuple(fields), job.grows))
    path = scratch_path(job.root, ".arrow") if job.grows else piece.table
    if piece.is_intact():
        for message in piece.warnings:
            warn_once(message)
        if job.grows:
            decompress(piece.table, path)
        advance(sum(segment.size for segment in part))
    else:
        _parse(asked, piece, path, beside, advance)
    # So that to read one more field repeats no step's work.
    texts = fingerprint(contents, piece.record["files"][RecordsPiece.bad.name])
    return StoredPart(
        root=job.root,
        name=texts if job.grows else piece.name,
        piece=piece.name,
        path=path,
        stored=piece.documents,
        documents=piece.documents,
        longest=piece.longest,
        source=asked.source,
        fields=fields,
        segments=part,
        contents=contents,
    )


def _parse(
    asked: Unread, piece: RecordsPiece, path: Path, beside: Beside | None, advance: Advance
) -> None:
    reader, root = PartReader(asked.part, asked.fields), piece.root
    facts: dict[str, Any] = {"documents": 0, "skipped": 0, "blank": 0, "longest": 0}
    with collecting_warnings() as log, drafting(root) as draft:
        table = draft.path / RecordsPiece.table.name
        with (
            batch_writer(table, piece.SCHEMA)
            if path == piece.table
            else _twice(table, path) as add_good,
            batch_writer(draft.path / RecordsPiece.bad.name, piece.BAD_SCHEMA) as add_bad,
            beside(root, piece.name) if beside else nullcontext() as also,
        ):
            for batch in _first(reader.batches(advance, in_threads), asked.most_bytes):
                if batch["reason"].null_count < len(batch):
                    add_bad(bad := batch.select(piece.BAD_SCHEMA.names).drop_null())
                    if asked.on_error != "skip":
                        _refuse(root, reader.part, bad)
                    facts["skipped"] += len(bad)
                    batch = batch.filter(batch["reason"].is_null())
                if len(batch):
                    add_good(batch.select(piece.SCHEMA.names))
                    _count(facts, batch["text"])
                    if also:
                        also(compared_texts(batch))
        draft.commit(piece, **facts, line_counts=reader.line_counts, warnings=log.messages)


def _first(batches: Iterator[pa.RecordBatch], size: float) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield batch
        if (size := size - batch["text"].nbytes) <= 0:
            return


@contextmanager
def _twice(compressed: Path, mapped: Path) -> Iterator[Callable[[pa.RecordBatch], None]]:
    """One copy for later runs, and one for this."""

    def add(batch: pa.RecordBatch) -> None:
        thread.run(add_compressed, batch)
        add_mapped(batch)

    with (
        batch_writer(compressed, RecordsPiece.SCHEMA, compressed=True) as add_compressed,
        batch_writer(mapped, RecordsPiece.SCHEMA) as add_mapped,
        Background(1) as thread,
    ):
        yield add


def _content(segment: Segment, fields: Fields) -> str:
    """All that decides which texts it has, and on which lines."""
    file, span = segment
    packing = file.format, file.path.suffixes[-2:], file.encoding, span.text_field
    own_id, first_row = file.label * (file.format == "text"), span.start * bool(span.row_groups)
    texts = fields.text, fields.id, fields.split_at, fields.more_texts
    return fingerprint(segment_checksum(segment), packing, own_id, first_row, texts)


def _count(facts: dict[str, Any], texts: pa.Array) -> None:
    facts["documents"] += len(texts)
    facts["blank"] += int(are_blank(texts).sum())
    # Only a text with more bytes than the longest has characters can be longer.
    if len(longer := texts.filter(as_ragged(texts).lengths > facts["longest"])):
        facts["longest"] = max(facts["longest"], pc.max(pc.utf8_length(longer)).as_py())


def _refuse(root: Path, part: Part, bad: pa.RecordBatch) -> None:
    """At once, so the earlier parts cannot say how many lines they hold."""
    first, before = pa.table(bad[:1]), [0] * len(part)
    segment = first["segment"][0].as_py()
    before[segment] = count_lines_before(part[segment])
    places = Places([part], [before])
    BadRecords(root, "fail").add(places.problems(places.numbered(first, 0)))
