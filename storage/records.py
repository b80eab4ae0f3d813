"""Corpus files as a stream of records."""

import codecs
import io
import json
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .errors import InputError, first_line
from .input_files import InputFile
from .nemo.datasets import open_dataset

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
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


class _Unusable(Exception):
    """Why one record cannot be used."""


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
    read = {"jsonl": _read_json_lines, "parquet": _read_parquet, "text": _read_text, "lines": _read_lines, "tokens": _read_tokens}[file.format]
    try:
        with file.path.open("rb") as raw:
            done = 0
            for record, position in read(file, raw, fields):
                yield record
                if position > done:
                    advance(position - done)
                    done = position
        advance(file.path.stat().st_size - done)
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read {file.path}: {first_line(error).rstrip('.')}. "
            "Repair the file or leave it out."
        ) from error


def _decompressed(raw: BinaryIO) -> Any:
    start = raw.read(4)
    raw.seek(0)
    for magic, compression in _COMPRESSIONS.items():
        if start.startswith(magic):
            return io.BufferedReader(pa.CompressedInputStream(raw, compression))
    return raw


def _decoded(raw: BinaryIO, newline: str | None) -> io.TextIOWrapper:
    stream = _decompressed(raw)
    if stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return io.TextIOWrapper(stream, "utf-16", newline=newline)
    # Stray bytes become lone surrogates, so that they spoil one record and not the file.
    return io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline=newline)


def _read_text(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    text = _decoded(raw, newline=None).read()
    yield _record(file, 1, {"id": file.label, "text": text}, Fields()), 0


def _read_lines(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    for number, line in enumerate(_decoded(raw, newline=None), start=1):
        yield _record(file, number, {"text": line.strip()}, Fields()), raw.tell()


def _read_tokens(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    dataset, read = open_dataset(file.path), 0
    for number in range(dataset.documents):
        tokens = dataset.document(number)
        read += tokens.nbytes
        yield Record(number, f"{file.label.removesuffix('.bin')}:{number}", "", tokens), read


def _read_json_lines(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    for number, line in enumerate(_decoded(raw, newline="\n"), start=1):
        if line.isspace():
            continue
        try:
            # Files joined with `cat` carry a byte-order mark at each seam.
            value = json.loads(line.lstrip("\ufeff").rstrip("\r\n"))
        except (ValueError, RecursionError) as error:
            detail = str(error).replace("line 1 ", "").partition(" (char")[0]
            record = BadRecord(number, f"not valid JSON ({detail}); write one object on each line")
        else:
            record = _record(file, number, value, fields)
        yield record, raw.tell()


def _read_parquet(file: InputFile, raw: BinaryIO, fields: Fields) -> _Positioned:
    source = _decompressed(raw)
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
            raise _Unusable(f"a {type(value).__name__}, not an object; write one on each line")
        text = _text(value, fields.text)
        found = _id(value, fields.id) if fields.wants_id else None
        return Record(line, _as_unicode(f"{file.label}:{line}" if found is None else found), text)
    except _Unusable as error:
        return BadRecord(line, str(error))


def _field(row: Mapping[str, object], name: str, flag: str) -> object:
    if name not in row:
        raise _Unusable(f"no field {name!r}; choose one of {list(row)[:12]} with {flag}")
    return row[name]


def _text(row: Mapping[str, object], name: str) -> str:
    text = _field(row, name, "--text-field")
    if text is None:
        return ""
    if isinstance(text, bytes):
        text = text.decode(errors="surrogateescape")
    if not isinstance(text, str):
        raise _Unusable(f"field {name!r} is of type {type(text).__name__}, not text")
    return _as_unicode(text)


def _id(row: Mapping[str, object], name: str | None) -> str | None:
    value = _field(row, name, "--id-field") if name else row.get(_DEFAULT_ID_FIELD)
    if value is None and not name:
        return None
    if value is None or isinstance(value, bool | list | dict):
        raise _Unusable(f"the id is {value!r:.40}; it must be text or a number (see --id-field)")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # pandas turns a column of integers with a gap into floats
    return value.hex() if isinstance(value, bytes) else str(value)


def _as_unicode(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise _Unusable(
            f"character {error.start + 1} is not valid Unicode; save the file as UTF-8"
        ) from None
    return text
