"""Corpus files as a stream of records."""

import io
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow.parquet as pq

from .errors import InputError
from .input_files import InputFile
from .nemo.datasets import open_dataset
from .text_files import Unusable, as_id, as_unicode, decoded, decompressed, opened, parse_json_line

_DEFAULT_ID_FIELD = "id"
_PARQUET_BATCH_ROWS = 256


class Record(NamedTuple):
    line: int  # from 1; the row in Parquet
    id: str
    text: str
    tokens: np.ndarray | None = None  # of a dataset that is already tokenised, with no `text`

    @property
    def size(self) -> int:
        """About its characters."""
        return len(self.text) if self.tokens is None else 4 * len(self.tokens)


class BadRecord(NamedTuple):
    line: int
    reason: str


@dataclass(frozen=True)
class Fields:
    text: str = "text"
    id: str | None = None  # None: `id` where a record has one, else its file and line
    wants_id: bool = True


_Positioned = Iterator[tuple[Record | BadRecord, int]]  # with the bytes of the file read so far


def place(file: InputFile, line: int) -> str:
    """Where a record stands, for a message."""
    if file.format == "text":
        return str(file.path)
    unit = {"parquet": "row", "tokens": "document"}.get(file.format, "line")
    return f"{file.path}, {unit} {line}"


def read_records(
    file: InputFile, fields: Fields, advance: Callable[[int], None]
) -> Generator[Record | BadRecord, None, None]:
    """Stream a file's records, and tell `advance` how many of its bytes have been read."""
    read = {
        "jsonl": _read_json_lines,
        "parquet": _read_parquet,
        "text": _read_text,
        "lines": _read_lines,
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
    text = decoded(raw, newline=None).read()
    yield _record(file, 1, {"id": file.label, "text": text}, Fields()), 0


def _read_lines(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    for number, line in enumerate(decoded(raw, newline=None), start=1):
        yield _record(file, number, {"text": line.strip()}, Fields()), raw.tell()


def _read_tokens(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    dataset, read = open_dataset(file.path), 0
    for number in range(dataset.documents):
        tokens = dataset.document(number)
        read += tokens.nbytes
        yield Record(number, f"{file.label.removesuffix('.bin')}:{number}", "", tokens), read


def _read_json_lines(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    for number, line in enumerate(decoded(raw, newline="\n"), start=1):
        if line.isspace():
            continue
        try:
            value = parse_json_line(line)
        except Unusable as error:
            record = BadRecord(number, str(error))
        else:
            record = _record(file, number, value, fields)
        yield record, raw.tell()


def _read_parquet(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    source = decompressed(raw)
    # Parquet is read from its end, which a compressed stream cannot seek.
    source = source if source is raw else io.BytesIO(source.read())
    table = pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
    names = table.schema_arrow.names
    for flag, field in (("--text-field", fields.text), ("--id-field", fields.id)):
        if field is not None and field not in names:
            raise InputError(
                f"{file.path} has no column {field!r}. Choose one of {names} with {flag}."
            )
    columns = [name for name in names if name in (fields.text, fields.id or _DEFAULT_ID_FIELD)]
    batches = table.iter_batches(_PARQUET_BATCH_ROWS, columns=columns, use_threads=False)
    rows = (row for batch in batches for row in batch.to_pylist())
    size, count = file.path.stat().st_size, table.metadata.num_rows
    for number, row in enumerate(rows, start=1):
        yield _record(file, number, row, fields), size * number // count


def _record(file: InputFile, line: int, value: object, fields: Fields) -> Record | BadRecord:
    try:
        if not isinstance(value, dict):
            raise Unusable(f"a {type(value).__name__}, not an object; write one on each line")
        text = _text(value, fields.text)
        found = _id(value, fields.id) if fields.wants_id else None
        return Record(line, as_unicode(f"{file.label}:{line}" if found is None else found), text)
    except Unusable as error:
        return BadRecord(line, str(error))


def _field(row: Mapping[str, object], name: str, flag: str) -> object:
    if name not in row:
        raise Unusable(f"no field {name!r}; choose one of {list(row)[:12]} with {flag}")
    return row[name]


def _text(row: Mapping[str, object], name: str) -> str:
    text = _field(row, name, "--text-field")
    if text is None:
        return ""
    if isinstance(text, bytes):
        text = text.decode(errors="surrogateescape")
    if not isinstance(text, str):
        raise Unusable(f"field {name!r} is of type {type(text).__name__}, not text")
    return as_unicode(text)


def _id(row: Mapping[str, object], name: str | None) -> str | None:
    value = _field(row, name, "--id-field") if name else row.get(_DEFAULT_ID_FIELD)
    if value is None and not name:
        return None
    try:
        return as_id(value)
    except Unusable as error:
        raise Unusable(f"{error} (see --id-field)") from None
