"""The formats of a corpus, each with the functions that read it and write it again."""

from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import pyarrow as pa

from ..errors import InputError
from ..nemo.datasets import open_dataset
from . import columnar, delimited, json_files, parquet_files, plain_text
from .documents import Document
from .plain_records import Found
from .shapes import Edits, Records, Shape
from .source import Source, Span
from .spelled import write_spelled


class Format(NamedTuple):
    read: Callable[[Source], Iterator[Found]]
    # Raises `Unusable` for an edit that the format cannot hold.
    copy: Callable[[Source, Edits], Iterator[Records]]
    write: Callable[[IO[bytes], Shape, Iterator[pa.RecordBatch]], str] = write_spelled
    unit: str = "line"  # what its records' numbers count
    cut: Callable[[Source, int], list[Span]] | None = None
    has_fields: bool = True


def _read_tokens(source: Source) -> Iterator[Document]:
    dataset, source.position = open_dataset(source.path), 0
    for number in range(dataset.documents):
        source.position += (tokens := dataset.document(number)).nbytes
        yield Document(number, f"{source.label.removesuffix('.bin')}:{number}", "", tokens)


def _copy_tokens(source: Source, edits: Edits) -> Iterator[Records]:
    raise InputError(f"{source.path} holds tokens. Name the text that they were made from.")


FORMATS = {
    "jsonl": Format(json_files.read, json_files.copy, cut=json_files.cut),
    "parquet": Format(columnar.read, columnar.copy, columnar.write, "row", parquet_files.cut),
    "arrow": Format(columnar.read, columnar.copy, columnar.write, "row"),
    "table": Format(delimited.read, delimited.copy),
    "text": Format(plain_text.read_file, plain_text.copy_file, has_fields=False),
    "lines": Format(plain_text.read_lines, plain_text.copy_lines, has_fields=False),
    "sections": Format(plain_text.read_sections, plain_text.copy_sections, has_fields=False),
    "wiki": Format(plain_text.read_wiki, plain_text.copy_wiki, has_fields=False),
    "tokens": Format(_read_tokens, _copy_tokens, unit="document", has_fields=False),
}
