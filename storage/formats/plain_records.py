"""Records that need no mending, taken in blocks with no Python for each.

A block with any other record in it is read one record at a time, which mends it or says why not.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute

from . import limits
from .documents import DEFAULT_ID_FIELD, TITLE_FIELD, BadRecord, Document, Fields, File, as_record
from .fields import plain
from .record_text import FILE_FIELDS, MEDIA_FILE, STRETCH_FIELDS

pc: Any = pyarrow.compute  # its functions are made at run time

_TEXT = pa.large_string()


class PlainRecords(NamedTuple):
    first_line: int
    ids: pa.Array  # null for a record that has none
    texts: pa.Array


Found = PlainRecords | Document | BadRecord


def plain_records(
    file: File, batch: pa.RecordBatch, first_line: int, fields: Fields
) -> PlainRecords | None:
    """None unless `as_record` would take each row's text and id as they stand."""
    names, id_name = batch.schema.names, fields.id or DEFAULT_ID_FIELD
    if batch.nbytes > limits.RECORD_CHARACTERS or not _has_one_text(batch, fields):
        return None
    try:
        batch.validate(full=True)
    except pa.ArrowInvalid:  # not UTF-8
        return None
    texts = _strings(batch, fields.text, or_integers=False)
    has_ids = fields.id or id_name in map(plain, names)
    ids = _strings(batch, id_name, or_integers=True) if has_ids else pa.nulls(len(batch), _TEXT)
    if texts is None or ids is None:
        return None
    # A record with a blank text is bad if another field holds its text. The first row tells
    # whether the file's name can serve in an id.
    for row in [0, *np.flatnonzero(are_blank(texts)).tolist()]:
        [record] = batch.slice(row, 1).to_pylist()
        if isinstance(as_record(file, row, record, fields), BadRecord):
            return None
    return PlainRecords(first_line, ids, texts)


def are_blank(texts: pa.Array) -> np.ndarray:
    return pc.or_(pc.utf8_is_space(texts), pc.equal(texts, "")).to_numpy(zero_copy_only=False)


def _strings(batch: pa.RecordBatch, name: str, or_integers: bool) -> pa.Array | None:
    if batch.schema.names.count(name) != 1 or (column := batch[name]).null_count:
        return None
    fits = column.type in (pa.string(), _TEXT) or (or_integers and pa.types.is_integer(column.type))
    return column.cast(_TEXT) if fits else None


def _has_one_text(batch: pa.RecordBatch, fields: Fields) -> bool:
    names = batch.schema.names
    if "," in fields.text or fields.text == (fields.id or DEFAULT_ID_FIELD):
        return False
    if len(set(names)) < len(names) or (fields.titled and TITLE_FIELD in map(plain, names)):
        return False
    layout = fields.layout(names)
    media = [name for name in layout.media if plain(name) not in STRETCH_FIELDS] * fields.compared
    return not (layout.more or any(_may_name_media(name, batch[name]) for name in media))


def _may_name_media(name: str, column: pa.Array) -> bool:
    """Web corpora have a `url`, which seldom ends as an image's does."""
    if column.null_count == len(column):
        return False
    if plain(name) not in FILE_FIELDS or column.type not in (pa.string(), _TEXT):
        return True
    ending = MEDIA_FILE.pattern.replace("$", r"\n?$")  # as Python reads it
    return pc.any(pc.match_substring_regex(column, ending, ignore_case=True)).as_py()
