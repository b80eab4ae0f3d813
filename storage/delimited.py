"""CSV and TSV as spreadsheets save them: any usual delimiter, and perhaps a title above."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, BinaryIO

from . import limits
from .errors import InputError
from .field_names import plain
from .field_values import Unusable
from .text_files import decoded, lines_of

DELIMITERS = "\t,;|"
TITLE_ADVICE = "If that row is a title, leave an empty line below it."
_TITLE_LINES = 30

csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_CHARACTERS))


@dataclass(frozen=True)
class Table:
    delimiter: str
    names: list[str]
    header_line: int = 0  # none
    quoted: bool = True
    spaced: bool = False  # typed by hand, with a space after each delimiter

    def cells(self, raw: BinaryIO, name: object) -> Iterator[tuple[int, list[str]]]:
        """The rows below the header that hold anything, each with its first line."""
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        lines = islice(lines_of(decoded(raw, "")), self.header_line, None)
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=quoting,
            skipinitialspace=self.spaced,
            strict=True,
        )
        line = self.header_line + 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield line, cells
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{name}, line {line}: {error}. Check its quotes.") from error

    def rows(self, raw: BinaryIO, name: object) -> Iterator[tuple[int, dict[str, str] | Unusable]]:
        names = [plain(one) for one in self.names]
        while names and not names[-1]:
            names.pop()
        for line, cells in self.cells(raw, name):
            if any(cells[len(names) :]) or (len(cells) < len(names) and self.quoted):
                yield line, Unusable(f"it has {len(cells)} cells under {len(names)} columns")
            elif list(map(plain, cells[: len(names)])) != names:  # joined files repeat the header
                yield line, {n: cell for n, cell in zip(names, cells, strict=False) if n}

    def with_its_quoting(self, raw: BinaryIO) -> "Table":
        """Many programs write TSV with no quoting, and then a cell may begin with a quote."""
        if self.delimiter == "\t":
            try:
                for _ in self.cells(raw, ""):
                    pass
            except InputError:
                bare = replace(self, quoted=False)
                if all(len(cells) == len(self.names) for _, cells in bare.cells(raw, "")):
                    return bare
        return self


def find_header(raw: BinaryIO, is_header: Callable[[set[str]], bool]) -> Table | None:
    above: list[Table] = []
    for number, line in enumerate(islice(lines_of(decoded(raw, "")), _TITLE_LINES), start=1):
        readings = _readings(line, number)
        for table in readings:
            if is_header(set(map(plain, table.names))):
                # A row of data may well have a cell that says "text" or "article".
                return None if any(_is_row_of(one, table) for one in above) else table
        above = above + readings if line.strip(DELIMITERS + " \r\n") else []
    return None


def _is_row_of(line: Table, table: Table) -> bool:
    """Unlike a title, it has the same form and fills most of the columns."""
    forms = {(one.delimiter, one.spaced, len(one.names)) for one in (line, table)}
    return len(forms) == 1 and sum(map(bool, line.names)) > max(len(table.names) / 2, 1)


def first_row(raw: BinaryIO) -> list[str]:
    """To show in a message."""
    line = next((line for line in lines_of(decoded(raw, "")) if line.strip()), "")
    return [name[:40] for name in _readings(line, 0)[0].names[:20]]


def _readings(line: str, number: int) -> list[Table]:
    """With the most cells first. One column is taken as CSV."""
    line = line[: 1 << 16].rstrip("\r\n")
    present = [delimiter for delimiter in DELIMITERS if delimiter in line] or [","]
    tables = []
    for delimiter in present:
        spaced = 0 < line.count(delimiter) == line.count(f"{delimiter} ")
        names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=spaced), [])
        tables.append(Table(delimiter, names, number, spaced=spaced))
    return sorted(tables, key=lambda table: -len(table.names))
