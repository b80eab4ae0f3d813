"""What Parquet and Arrow share: a table's rows as documents, and as records to write again."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import IO, BinaryIO

import numpy as np
import pyarrow as pa

from ..arrow_arrays import has_dictionary, recoded, row_bytes
from ..errors import InputError
from ..table_digest import TableDigest
from . import arrow_files, parquet_files
from .arrow_files import ArrowTable, is_arrow
from .documents import (
    DEFAULT_ID_FIELD,
    ID_FLAG,
    TITLE_FIELD,
    Fields,
    as_record,
    no_column,
    settled_fields,
)
from .fields import first_step, plain
from .pandas_index import named_range_index
from .parquet_files import ParquetTable
from .plain_records import Found, plain_records
from .shapes import Edits, Records, Shape
from .source import Source, Span

_BLOCK_ROWS, _RECORD_ROWS = 1 << 12, 256
_GROUP_BYTES = 16 << 20


def open_table(raw: BinaryIO, span: Span | None = None) -> ArrowTable | ParquetTable:
    """Its content tells which it is, whatever its name."""
    raw.seek(0)
    return ArrowTable(raw) if is_arrow(raw.read(6)) else ParquetTable(raw, span)


def read(source: Source) -> Iterator[Found]:
    table, size = open_table(source.raw, source.span), source.path.stat().st_size
    fields, done = settled_fields(source.fields, table.schema.names), table.rows_before
    columns = _needed_columns(source, table.schema.names, fields)
    for batch in table.batches(columns, _BLOCK_ROWS if source.blocks else _RECORD_ROWS):
        first, done = done + 1, done + len(batch)
        if source.blocks and len(batch) and (found := plain_records(source, batch, first, fields)):
            source.position = size * done // table.rows
            yield found
        else:
            for line, row in enumerate(batch.to_pylist(), first):
                source.position = size * line // table.rows
                yield as_record(source, line, row, fields)


def _needed_columns(source: Source, names: list[str], fields: Fields) -> list[str]:
    def columns_of(field: str) -> list[str]:
        return [n for n in names if plain(n) in (plain(field), plain(field.partition(".")[0]))]

    layout = fields.layout(names)
    for flag, field in [*((fields.text_flag, name) for name in layout.own), (ID_FLAG, fields.id)]:
        if field is not None and not columns_of(field):
            raise no_column(source.path, field, flag, names)
    wanted = [*layout.own, *layout.more, fields.id or DEFAULT_ID_FIELD, *fields.extras]
    wanted += [*(fields.pairs.names if fields.pairs else ()), *[TITLE_FIELD] * fields.titled]
    wanted += layout.others * fields.minds_other_fields + layout.media * fields.compared
    return list({column for field in wanted if field for column in columns_of(field)})


def copy(source: Source, edits: Edits) -> Iterator[Records]:
    """The first batch is empty, so that a file with no rows has a shape too."""
    table = open_table(source.raw, source.span)
    if table.loses_nanoseconds:
        raise InputError(
            f"{source.path} has INT96 times with nanoseconds, and others outside the years "
            "1677 to 2262. No Arrow type holds both. Save its times in microseconds."
        )
    path, done = settled_fields(source.fields, table.schema.names).text, table.rows_before
    index = named_range_index(table.schema, table.rows)
    coded = _coded_texts(schema := (index or table).schema, path)
    own = {"text_field": path, "schema": schema, "changes_dictionaries": bool(coded)}
    shape = replace(source.shape(".parquet"), format="parquet", **own)
    if isinstance(table, ArrowTable):
        shape = replace(shape, format="arrow", packing="", is_stream=table.is_stream)
    yield Records(shape, np.empty(0, int), pa.record_batch([]))
    for batch in table.whole_batches():
        lines = np.arange(done, done := done + len(batch)) + 1
        if edits and (
            texts := {n: edits[at] for n, at in enumerate(lines.tolist()) if at in edits}
        ):
            batch = _with_texts(batch, path, texts)
        yield Records(shape, lines, index.added_to(batch, lines - 1) if index else batch, coded)


def _coded_texts(schema: pa.Schema, text_field: str) -> tuple[int, ...]:
    layout = Fields(text_field, more_texts=True).layout(schema.names)
    names, columns = set(map(plain, layout.own + layout.more)), enumerate(schema)
    return tuple(
        n for n, one in columns if plain(one.name) in names and pa.types.is_dictionary(one.type)
    )


def _with_texts(batch: pa.RecordBatch, path: str, texts: Mapping[int, str]) -> pa.RecordBatch:
    """`texts` are by row."""
    name, rest = first_step(batch.schema.names, path)
    number = batch.schema.names.index(name)
    return batch.set_column(number, batch.field(number), _edited(batch[number], rest, texts))


def _edited(array: pa.Array, path: str, texts: Mapping[int, str]) -> pa.Array:
    kind = array.type
    if isinstance(array, pa.DictionaryArray):
        return recoded(_edited(array.dictionary_decode(), path, texts), kind)
    if not path:
        parts, done = [], 0
        for row in sorted(texts):
            parts += [array.slice(done, row - done), pa.array([texts[row]]).cast(kind)]
            done = row + 1
        return pa.concat_arrays([*parts, array.slice(done)])
    array = pa.concat_arrays([array])  # so that it and its children start at 0
    if pa.types.is_struct(kind):
        names = [field.name for field in kind]
        name, rest = first_step(names, path)
        children = [array.field(number) for number in range(len(names))]
        children[names.index(name)] = _edited(children[names.index(name)], rest, texts)
    else:
        item, _, rest = path.partition(".")
        moved = {_first_item(array, row) + int(item): text for row, text in texts.items()}
        children = [_edited(array.values, rest, moved)]
    buffers = array.buffers()[: kind.num_buffers]
    return pa.Array.from_buffers(kind, len(array), buffers, children=children)


def _first_item(lists: pa.Array, row: int) -> int:
    is_fixed = pa.types.is_fixed_size_list(lists.type)
    return row * lists.type.list_size if is_fixed else lists.offsets[row].as_py()


def write(file: IO[bytes], shape: Shape, batches: Iterator[pa.RecordBatch]) -> str:
    """Returns a digest of the values."""
    digest, own = TableDigest(), arrow_files if shape.format == "arrow" else parquet_files
    with own.open_writer(file, shape) as writer:
        for group in _groups(shape, batches):
            for batch in group:
                digest.add(batch)
            writer.write_table(pa.Table.from_batches(group, shape.schema))
    return digest.hexdigest()


def _groups(shape: Shape, batches: Iterator[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    most = _GROUP_BYTES
    if has_dictionary(pa.struct(shape.schema)):
        # Two dictionaries in a row group may outgrow their indices. An Arrow file has one for all.
        is_arrow_file = shape.format == "arrow" and not shape.is_stream
        most = float("inf") if is_arrow_file and shape.changes_dictionaries else 0
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + row_bytes(batch)) >= most:
            yield held
            held, size = [], 0
    if held:
        yield held
