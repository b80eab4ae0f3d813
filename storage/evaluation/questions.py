"""Multiple-choice questions, and the rows that they are read from."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from ..errors import InputError, Unusable
from ..hashing import fingerprint
from ..inputs.delimited import DELIMITERS, TITLE_ADVICE, Evidence, Table, find_header
from ..inputs.fields import plain
from ..inputs.parquet_files import ParquetTable
from ..inputs.text_files import as_unicode

LETTERS = ("A", "B", "C", "D")
_HEADER_STARTS = {"question", "input", "prompt"}
_HEADER_ENDS = {"answer", "target", "label", "correct answer", "correct_answer"}
_PARQUET_BATCH_ROWS = 256
_CHOICE = re.compile(r"(?:choice|option)?[ _]?([a-e0-5])")


@dataclass(frozen=True)
class Question:
    subject: str
    index: int
    text: str
    choices: tuple[str, ...]
    label: str  # the right letter

    @property
    def key(self) -> str:
        """Tells two editions' questions apart, though not by their spacing."""
        return fingerprint([part.split() for part in (self.text, *self.choices)], self.label)[:16]


def edition_of(questions: Sequence[Question]) -> str:
    return fingerprint([question.key for question in questions])


def csv_questions(raw: BinaryIO, name: str, subject: str) -> Iterator[Question]:
    """The authors' layout is the question, four choices and a letter, with no header."""
    table = find_header(raw, _judge) or _headless(raw)
    columns = _columns(table.names, name) if table.names else range(6)
    width = max(len(table.names), 6)
    for index, (line, cells) in enumerate(table.cells(raw, name)):
        try:
            if len(cells) <= max(columns) or any(cells[width:]):
                raise Unusable(
                    f"it has {len(cells)} cells, not a question, four choices and a letter"
                )
            text, *choices, label = (cells[column] for column in columns)
            yield _question(subject, index, text, choices, label)
        except Unusable as error:
            advice = "" if index or table.names else f" {TITLE_ADVICE}"
            raise InputError(f"{name}, line {line}: {error}.{advice}") from error


def _judge(names: list[str]) -> Evidence:
    """A question's own choices may be "input" and "label", but then its row ends in a letter."""
    if len(names) < 6 or _HEADER_STARTS.isdisjoint(names) or _HEADER_ENDS.isdisjoint(names):
        return None
    if sum(bool(_CHOICE.fullmatch(name)) for name in names) >= len(LETTERS):
        return "sure"
    return None if "".join(names[5:]).upper() in LETTERS else "named"


def _headless(raw: BinaryIO) -> Table:
    """The reading under which the first row ends in a bare letter."""
    for table in (Table(one, [], spaced=spaced) for spaced in (False, True) for one in DELIMITERS):
        with suppress(InputError, StopIteration):
            _, cells = next(table.cells(raw, ""))
            if "".join(cells[5:]).upper() in LETTERS:
                return table
    return Table(",", [])


def _columns(header: list[str], name: str) -> list[int]:
    """The choices are the columns named for their letters or numbers, or the four that are left."""
    names = list(map(plain, header))
    ends = [[n for n, one in enumerate(names) if one in s] for s in (_HEADER_STARTS, _HEADER_ENDS)]
    for role, (one, *more) in zip(("question", "answer"), ends, strict=True):
        if more:
            raise InputError(
                f"{name}: both {header[one]!r} and {header[more[0]]!r} could be the {role}. "
                "Rename one."
            )
    [first], [last] = ends
    others = [n for n, one in enumerate(names) if one and n not in (first, last)]
    named = sorted((m[1], n) for n in others if (m := _CHOICE.fullmatch(names[n])))
    choices = [n for _, n in named] if len(named) >= len(LETTERS) else others
    if len(choices) != len(LETTERS):
        raise InputError(f"{name} has the columns {header}. It needs four choices, named A to D.")
    return [first, *choices, last]


def parquet_questions(raw: BinaryIO, name: str, subject: str | None) -> Iterator[Question]:
    """Hugging Face's layout. With no `subject`, each row names its own. Indexes are left 0."""
    table = ParquetTable(raw)
    columns = {plain(column): column for column in table.schema.names}
    needed = ["question", "choices", "answer", *([] if subject else ["subject"])]
    if missing := [column for column in needed if column not in columns]:
        raise InputError(f"{name} has no column {missing[0]!r}, only {table.schema.names}.")
    batches = table.batches([columns[column] for column in needed], _PARQUET_BATCH_ROWS)
    renamed = (batch.rename_columns(list(map(plain, batch.schema.names))) for batch in batches)
    rows = (row for batch in renamed for row in batch.to_pylist())
    for number, row in enumerate(rows, start=1):
        try:
            answer = row["answer"]
            letter = LETTERS[answer] if answer in range(len(LETTERS)) else answer
            yield _question(subject or row["subject"], 0, row["question"], row["choices"], letter)
        except Unusable as error:
            raise InputError(f"{name}, row {number}: {error}.") from error


def _question(subject: Any, index: int, text: Any, choices: Sequence[Any], label: Any) -> Question:
    if not isinstance(choices, list) or len(choices) != len(LETTERS):
        raise Unusable("it does not have four choices")
    if not all(isinstance(part, str) for part in (subject, text, *choices)):
        raise Unusable("its subject, question and choices must all be text")
    if (letter := str(label).strip().upper()) not in LETTERS:
        raise Unusable(f"the answer is {label!r:.40}, not A, B, C or D")
    return Question(subject, index, as_unicode(text), tuple(map(as_unicode, choices)), letter)
