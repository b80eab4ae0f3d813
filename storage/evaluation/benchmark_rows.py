"""The rows of any benchmark's file, each with the line, row or item at which it stands."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import InputError, Unusable
from ..formats.columnar import open_table
from ..formats.delimited import Evidence, find_header, first_row
from ..formats.endings import plain_suffix
from ..formats.fields import as_object
from ..formats.json_files import json_values
from ..formats.streams import opened
from ..formats.text_files import decoded, lines_of

_BATCH_ROWS = 256

Judge = Callable[[list[str]], Evidence]
Numbered = tuple[int, dict[str, Any]]


def benchmark_rows(path: Path, judge: Judge) -> list[Numbered]:
    """`judge` tells a table's header. A text file has a question on each line."""
    rows = []
    with opened(path) as raw:
        for number, value in _values(path, raw, judge):
            try:
                rows.append((number, as_object(value)))
            except Unusable as error:
                raise InputError(f"{path}, record {number}: {error}.") from None
    if not rows:
        raise InputError(f"{path} holds no questions. Fetch it again, or remove it.")
    return rows


def _values(path: Path, raw: BinaryIO, judge: Judge) -> Iterator[tuple[int, Any]]:
    ending = plain_suffix(path)
    if ending in (".csv", ".tsv"):
        if (table := find_header(raw, judge)) is None:
            raise InputError(
                f"{path} has no header: it starts with {first_row(raw)}. Add a line that names "
                "its columns, such as question,answer."
            )
        return table.with_its_quoting(raw).rows(raw, path)
    if ending in (".parquet", ".pq", ".arrow", ".feather"):
        table = open_table(raw)
        batches = table.batches(table.schema.names, _BATCH_ROWS)
        return enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    if ending == ".txt":
        lines = enumerate(lines_of(decoded(raw, None)), 1)
        return ((n, {"question": line.strip()}) for n, line in lines if line.strip())
    return json_values(raw)
