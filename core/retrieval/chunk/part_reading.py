"""One part of a corpus: parse it, hash it, and chunk the documents that are not yet stored."""

import errno
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....storage.errors import InputError
from ....storage.folder.pieces import scratch_path
from ....storage.hashing import KEY, array_key, text_key
from ....storage.inputs.documents import BadRecord, Document
from ....storage.inputs.parts import Part
from ....storage.inputs.text_files import reading_as
from ....storage.progress import Advance
from ..job import Chunking, CorpusJob
from ..key_index import KeyIndex
from ..settings import IndexSettings
from .corpus_reader import PartReader, Records, corpus_fields
from .new_documents import NewDocuments, load_chunker, storing
from .record_log import RecordLog

STORED_INDEX = "stored.npy"
_STOP = "stop-"


@dataclass(frozen=True)
class ReadPart:
    log: Path
    line_counts: dict[int, int]
    set_aside: Path | None = None
    fault: str | None = None  # it is raised by the join, unless an earlier record is bad


def read_part(
    job: CorpusJob, settings: IndexSettings, shared: Path, part: Part, advance: Advance
) -> ReadPart | None:
    """None once the run is bound to fail on an earlier part. `shared` is a scratch folder."""
    stops = (int(path.name.removeprefix(_STOP)) for path in shared.glob(f"{_STOP}*"))
    if any(number < part[0].number for number in stops):
        return None
    stored, reader = KeyIndex.mapped(shared / STORED_INDEX), PartReader(corpus_fields(settings))
    path, strict = scratch_path(job.root, ".arrows"), settings.on_error != "skip"
    set_aside = fault = None
    with reading_as(settings.encoding, "--encoding"), closing(log := RecordLog(path)):
        try:
            with storing(job.root, job.chunking) as new:
                for records in reader.batches(part, advance):
                    _take(records, job.chunking, stored, log, new)
                    if strict and log.has_bad_records:
                        break
                set_aside = new.set_aside(job.root)
        except InputError as error:
            if getattr(error.__cause__, "errno", None) not in (None, errno.ENOENT, errno.EACCES):
                raise  # the system's fault, which another try may get over
            fault = str(error)
    if fault or (strict and log.has_bad_records):
        (shared / f"{_STOP}{part[0].number}").touch()
    return ReadPart(path, reader.line_counts, set_aside, fault)


def _take(
    records: Records, chunking: Chunking, stored: KeyIndex, log: RecordLog, new: NewDocuments
) -> None:
    hashes, contents = [], []
    for segment, record in records:
        if isinstance(record, BadRecord):
            log.add_bad(segment, record)
        else:
            hashes.append(_content_hash(record, chunking))
            contents.append(record.text if record.tokens is None else record.tokens)
            log.add(segment, record, hashes[-1])
    keys = np.frombuffer(b"".join(hashes), KEY)
    rows = np.flatnonzero(stored.find(keys) < 0)
    new.add(keys[rows], [contents[row] for row in rows.tolist()])


def _content_hash(record: Document, chunking: Chunking) -> bytes:
    """Its first half, which tells the same document across corpora, is always the text's."""
    if record.tokens is None:
        return text_key(record.text)
    tokens = array_key(record.tokens.astype(np.int64))
    return text_key(load_chunker(chunking).text_of(record))[:8] + tokens[:8]
