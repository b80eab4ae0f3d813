"""Reading a shard that was just written, to compare it with what it is meant to hold."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from xopen import xopen

from ...storage.curation.pieces import TEXT
from ...storage.curation.shards import Shard
from ...storage.errors import InputError, Unusable
from ...storage.formats.columnar import open_table
from ...storage.formats.documents import Fields
from ...storage.formats.limits import own_files
from ...storage.formats.shapes import Shape
from ...storage.formats.streams import opened
from ...storage.hashing import Checksum
from ...storage.inputs.finding import InputFile
from ...storage.inputs.parts import Segment
from ...storage.progress import unwatched
from ...storage.table_digest import TableDigest
from .batches import PartReader, in_threads
from .places import pc

MEANT = pa.schema({"name": TEXT, "text": TEXT, "is_cut": pa.bool_()})


class Meant:
    """Documents as the job has left them."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        self._tables, self._held = iter(tables), MEANT.empty_table()

    def take(self, count: int) -> pa.Table:
        while len(self._held) < count:
            self._held = pa.concat_tables([self._held, next(self._tables)])
        found, self._held = self._held[:count], self._held[count:]
        return found


@own_files()
def difference(shard: Shard, fields: Fields, meant: Meant) -> str | None:
    """The first, in words. It takes the shard's documents from `meant`."""
    try:
        if shard.shape.format == "text":  # a copy of the bytes, in whatever encoding
            meant.take(shard.records)
        else:
            _compare_documents(shard, fields, meant)
        if (_bytes_digest if shard.shape.schema is None else _table_digest)(shard) != shard.digest:
            return "its records differ outside their text"
    except (InputError, Unusable) as error:
        return str(error).partition(". ")[0]
    return None


def _compare_documents(shard: Shard, fields: Fields, meant: Meant) -> None:
    """With the reader of the next job, which shares no code with the copying."""
    shape, done = shard.shape, 0
    file = InputFile(shard.path, shape.format, shard.path.name, "utf-8")
    fields = replace(fields, text=shape.text_field or fields.text, more_texts=not fields.is_named)
    for batch in PartReader([Segment.whole(file)], fields).batches(unwatched, in_threads):
        back = batch[: shard.records - done].select(["name", "text", "reason"])
        for row in _differing(back, own := meant.take(len(back))):
            found, one = (some.slice(row, 1).to_pylist()[0] for some in (back, own))
            if found["reason"]:
                raise Unusable(f"record {done + row + 1:,} cannot be read: {found['reason']}")
            if not _is_as_good(shape, found["text"], one["text"], one["is_cut"]):
                raise Unusable(f"record {done + row + 1:,} has another text or id")
        if (done := done + len(batch)) > shard.records:
            raise Unusable(f"it has more than {shard.records:,} records")
    if done < shard.records:
        raise Unusable(f"it has {done:,} of {shard.records:,} records")


def _differing(back: pa.RecordBatch, meant: pa.Table) -> list[int]:
    texts = meant["text"]
    same_ids = pc.or_(
        meant["name"].is_null(), pc.equal(back["name"], meant["name"]).fill_null(False)
    )
    are_same = pc.and_(pc.and_(pc.equal(back["text"], texts), same_ids), back["reason"].is_null())
    return np.flatnonzero(~are_same.to_numpy()).tolist()


def _is_as_good(shape: Shape, back: str, text: str, is_cut: bool | None) -> bool:
    if not shape.is_quoted:  # the quotes that are left may pair up, and so read as quoting
        return back.replace('"', "") == text.replace('"', "")
    # Plain text cannot hold every space that a cut leaves, and the text may serve as the id.
    return bool(is_cut) and back.split() == text.split()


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
