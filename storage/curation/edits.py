"""Putting a new text into a record, and leaving all else in it as it is spelled."""

import json
import re
from collections.abc import Mapping

import pyarrow as pa

from ..formats.delimited import Table
from ..formats.fields import field_named

_GAP = re.compile(r"[\s,:]*")
# Only to find where a value ends, so no number is converted.
_decode = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode
_QUOTED_CELL = '"[^"]*(?:""[^"]*)*"'


def with_json_text(record: str, path: str, text: str) -> str:
    start, stop = _span(record, record.index("{"), path)
    spelled = json.dumps(text, ensure_ascii=record[start:stop].isascii())
    return record[:start] + spelled + record[stop:]


def _span(source: str, start: int, path: str) -> tuple[int, int]:
    """Of the value that `value_at` finds, in the object or the array that starts here."""
    spans, place = {}, _after_gap(source, start + 1)
    while source[place] not in "}]":
        name, place = _decode(source, place) if source[start] == "{" else (str(len(spans)), place)
        place = _after_gap(source, place)
        spans[name] = place, (place := _decode(source, place)[1])
        place = _after_gap(source, place)
    name, rest = _step(list(spans), path)
    return _span(source, spans[name][0], rest) if rest else spans[name]


def _after_gap(source: str, place: int) -> int:
    return gap.end() if (gap := _GAP.match(source, place)) else place


def _step(names: list[str], path: str) -> tuple[str, str]:
    """The field that a path leads into, and the rest of the path."""
    if (name := field_named(names, path)) is not None:
        return name, ""
    first, _, rest = path.partition(".")
    return field_named(names, first) or str(int(first)), rest


def with_cell(table: Table, record: str, column: int, text: str) -> str:
    delimiter, spaces = re.escape(table.delimiter), " *" * table.spaced
    cell = f"{_QUOTED_CELL}|" * table.quoted + f"[^{delimiter}\r\n]*"
    before = re.compile(f"(?:{spaces}(?>{cell}){delimiter}){{{column}}}{spaces}({cell})")
    found = before.match(record, len(record) - len(table.without_seam(record)))
    assert found, "the row has been read"
    needs_quotes = re.search(f'^[ \ufeff]|["\r\n{delimiter}]', text) or found[1].startswith('"')
    if table.quoted and needs_quotes:
        text = '"' + text.replace('"', '""') + '"'
    return record[: found.start(1)] + text + record[found.end(1) :]


def with_ends_of(original: str, text: str) -> str:
    """Readers of plain text see every end of a line as `\\n`."""
    end = re.search("\r\n?|\n", original)
    return text.replace("\n", end[0]) if end else text


def with_texts(batch: pa.RecordBatch, path: str, texts: Mapping[int, str]) -> pa.RecordBatch:
    """`texts` are by row."""
    name, rest = _step(batch.schema.names, path)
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
        name, rest = _step(names, path)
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


def recoded(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """With a dictionary that holds these values and no others."""
    return values.dictionary_encode().cast(kind)
