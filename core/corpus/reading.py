"""The read stage: store the text of each part of a corpus, unless its very bytes have been read."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...storage.columns import as_ragged
from ...storage.curation.arrow_rows import batch_writer
from ...storage.curation.pieces import RecordsPiece
from ...storage.errors import InputError
from ...storage.folder.pieces import drafting
from ...storage.formats.documents import Fields
from ...storage.formats.plain_records import are_blank
from ...storage.hashing import fingerprint
from ...storage.inputs.finding import InputFile
from ...storage.inputs.parts import Part, count_lines_before, cut_into_parts, segment_checksum
from ...storage.progress import Advance
from ...storage.ragged import Ragged
from ...storage.warning_log import collecting_warnings, warn_once
from ..job.bad_records import BadRecords
from ..job.crew import Crew
from .batches import PartReader, in_threads
from .documents import Documents, compared_texts
from .files import corpus_fields
from .job import TextJob
from .places import Places, empty_corpus, pc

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
    own = [(part, fields) for part in cut_into_parts(files, fields)]
    parts = own + [(part, replace(plain, id=None)) for part in cut_into_parts(others, plain)]
    everything = store_parts(job, parts, crew, beside)
    documents = Documents(everything.parts[: len(own)])
    with closing(bad := BadRecords(job.root, job.settings.on_error)):
        bad.add(everything.bad_records())
    if not len(documents):
        raise empty_corpus(files, bad)
    if others and len(everything) == len(documents):
        raise InputError(f"{others[0].path} holds no documents.")
    job.memory(len(everything), everything.longest)
    return ReadCorpus(documents, everything, stamps, bad.count, bad.listed)


def store_parts(
    job: TextJob, parts: list[tuple[Part, Fields]], crew: Crew, beside: Beside | None = None
) -> Documents:
    size = sum(segment.size for part, _ in parts for segment in part)
    names = crew.each("read", _read_part, job, beside, over=parts, total=size, unit="bytes")
    return Documents.of(job.root, [part for part, _ in parts], names)


def _read_part(
    job: TextJob, beside: Beside | None, asked: tuple[Part, Fields], advance: Advance
) -> str:
    reader = PartReader(*asked, ranks=True)
    if (piece := RecordsPiece.named(job.root, _fingerprint(*asked))).is_intact():
        for message in piece.warnings:
            warn_once(message)
        advance(sum(segment.size for segment in reader.part))
        return piece.name
    facts: dict[str, Any] = {"documents": 0, "skipped": 0, "blank": 0, "longest": 0}
    with collecting_warnings() as log, drafting(job.root) as draft:
        with (
            batch_writer(draft.path / RecordsPiece.table.name, piece.SCHEMA) as add_good,
            batch_writer(draft.path / RecordsPiece.bad.name, piece.BAD_SCHEMA) as add_bad,
            beside(job.root, piece.name) if beside else nullcontext() as also,
        ):
            for batch in reader.batches(advance, in_threads):
                if batch["reason"].null_count < len(batch):
                    add_bad(bad := batch.select(piece.BAD_SCHEMA.names).drop_null())
                    if job.settings.on_error != "skip":
                        _refuse(job.root, reader.part, bad)
                    facts["skipped"] += len(bad)
                    batch = batch.filter(batch["reason"].is_null())
                if len(batch):
                    add_good(batch.select(piece.SCHEMA.names))
                    _count(facts, batch["text"])
                    if also:
                        also(compared_texts(batch))
        facts |= {"line_counts": reader.line_counts, "warnings": log.messages}
        return draft.commit(piece, **facts).name


def _fingerprint(part: Part, fields: Fields) -> str:
    contents = [
        (segment_checksum(one), one.span.text_field, one.file.format, one.file.path.suffixes[-2:])
        for one in part
    ]
    own_ids = [one.file.label for one in part if one.file.format == "text"]
    rows = [one.span.start for one in part if one.span.row_groups]  # they count from the file's top
    return fingerprint(contents, own_ids, rows, astuple(fields), part[0].file.encoding)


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
