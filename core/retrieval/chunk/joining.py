"""From the parts of a corpus, once they are read, to its document table."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....storage.corpus.document_table import DocumentTable, is_table_of, write_document_table
from ....storage.corpus.kept_fields import write_fields
from ....storage.errors import InputError
from ....storage.folder.ownership import current_manifest
from ....storage.inputs.parts import Part
from ....storage.ragged import Ragged
from ...compute.key_index import KeyIndex
from ...compute.threads import thread_count
from ...corpus.places import Places, empty_corpus, lines_before
from ...job.bad_records import BadRecords
from ..job import CorpusJob
from ..memory import job_memory
from ..settings import IndexSettings
from ..summary import Changes
from .changes import check_changes
from .chunk_store import ChunkStore
from .new_documents import forget_chunker, read_set_aside, storing
from .part_reading import ReadPart
from .record_log import Listed, join_logs


@dataclass(frozen=True)
class ChunkedCorpus:
    documents: str  # the document table's piece
    inputs: list[str]  # as they were named
    skipped: int = 0
    skipped_path: Path | None = None
    changes: Changes | None = None
    fields: str | None = None  # their piece


def join_parts(
    job: CorpusJob, settings: IndexSettings, cut: list[Part], parts: list[ReadPart | None]
) -> ChunkedCorpus | None:
    """None if a piece that the parts relied on has proved damaged."""
    files = [segment.file for part in cut for segment in part if not segment.span.start]
    with closing(bad := BadRecords(job.root, settings.on_error)):
        documents = _good_documents(cut, parts, bad)
    if not len(documents.ids):
        raise empty_corpus(files, bad)
    fields = _store_fields(job.root, settings.kept_fields, documents.fields)
    _chunk_set_aside(job, [part.set_aside for part in parts if part and part.set_aside], documents)
    current, family = _current_table(job.root), job.chunking.fingerprint
    unchanged = current is not None and is_table_of(current, family, *documents[:2])
    table = current if unchanged else _new_table(job.root, family, documents, current)
    if table is None:
        return None
    del documents
    if table.chunks == 0:
        raise empty_corpus(files, bad, table.documents)
    job_memory(job, settings.memory_bytes, table.chunks, table.documents)
    changes = check_changes(table, settings)
    return ChunkedCorpus(table.name, [], bad.count, bad.listed, changes, fields)


def _good_documents(cut: list[Part], parts: Sequence[ReadPart | None], bad: BadRecords) -> Listed:
    """Raises for the first thing in the corpus that stops the run."""
    logs, line_counts, fault = [], [], None
    for part in parts:
        if part is None or fault:
            break
        logs.append(part.log)
        line_counts.append(part.line_counts)
        fault = part.fault
    read = cut[: len(logs)]
    documents = join_logs(logs, Places(read, lines_before(read, line_counts)), bad)
    if fault or len(logs) < len(parts):
        raise InputError(fault or "The corpus changed while it was read. Run the job again.")
    return documents


def _store_fields(root: Path, names: Sequence[str], values: Ragged | None) -> str | None:
    piece = write_fields(root, names, values) if values else None
    for name in names:
        blocks = piece.column(name) if piece else []
        if not any(value is not None for block in blocks for value in block):
            raise InputError(
                f"No document has anything in the field {name!r}. "
                "Check --keep-fields and --exclude-by."
            )
    return piece and piece.name


def _chunk_set_aside(job: CorpusJob, paths: list[Path], documents: Listed) -> None:
    if paths:
        wanted = KeyIndex()  # which a record with a repeated id is not
        wanted.add(documents.content_hashes, np.arange(len(documents.ids)))
        with storing(job.root, job.chunking, thread_count()) as new:
            for hashes, texts in map(read_set_aside, paths):
                new.add(hashes, texts, wanted.find(hashes) >= 0)
    forget_chunker()


def _current_table(root: Path) -> DocumentTable | None:
    manifest = current_manifest(root)
    table = manifest and DocumentTable(root, manifest.documents)
    return table if table and table.seems_intact() else None


def _new_table(
    root: Path, family: str, documents: Listed, current: DocumentTable | None
) -> DocumentTable | None:
    store, hashes = ChunkStore(root, family), documents.content_hashes
    places = store.places(hashes)
    if places is not None and store.compact(hashes, places, _changed_rows(store, places, current)):
        store = ChunkStore(root, family)
        places = store.places(hashes)
    return (
        None if places is None else write_document_table(root, store.pieces, places, *documents[:2])
    )


def _changed_rows(store: ChunkStore, places: np.ndarray, current: DocumentTable | None) -> int:
    """Chunks that are new, or chunks that are gone, whichever are more."""
    known = {name for name, _ in current.chunk_pieces} if current else set()
    is_known = np.array([piece.name in known for piece in store.pieces])
    kept = int(places[2][is_known[places[0]]].sum())
    return max(int(places[2].sum()), current.chunks if current else 0) - kept
