"""Parts of a corpus: parse them, hash them, and chunk the documents that are not yet stored."""

import errno
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ....storage.errors import InputError
from ....storage.folder.pieces import scratch_path
from ....storage.formats.documents import BadRecord, Document
from ....storage.formats.plain_records import Found, PlainRecords, read_in_blocks
from ....storage.formats.text_files import reading_as
from ....storage.hashing import KEY, array_key, text_key
from ....storage.inputs.parts import Part
from ....storage.progress import Advance
from ....storage.ragged import Ragged
from ....storage.warning_log import in_this_context
from ...compute.key_index import KeyIndex
from ...compute.row_keys import row_keys
from ...corpus.files import PartReader, corpus_fields
from ..job import Chunking, CorpusJob
from ..settings import IndexSettings
from .new_documents import load_chunker, storing
from .record_log import RecordLog

STORED_INDEX = "stored.npy"
_STOP = "stop-"
# A part's one thread reads, writes and syncs about as fast as so many cores chunk.
_CORES_FOR_A_PART = 4


@dataclass(frozen=True)
class ReadPart:
    log: Path
    line_counts: dict[int, int]
    set_aside: Path | None = None
    fault: str | None = None  # it is raised by the join, unless an earlier record is bad


def parts_at_once() -> int:
    return max(torch.get_num_threads() // _CORES_FOR_A_PART, 1)


def read_parts(
    job: CorpusJob, settings: IndexSettings, shared: Path, parts: list[Part], advance: Advance
) -> list[ReadPart | None]:
    """Side by side, each with threads of its own. `shared` is a scratch folder."""
    cores, has_ended = torch.get_num_threads(), threading.Event()
    if (at_once := min(len(parts), parts_at_once())) == 1:
        return [_read_part(job, settings, shared, cores, advance, part) for part in parts]

    def advance_or_stop(amount: float) -> None:
        if has_ended.is_set():  # by an error or by Ctrl-C
            raise CancelledError
        advance(amount)

    # Twice its share, for the times when another part waits for the disk or is done.
    read = partial(_read_part, job, settings, shared, 2 * cores // at_once, advance_or_stop)
    with ThreadPoolExecutor(at_once) as pool:
        try:
            return list(pool.map(in_this_context(read), parts))
        finally:
            has_ended.set()


def _read_part(
    job: CorpusJob,
    settings: IndexSettings,
    shared: Path,
    threads: int,
    advance: Advance,
    part: Part,
) -> ReadPart | None:
    """None once the run is bound to fail on an earlier part."""
    stops = (int(path.name.removeprefix(_STOP)) for path in shared.glob(f"{_STOP}*"))
    if any(number < part[0].number for number in stops):
        return None
    stored = KeyIndex.mapped(shared / STORED_INDEX)
    reader = PartReader(corpus_fields(settings), read_in_blocks)
    path, strict = scratch_path(job.root, ".arrows"), settings.on_error != "skip"
    set_aside = fault = None
    with reading_as(settings.encoding), closing(log := RecordLog(path)):
        try:
            with storing(job.root, job.chunking, threads) as new:
                for records in reader.batches(part, advance):
                    for hashes, contents in _logged(records, job.chunking, log):
                        new.add(hashes, contents, stored.find(hashes) < 0)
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


def _logged(
    records: list[tuple[int, Found]], chunking: Chunking, log: RecordLog
) -> Iterator[tuple[np.ndarray, Ragged]]:
    """The hashes and contents of the good records, which are all texts or all tokens at a time."""
    documents: list[tuple[bytes, np.ndarray | str]] = []
    for segment, record in records:
        if isinstance(record, PlainRecords):
            yield from _packed(documents)
            documents, hashes = [], row_keys(record.texts)
            log.add_block(segment, record.lines, record.ids, hashes)
            yield hashes, record.texts
        elif isinstance(record, BadRecord):
            log.add_bad(segment, record)
        else:
            content = record.text if record.tokens is None else record.tokens
            documents.append((content_hash := _content_hash(record, chunking), content))
            log.add(segment, record, content_hash)
    yield from _packed(documents)


def _packed(documents: list[tuple[bytes, Any]]) -> Iterator[tuple[np.ndarray, Ragged]]:
    for is_text, alike in groupby(documents, lambda document: isinstance(document[1], str)):
        hashes, contents = zip(*alike, strict=True)
        keys = np.frombuffer(b"".join(hashes), KEY)
        if is_text:
            yield keys, Ragged.of_strings(contents)
        else:
            yield keys, Ragged.of_arrays([tokens.astype(np.int32) for tokens in contents])


def _content_hash(record: Document, chunking: Chunking) -> bytes:
    """Its first half, which tells the same document across corpora, is always the text's."""
    if record.tokens is None:
        return text_key(record.text)
    tokens = array_key(record.tokens.astype(np.int64))
    return text_key(load_chunker(chunking).text_of(record))[:8] + tokens[:8]
