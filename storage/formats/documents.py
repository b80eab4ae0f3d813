"""Corpus files as a stream of documents."""

from collections.abc import Collection, Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from ..errors import InputError, Unusable
from ..inputs.finding import InputFile, plain_suffix
from ..nemo.datasets import open_dataset
from ..progress import Advance
from . import limits
from .arrow_files import open_table
from .chats import is_chat
from .delimited import TITLE_ADVICE, Evidence, Table, find_header, first_row
from .fields import ABSENT, as_id, field_named, is_empty, leaves, plain, value_at
from .json_files import as_object, is_array, json_values
from .plain_text import sections, wiki_articles
from .record_text import (
    SEVERAL,
    Layout,
    described_text,
    joined_text,
    layout_of,
    media_of,
    settled_text,
)
from .streams import opened
from .text_files import as_unicode, decoded, lines_of, whole_text

DEFAULT_ID_FIELD, _TITLE = "id", "title"
_PARQUET_BATCH_ROWS = 256


class DefaultId(str):
    """FILE:LINE, for a record that has no id."""

    __slots__ = ()


class Document(NamedTuple):
    line: int  # from 1; the row in Parquet
    id: str
    text: str
    tokens: np.ndarray | None = None  # of a dataset that is already tokenised, with no `text`
    extras: tuple[Any, ...] = ()  # what it has in the `kept` fields, or a query's passages

    @property
    def size(self) -> int:
        """About its characters."""
        own = len(self.text) if self.tokens is None else 4 * len(self.tokens)
        return (
            own + sum(len(one) for one in self.extras if type(one) is str) if self.extras else own
        )


class BadRecord(NamedTuple):
    line: int
    reason: str


class PairLayout(Protocol):
    """How a record holds a query and its passages."""

    @property
    def names(self) -> tuple[str, ...]: ...

    def pairs(self, file: InputFile, row: dict[str, Any]) -> tuple[str, list[str | None]]: ...


@dataclass(frozen=True)
class Fields:
    text: str = "text"  # or several, with commas between
    id: str | None = None  # None: `id` where a record has one, else its file and line
    wants_id: bool = True
    text_label: str = "the text field"  # what messages call the two settings
    id_label: str = "the id field"
    split_at: str | None = None  # starts each of a file's sections; None: they are paragraphs
    kept: tuple[str, ...] = ()  # more fields to read, which a record may lack
    pairs: PairLayout | None = None  # which then reads each record
    table: Table | None = None  # of a CSV or TSV file, if it is known
    titled: bool = False  # put any `title` before the text
    is_named: bool = False  # the user chose `text`
    more_texts: bool = False  # also read a task's usual fields, where a record has them
    compared: bool = False  # the texts will be compared, so media count and none may go unread

    def layout(self, names: Collection[str]) -> Layout:
        return layout_of(tuple(names), self.text, self.more_texts)


_Positioned = Iterator[tuple[Document | BadRecord, int]]  # with the bytes of the file read so far


def place(file: InputFile, line: int) -> str:
    """Where a record stands, for a message."""
    if file.format == "text":
        return str(file.path)
    return f"{file.path}, {file.unit} {line}"


def read_documents(
    file: InputFile, fields: Fields, advance: Advance
) -> Generator[Document | BadRecord, None, None]:
    """Stream a file's records, and tell `advance` how many of its bytes have been read."""
    read = {
        "jsonl": _read_json,
        "parquet": _read_parquet,
        "table": _read_table,
        "text": _read_text,
        "lines": _read_lines,
        "sections": _read_sections,
        "wiki": _read_wiki,
        "tokens": _read_tokens,
    }[file.format]
    with opened(file.path) as raw:
        done = 0
        for record, position in read(file, raw, fields):
            yield record
            if position > done:
                advance(position - done)
                done = position
        advance(file.path.stat().st_size - done)


