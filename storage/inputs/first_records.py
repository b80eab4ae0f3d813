"""The first records of a file, from which to tell what its fields are."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, BinaryIO
from unicodedata import east_asian_width

import pyarrow as pa

from ..errors import InputError, Unusable
from ..formats.columnar import open_table
from ..formats.delimited import Evidence, Table, find_header, headerless_readings
from ..formats.fields import ABSENT, as_object, is_empty, value_at
from ..formats.json_files import json_values
from .finding import InputFile

_RECORDS = 64
_WORDS_OF_A_NAME, _LETTERS_OF_A_NAME = 3, 40

IsName = Callable[[str], bool]


@dataclass(frozen=True)
class FirstRecords:
    file: InputFile
    names: list[str]  # in their order
    rows: list[dict[str, Any]]
    table: Table | None = None
    is_headerless: bool = False  # and then the names are "column 1" and so on
    header_in_doubt: bool = False  # it might as well be a record
    classes: dict[str, list[str]] = field(default_factory=dict)  # what a field's numbers stand for
    fault: str = ""  # of the first record that is left out

    def values(self, name: str) -> list[Any]:
        """Those that are filled."""
        found = (value_at(row, name) for row in self.rows)
        return [one for one in found if not (one is ABSENT or is_empty(one) or one in ("", []))]


def first_records(file: InputFile, is_name: IsName, headerless: bool = False) -> FirstRecords:
    """`is_name` knows the names that a header may have. Plain text has no records."""
    with file.opened() as raw:
        if file.format == "jsonl":
            return _of_json(file, raw)
        if file.format in ("parquet", "arrow"):
            table = open_table(raw)
            batch = next(table.batches(table.schema.names, _RECORDS), None)
            rows = batch.to_pylist() if batch else []
            return FirstRecords(file, table.schema.names, rows, classes=_classes(table.schema))
        if file.format == "table":
            return _of_table(file, raw, is_name, headerless)
    return FirstRecords(file, [], [])


def _of_json(file: InputFile, raw: BinaryIO) -> FirstRecords:
    rows, fault = [], ""
    for number, value in islice(json_values(raw), _RECORDS):
        try:
            rows.append(as_object(value))
        except Unusable as error:
            fault = fault or f"Its record {number} is {error}"
    return FirstRecords(file, list({name: 0 for row in rows for name in row}), rows, fault=fault)


def _classes(schema: pa.Schema) -> dict[str, list[str]]:
    """As `datasets` stores the names of a `ClassLabel`."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: one["names"] for name, one in features.items() if "names" in one}
    return {}


def _of_table(file: InputFile, raw: BinaryIO, is_name: IsName, headerless: bool) -> FirstRecords:
    table = _first_row(raw, is_name)
    top, below = [name.strip() for name in table.names], _cells(raw, table)
    is_header = not headerless and _is_header(top, below, is_name)
    if is_header is False:
        top, below = [f"column {n}" for n in range(1, len(top) + 1)], [top, *below]
        table = replace(table, names=top, header_line=table.header_line - 1)
    rows = [dict(zip(top, cells, strict=False)) for cells in below]
    return FirstRecords(file, top, rows, table, is_header is False, is_header is None)


def _first_row(raw: BinaryIO, is_name: IsName) -> Table:
    """Below any title. Prose has more commas than its file has tabs, but never as evenly."""
    for table in (readings := headerless_readings(raw)):
        rows = list(_numbered_cells(raw, table))
        even = [(line, cells) for line, cells in rows if len(cells) == len(table.names)]
        if _is_row(table.names) and 2 * len(even) > len(rows):
            headers = (row for row in even[:3] if sum(map(is_name, row[1])) > 1)
            if (found := next(headers, even[0])) is even[0] or not any(map(is_name, table.names)):
                return replace(table, header_line=found[0], names=found[1])
            return replace(table, header_line=even[0][0])
    found = find_header(raw, lambda names: _evidence(names, is_name))
    return found or replace(readings[0], header_line=1)


def _evidence(names: list[str], is_name: IsName) -> Evidence:
    return "sure" if sum(map(is_name, names)) > 1 else "guess" if _is_row(names) else None


def _is_row(cells: list[str]) -> bool:
    return sum(bool(cell.strip()) for cell in cells) > 1  # a title fills one cell


def _cells(raw: BinaryIO, table: Table) -> list[list[str]]:
    return [cells for _, cells in _numbered_cells(raw, table)]


def _numbered_cells(raw: BinaryIO, table: Table) -> list[tuple[int, list[str]]]:
    for quoted in (True, False):
        with suppress(InputError):  # a quote that opens a cell, and never closes it
            return list(islice(replace(table, quoted=quoted).cells(raw, ""), _RECORDS))
    return []


def _is_header(top: list[str], below: list[list[str]], is_name: IsName) -> bool | None:
    """None if it looks like the rows below, and like names too."""
    filled = list(filter(None, top))
    if known := sum(map(is_name, filled)):
        return known > 1 or not _has_prose(top) or None
    if filled == list(map(str, range(len(filled)))) and any(map(_has_prose, below)):
        return True  # as pandas names columns
    if _has_prose(top) or any(cell.lstrip("-").replace(".", "").isdecimal() for cell in filled):
        return False
    if all(map(_has_prose, below)):
        return True
    if all(is_code(cell) for cells in (filled, *below) for cell in cells):
        return False
    is_terse = not any(" " in cell for cell in filled)
    return (is_terse and all(" " in "".join(map(str.strip, cells)) for cells in below)) or None


def is_code(cell: str) -> bool:
    return cell.isascii() and " " not in cell.strip() and any(map(str.isdigit, cell))


def _has_prose(cells: list[str]) -> bool:
    """More than a name would be. A wide character, as in Chinese, is about half a word."""
    return any(
        len(cell.split()) > _WORDS_OF_A_NAME
        or len(cell) + 3 * sum(east_asian_width(one) == "W" for one in cell) > _LETTERS_OF_A_NAME
        for cell in cells
    )
