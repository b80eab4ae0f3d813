"""Groups that come from the user's data: a field of the records, or the labels of vectors."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.document_table import DocumentTable, Groups
from ....storage.corpus.kept_fields import FieldsPiece, spelled
from ....storage.errors import InputError
from ....storage.hashing import byte_keys, fingerprint, short_keys
from ....storage.inputs.fields import as_id
from ....storage.ragged import Ragged
from ..chunk.changes import match_keys
from ..chunk.reading import ChunkedCorpus
from ..job import Job

_BLOCK_ROWS = 1 << 16
_NO_GROUP = 0


def field_groups(job: Job, chunked: ChunkedCorpus, field: str) -> tuple[str, list[str]]:
    """Returns the piece, and warnings. A document with no value is a group of its own."""
    assert chunked.fields
    table, fields = (
        DocumentTable(job.root, chunked.documents),
        FieldsPiece(job.root, chunked.fields),
    )
    own, theirs, warnings = _of_field(fields, field), np.empty(0, np.int64), []
    if lacking := np.count_nonzero(alone := own == _NO_GROUP):
        warnings.append(f"Documents with no {field!r}: {lacking:,}. Each excludes only itself.")
    if job.database:
        database = job.database.open()
        assert database.kept_fields
        hashes = (one.content_hashes for one in (table, database.corpus.table))
        contents, their_contents = map(short_keys, hashes)
        theirs = _of_field(database.kept_fields, field)
        theirs = np.where(theirs == _NO_GROUP, their_contents, theirs)
        twins = match_keys(their_contents, contents)
        own[alone] = np.where(twins >= 0, theirs[twins], contents)[alone]
        if differing := np.count_nonzero((twins >= 0) & (theirs[twins] != own)):
            warnings.append(
                f"Documents that the database holds with another {field!r}: {differing:,}. "
                "Their twins there are not excluded."
            )
    elif lacking:
        own[alone] = ~_of_ids(table)[alone]
    name = fingerprint(table.name, fields.name, field, job.database and job.database.snapshot)
    return _stored(job, name, own, theirs), warnings


def label_groups(job: Job, documents: str, has_groups: bool) -> str:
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


def _stored(job: Job, name: str, own: np.ndarray, theirs: np.ndarray) -> str:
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
