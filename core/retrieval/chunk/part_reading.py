"""Parts of a corpus: parse them, hash them, and chunk the documents that are not yet stored."""

import errno
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ....storage.columns import as_ragged
from ....storage.curation.arrow_rows import batch_writer
from ....storage.errors import InputError
from ....storage.folder.pieces import scratch_path
from ....storage.formats.documents import Document
from ....storage.hashing import KEY, array_key, text_key
from ....storage.progress import Advance
from ....storage.ragged import Ragged
from ....storage.warning_log import in_this_context
from ...compute.key_index import KeyIndex
from ...compute.row_keys import row_keys
from ...compute.threads import thread_count
from ...corpus.batches import PartReader
from ..job import Chunking, CorpusJob
from ..settings import IndexSettings
from .new_documents import NewDocuments, load_chunker, storing
from .record_log import LOG_SCHEMA, has_bad_records, logged

STORED_INDEX = "stored.npy"
_STOP = "stop-"
# A part's one thread reads, writes and syncs about as fast as so many cores chunk.
_CORES_FOR_A_PART = 4

Numbered = tuple[int, PartReader]  # a part, and its place in the corpus


@dataclass(frozen=True)
class ReadPart:
    log: Path
    line_counts: list[int]
    set_aside: Path | None = None
    fault: str | None = None  # it is raised by the join, unless an earlier record is bad


def parts_at_once() -> int:
    return max(thread_count() // _CORES_FOR_A_PART, 1)


def read_parts(
    job: CorpusJob, settings: IndexSettings, shared: Path, parts: list[Numbered], advance: Advance
) -> list[ReadPart | None]:
    """Side by side, each with threads of its own. `shared` is a scratch folder."""
    cores, has_ended = thread_count(), threading.Event()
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
    part: Numbered,
) -> ReadPart | None:
    """None once the run is bound to fail on an earlier part."""
    number, reader = part
    if any(int(path.name.removeprefix(_STOP)) < number for path in shared.glob(f"{_STOP}*")):
        return None
    stored, path = KeyIndex.mapped(shared / STORED_INDEX), scratch_path(job.root, ".arrows")
    set_aside, fault, fails = None, None, False
    with batch_writer(path, LOG_SCHEMA) as add_to_log:
        try:
            with storing(job.root, job.chunking, threads) as new:
                for batch in reader.batches(advance):
                    add_to_log(logged(batch, _chunk_new(batch, job.chunking, stored, new)))
                    if fails := settings.on_error != "skip" and has_bad_records(batch):
                        break
                set_aside = new.set_aside(job.root)
        except InputError as error:
            if getattr(error.__cause__, "errno", None) not in (None, errno.ENOENT, errno.EACCES):
                raise  # the system's fault, which another try may get over
            fault = str(error)
    if fault or fails:
        (shared / f"{_STOP}{number}").touch()
    return ReadPart(path, reader.line_counts, set_aside, fault)


def _chunk_new(
    batch: pa.RecordBatch, chunking: Chunking, stored: KeyIndex, new: NewDocuments
) -> np.ndarray:
    """Returns the content hash of each record."""
    hashes = row_keys(texts := as_ragged(batch["text"]))
    is_good, is_text = (batch[n].is_null().to_numpy(False) for n in ("reason", "tokens"))
    if not is_text.all():
        own, hashes = batch.filter(~is_text), hashes.copy()
        tokens = Ragged(own["tokens"].values.to_numpy(), own["tokens"].offsets.to_numpy())
        keys = (_tokens_key(name, tokens[n], chunking) for n, name in enumerate(own["name"]))
        hashes[~is_text] = found = np.frombuffer(b"".join(keys), KEY)
        new.add(
            found, Ragged(tokens.values.astype(np.int32), tokens.offsets), stored.find(found) < 0
        )
    new.add(hashes, texts, is_good & is_text & (stored.find(hashes) < 0))
    return hashes


def _tokens_key(name: pa.Scalar, tokens: np.ndarray, chunking: Chunking) -> bytes:
    """Its first half, which tells the same document across corpora, is the text's."""
    text = load_chunker(chunking).text_of(Document(0, name.as_py(), "", tokens))
    return text_key(text)[:8] + array_key(tokens)[:8]
