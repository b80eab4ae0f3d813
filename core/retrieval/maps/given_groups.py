"""Groups that come from the user's data: a field of the records, or the labels of vectors."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.document_table import DocumentTable, Groups
from ....storage.corpus.kept_fields import FieldsPiece, spelled
from ....storage.corpus.reader import Corpus
from ....storage.errors import InputError, warn_once
from ....storage.formats.fields import as_id
from ....storage.hashing import byte_keys, fingerprint, short_keys
from ....storage.ragged import Ragged
from ..chunk.changes import match_keys
from ..chunk.joining import ChunkedCorpus
from ..job import MapJob

_BLOCK_ROWS = 1 << 16
_NO_GROUP = 0


def field_groups(job: MapJob, chunked: ChunkedCorpus, field: str) -> str:
    """Returns the piece. A document with no value is a group of its own."""
    assert chunked.fields
    table, fields = (
        DocumentTable(job.root, chunked.documents),
        FieldsPiece(job.root, chunked.fields),
    )
    own, theirs = _of_field(fields, field), np.empty(0, np.int64)
    if lacking := np.count_nonzero(alone := own == _NO_GROUP):
        warn_once(f"Documents with no {field!r}: {lacking:,}. Each excludes only itself.")
    if job.database:
        database = job.database.open()
        assert database.kept_fields
        hashes = (one.content_hashes for one in (table, database.corpus.table))
        contents, their_contents = map(short_keys, hashes)
        theirs = _of_field(database.kept_fields, field)
        theirs = np.where(theirs == _NO_GROUP, their_contents, theirs)
        twins = match_keys(their_contents, contents)
        own[alone] = np.where(twins >= 0, theirs[twins], contents)[alone]
        _check_twins(table, database.corpus, field, (contents, own), (their_contents, theirs))
    elif lacking:
        own[alone] = ~_of_ids(table)[alone]
    name = fingerprint(table.name, fields.name, field, job.database and job.database.snapshot)
    return _stored(job, name, own, theirs)


def _check_twins(
    table: DocumentTable,
    database: Corpus,
    field: str,
    own: tuple[np.ndarray, np.ndarray],
    theirs: tuple[np.ndarray, np.ndarray],
) -> None:
    """Each side is its documents' contents and groups. No document may find itself."""
    agree = np.isin(own[0] + 2 * own[1], theirs[0] + 2 * theirs[1])  # a hash of the two
    differ = np.isin(own[0], theirs[0]) & ~agree & table.have_chunks()
    if not differ.any():
        return
    same = match_keys(theirs[0] ^ _of_ids(database.table), own[0] ^ _of_ids(table))
    if len(moved := same[differ & (same >= 0)]):
        raise InputError(
            f"Documents that the database holds with another {field!r}: {len(moved):,}, such as "
            f"{database.document_id(int(moved[0]))!r:.80}. Each would find itself. Correct the "
            "field, and update the database."
        )
    warn_once(
        f"Documents with a copy under another id and {field!r} in the database: "
        f"{np.count_nonzero(differ):,}. --exclude-by keeps out only those with the same value."
    )


def label_groups(job: MapJob, documents: str, has_groups: bool) -> str:
    """For bare vectors and a database. A label there may be a document's id."""
    assert job.database
    table, database = DocumentTable(job.root, documents), job.database.open()
    if has_groups:
        settings = database.manifest.settings
        if not (database.corpus.has_text or settings.get("groups") or settings.get("group_column")):
            raise InputError(
                "The vectors have groups, and --database has none to compare them with."
            )
        own, theirs = _of_ids(table), _of_ids(database.corpus.table)
    else:
        own, theirs = np.full(table.documents, -1), np.zeros(database.corpus.table.documents, int)
    return _stored(job, fingerprint(table.name, has_groups, job.database.snapshot), own, theirs)


def _stored(job: MapJob, name: str, own: np.ndarray, theirs: np.ndarray) -> str:
    if not (piece := Groups.named(job.root, name)).is_intact():
        piece.write(groups=own, database_groups=theirs)
    return piece.name


def _hashes(texts: Iterable[bytes]) -> np.ndarray:
    return short_keys(byte_keys(texts))


def _of_field(fields: FieldsPiece, name: str) -> np.ndarray:
    def text_of(value: Any) -> bytes:
        """7, 7.0 and "7" are one value, as tables and JSON spell it."""
        is_plain = type(value) in (str, int, float)
        return b"" if value is None else (as_id(value) if is_plain else spelled([value])).encode()

    hashes = np.concatenate([_hashes(map(text_of, block)) for block in fields.column(name)])
    return np.where(hashes == _hashes([b""]), _NO_GROUP, hashes)


def _of_ids(table: DocumentTable) -> np.ndarray:
    def texts(block: slice) -> Iterable[bytes]:
        if table.chunk_pieces:
            return Ragged(table.ids, table.id_offsets).part(block).byte_strings()
        return (str(label).encode() for label in table.labels[block].tolist())

    return np.concatenate([_hashes(texts(block)) for block in spans(table.documents, _BLOCK_ROWS)])