def _read_text(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    text = whole_text(decoded(raw, newline=None))
    yield as_record(file, 1, {"id": file.label, "text": text}, Fields()), 0


def _read_lines(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    for number, line in enumerate(lines_of(decoded(raw, newline=None)), start=1):
        yield as_record(file, number, {"text": line.strip()}, Fields()), raw.tell()


def _read_sections(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    for number, text in sections(lines_of(decoded(raw, newline=None)), fields.split_at):
        yield as_record(file, number, {"text": text}, Fields()), raw.tell()


def _read_wiki(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    for number, article in wiki_articles(lines_of(decoded(raw, newline=None))):
        yield as_record(file, number, article, fields), raw.tell()


def _read_tokens(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    dataset, read = open_dataset(file.path), 0
    for number in range(dataset.documents):
        tokens = dataset.document(number)
        read += tokens.nbytes
        yield Document(number, f"{file.label.removesuffix('.bin')}:{number}", "", tokens), read


def _read_json(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    settled, value, count = None, None, 0
    for number, value in json_values(raw):
        if settled is None and isinstance(value, dict):
            settled = settled_fields(fields, value)
        yield as_record(file, number, value, settled or fields), raw.tell()
        count += 1
    # A line of a .jsonl file, like an item of an array, is a record whatever it holds.
    is_alone = count == 1 and isinstance(value, dict) and plain_suffix(file.path) == ".json"
    if is_alone and not (fields.pairs or is_array(raw)):
        _refuse_records_inside(file, as_object(value), fields)


def _refuse_records_inside(file: InputFile, row: dict[str, Any], fields: Fields) -> None:
    """Not as a bad record, since to skip it would lose them all."""
    settled = settled_fields(fields, row)
    layout, own = settled.layout(row), as_record(file, 1, row, settled)
    said = own.text if isinstance(own, Document) else ""
    for name, items in row.items():
        if not isinstance(items, list) or (said and name in (*layout.own, *layout.more)):
            continue
        records = (
            as_record(file, 1, one, settled_fields(fields, one))
            for one in items
            if isinstance(one, dict)
        )
        # The segments of a transcript only repeat its text.
        if any(isinstance(one, Document) and one.text.strip() not in said for one in records):
            raise InputError(
                f"{file.path} is one object, which holds a list of records in {name!r:.80}. If "
                "those are the documents, save that list alone. If the object is one document, "
                "put it in [ ], or on one line of a .jsonl file."
            )


def corpus_table(file: InputFile, raw: BinaryIO, fields: Fields) -> tuple[Table, Fields]:
    def judge(names: list[str]) -> Evidence:
        own = settled_fields(fields, names).layout(names).own
        if any(plain(name) not in names for name in own):
            return None
        if len(own) > 1 or plain(fields.id or DEFAULT_ID_FIELD) in names:
            return "sure"
        return "named" if plain(fields.text) in names else "guess"

    if fields.table:
        return fields.table.with_its_quoting(raw), fields
    table = find_header(raw, judge)
    if table is None:
        lack = _no_column(file, fields.text, fields.text_label, first_row(raw))
        raise InputError(f"{lack} {TITLE_ADVICE}")
    names = [plain(name) for name in table.names]
    fields = settled_fields(fields, names)
    for name in (*fields.layout(names).own, fields.id or DEFAULT_ID_FIELD):
        if names.count(plain(name)) > 1:
            raise InputError(f"{file.path} has the column {name!r} twice. Remove one.")
    if len(names) == 1 and plain_suffix(file.path) == ".tsv":
        table = replace(table, delimiter="\t")
    return table.with_its_quoting(raw), fields


def _read_table(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    table, fields = corpus_table(file, raw, fields)
    id_name = plain(fields.id or DEFAULT_ID_FIELD)
    id_is_text = fields.pairs or id_name == plain(fields.text)
    for number, row in table.rows(raw, file.path):
        value = row if id_is_text else _with_bare_id(row, id_name)
        yield as_record(file, number, value, fields), raw.tell()


def _with_bare_id(row: dict[str, str] | Unusable, name: str) -> object:
    if isinstance(row, Unusable) or name not in row:
        return row
    return {**row, name: row[name].strip() or None}


def _read_parquet(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    batches, count, fields = table_batches(file, raw, fields, _PARQUET_BATCH_ROWS)
    rows, size = (row for batch in batches for row in batch.to_pylist()), file.path.stat().st_size
    for number, row in enumerate(rows, start=1):
        yield as_record(file, number, row, fields), size * number // count


def table_batches(
    file: InputFile, raw: BinaryIO, fields: Fields, most_rows: int
) -> tuple[Iterator[pa.RecordBatch], int, Fields]:
    """The columns that `fields` needs, the number of rows, and `fields` as the file settles it."""
    table = open_table(raw)
    names = table.schema.names
    fields = settled_fields(fields, names)

    def columns_of(field: str) -> list[str]:
        return [n for n in names if plain(n) in (plain(field), plain(field.partition(".")[0]))]

    layout = fields.layout(names)
    needed = [(fields.text_label, name) for name in layout.own]
    for label, field in [*needed, (fields.id_label, fields.id)]:
        if field is not None and not columns_of(field):
            raise _no_column(file, field, label, names)
    wanted = [*layout.own, *layout.more, fields.id or DEFAULT_ID_FIELD, *fields.kept]
    wanted += [*(fields.pairs.names if fields.pairs else ()), *[_TITLE] * fields.titled]
    wanted += layout.others * _minds_other_fields(fields) + layout.media * fields.compared
    columns = list({column for field in wanted if field for column in columns_of(field)})
    return table.batches(columns, most_rows), table.rows, fields


def _no_column(file: InputFile, field: str, label: str, names: list[str]) -> InputError:
    return InputError(f"{file.path} has no column {field!r}. Choose one of {names} with {label}.")


def settled_fields(fields: Fields, names: Collection[str]) -> Fields:
    """A file with no `text` may have its text under other usual names."""
    return replace(fields, text=settled_text(names)) if fields.text == "text" else fields


def as_record(file: InputFile, line: int, value: object, fields: Fields) -> Document | BadRecord:
    try:
        row = as_object(value)
        if fields.pairs:
            query, passages = fields.pairs.pairs(file, row)
            return Document(line, _default_id(file, line), query, None, tuple(passages))
        text = _record_text(row, fields)
        if (not text or text.isspace()) and _minds_other_fields(fields):
            _refuse_text_elsewhere(row, fields)
        text = with_title(row, text) if fields.titled else text
        found = _id(row, fields.id, fields.id_label) if fields.wants_id else None
        extras = _extras(row, fields) if fields.kept else ()
        name = _default_id(file, line) if found is None else found
        return Document(line, name, text, None, extras)
    except Unusable as error:
        return BadRecord(line, str(error))


def _extras(row: dict[str, Any], fields: Fields) -> tuple[Any, ...]:
    values = (value_at(row, name) for name in fields.kept)
    return tuple(None if value is ABSENT or is_empty(value) else value for value in values)


def with_title(row: dict[str, Any], text: str) -> str:
    """Joined by a space, as BEIR and Tevatron give a passage to a model."""
    title = value_at(row, _TITLE)
    if not isinstance(title, str) or not title.strip() or text.startswith(f"{title}\n"):
        return text
    return f"{as_unicode(title)} {text}" if text else as_unicode(title)


def _default_id(file: InputFile, line: int) -> str:
    return DefaultId(as_unicode(f"{file.label}:{line}"))


def _minds_other_fields(fields: Fields) -> bool:
    return (fields.compared or not fields.is_named) and not fields.pairs


def _refuse_text_elsewhere(row: dict[str, Any], fields: Fields) -> None:
    layout = fields.layout(row)
    for name in (name for name in layout.others if "".join(leaves(row[name])).strip()):
        own = ",".join(layout.own)
        raise Unusable(
            f"{own!r} is empty, but the field {name!r} holds text; read that with "
            f"{fields.text_label} {name}, or both with {fields.text_label} {own},{name}"
        )


def _record_text(row: dict[str, Any], fields: Fields) -> str:
    label = fields.text_label
    if not (fields.more_texts or fields.compared or "," in fields.text):
        return field_text(row, fields.text, label)
    own, more, _, media, describes = fields.layout(row)
    about = media_of(row, media) if media and fields.compared else []
    if len(own) == 1 and not (more or about):
        return field_text(row, own[0], label)
    values = [(name, field_value(row, name, label)) for name in own]
    if len(own) == 1 and fields.text != SEVERAL and not is_chat(values[0][1]):
        values = [(own[0], field_text(row, own[0], label))]  # which refuses what is no text
    beside = [(name, row[name]) for name in more]
    if describes and len(values) == 1 and isinstance(values[0][1], str):
        text = described_text(values[0][1], beside, about)
    else:
        text = joined_text(values, beside, about)
    limits.check_record(len(text))
    return as_unicode(text)


def _list_with(row: dict[str, Any], name: str) -> str | None:
    """The field that holds a list of records, which have the field `name`."""
    for holder, inner in row.items():
        if isinstance(inner, list) and inner and value_at(inner[0], name) is not ABSENT:
            return holder
    return None


def field_value(row: dict[str, Any], name: str, label: str) -> object:
    if (value := value_at(row, name)) is ABSENT:
        if holder := _list_with(row, name):
            raise Unusable(
                f"no field {name!r}; if the records are in {holder!r}, save that list alone, "
                f"and otherwise pass {label} {holder}.0.{name}"
            )
        raise Unusable(f"no field {name!r}; choose one of {list(row)[:12]} with {label}")
    return value


def field_text(row: dict[str, Any], name: str, label: str) -> str:
    if type(text := row.get(name)) is not str:
        text = _as_text(field_value(row, name, label), name, label)
    limits.check_record(len(text))
    return as_unicode(text)


def _as_text(text: object, name: str, label: str) -> str:
    if is_empty(text):
        return ""
    if is_chat(text):
        return joined_text([(name, text)], [], [])
    if isinstance(text, bytes):
        text = text.decode(errors="surrogateescape")
    if isinstance(text, dict) and "0" in text:
        raise Unusable(f"field {name!r} is a whole column; in pandas, save with orient='records'")
    if isinstance(text, dict):
        example = f"{name}.{next(iter(text), 'text')}"
        raise Unusable(f"field {name!r} is not text; name a part, such as {label} {example}")
    if not isinstance(text, str):
        raise Unusable(f"field {name!r} is of type {type(text).__name__}, not text")
    return text


def _id(row: dict[str, Any], name: str | None, label: str) -> str | None:
    if type(value := row.get(name or DEFAULT_ID_FIELD)) is str and value.isascii():
        return value
    if name:
        value = field_value(row, name, label)
    elif is_empty(value := row.get(field_named(row, DEFAULT_ID_FIELD) or DEFAULT_ID_FIELD)):
        return None
    try:
        return as_id(value)
    except Unusable as error:
        raise Unusable(f"{error} (see {label})") from None
