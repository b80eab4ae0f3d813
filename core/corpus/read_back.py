"""Reading a shard that was just written, to compare it with what it is meant to hold."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from xopen import xopen

from ...storage.curation.shards import Shape, Shard
from ...storage.errors import InputError, Unusable
from ...storage.formats.arrow_files import open_table
from ...storage.formats.documents import BadRecord, Document, Fields, read_documents
from ...storage.formats.limits import own_files
from ...storage.formats.streams import opened
from ...storage.formats.text_files import reading_as
from ...storage.hashing import Checksum
from ...storage.inputs.finding import InputFile
from ...storage.progress import unwatched
from ...storage.table_digest import TableDigest


class Meant(NamedTuple):
    """A document as the job read it from its input."""

    id: str | None  # None if it has none of its own
    text: str
    is_cut: bool = False


@own_files()
def difference(shard: Shard, fields: Fields, meant: Iterator[Meant]) -> str | None:
    """The first, in words. It takes the shard's documents from `meant`."""
    own = islice(meant, shard.records)
    try:
        if shard.shape.format == "text":  # a copy of the bytes, in whatever encoding
            next(own)
        else:
            _compare_documents(shard, fields, own)
        if (_bytes_digest if shard.shape.schema is None else _table_digest)(shard) != shard.digest:
            return "its records differ outside their text"
    except (InputError, Unusable) as error:
        return str(error).partition(". ")[0]
    return None


def _compare_documents(shard: Shard, fields: Fields, meant: Iterable[Meant]) -> None:
    """With the reader of the next job, which shares no code with the copying."""
    shape, file = shard.shape, InputFile(shard.path, shard.shape.format, shard.path.name)
    fields = replace(fields, text=shape.text_field or fields.text, more_texts=not fields.is_named)
    with reading_as("utf-8"):
        found = read_documents(file, fields, unwatched)
        for number, one in enumerate(meant, start=1):
            if (back := next(found, None)) is None:
                raise Unusable(f"it has {number - 1:,} of {shard.records:,} records")
            if isinstance(back, BadRecord):
                raise Unusable(f"record {number:,} cannot be read: {back.reason}")
            if not _is_same(shape, back, one):
                raise Unusable(f"record {number:,} has another text or id")
        if next(found, None):
            raise Unusable(f"it has more than {shard.records:,} records")


def _is_same(shape: Shape, back: Document, meant: Meant) -> bool:
    if back.text == meant.text and meant.id in (None, back.id):
        return True
    if not shape.is_quoted:  # the quotes that are left may pair up, and so read as quoting
        return back.text.replace('"', "") == meant.text.replace('"', "")
    # Plain text cannot hold every space that a cut leaves, and the text may serve as the id.
    return meant.is_cut and back.text.split() == meant.text.split()


def _bytes_digest(shard: Shard) -> str:
    checksum, path = Checksum(), shard.path
    with opened(path) as raw, xopen(path, "rb", threads=0) if shard.shape.packing else raw as file:
        for block in iter(partial(file.read, 1 << 20), b""):
            checksum.update(block)
    return checksum.hexdigest()


def _table_digest(shard: Shard) -> str:
    digest, schema = TableDigest(), shard.shape.schema
    with opened(shard.path) as raw:
        table = open_table(raw)
        kept = (table.schema.metadata or {}).items()
        if schema is None or table.schema != schema or not (schema.metadata or {}).items() <= kept:
            raise Unusable("its columns have other types or metadata")
        for batch in table.whole_batches():
            digest.add(batch)
    return digest.hexdigest()
