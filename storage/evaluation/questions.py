"""Multiple-choice questions, and the rows that they are read from."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow.parquet as pq

from ..errors import InputError
from ..hashing import fingerprint
from ..text_files import Unusable, as_unicode, decoded

LETTERS = ("A", "B", "C", "D")
_HEADER_STARTS = {"question", "input", "prompt"}
_HEADER_ENDS = {"answer", "target", "label"}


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


def csv_questions(raw: BinaryIO, name: str, subject: str) -> Iterator[Question]:
    """The authors' layout: the question, four choices and a letter, with no header."""
    reader = csv.reader(decoded(raw, ""), strict=True)
    index = 0
    try:
        for cells in reader:
            if any(map(str.strip, cells)) and (index or not _is_header(cells)):
                if len(cells) < 6 or any(cells[6:]):
                    raise Unusable(
                        f"it has {len(cells)} cells, not a question, four choices and a letter"
                    )
                yield _question(subject, index, cells[0], cells[1:5], cells[5])
                index += 1
    except (Unusable, csv.Error) as error:
        raise InputError(f"{name}, line {reader.line_num}: {error}.") from error


def parquet_questions(raw: BinaryIO, name: str, subject: str | None) -> Iterator[Question]:
    """Hugging Face's layout. With no `subject`, each row names its own. Indexes are left 0."""
    table = pq.read_table(raw)
    needed = ["question", "choices", "answer", *([] if subject else ["subject"])]
    if missing := [column for column in needed if column not in table.column_names]:
        raise InputError(f"{name} has no column {missing[0]!r}, only {table.column_names}.")
    for number, row in enumerate(table.select(needed).to_pylist(), start=1):
        try:
            answer = row["answer"]
            letter = LETTERS[answer] if answer in range(len(LETTERS)) else answer
            yield _question(subject or row["subject"], 0, row["question"], row["choices"], letter)
        except Unusable as error:
            raise InputError(f"{name}, row {number}: {error}.") from error


def _is_header(cells: list[str]) -> bool:
    names = [cell.strip().lower() for cell in cells if cell.strip()]
    return names[0] in _HEADER_STARTS and names[-1] in _HEADER_ENDS


def _question(subject: Any, index: int, text: Any, choices: Sequence[Any], label: Any) -> Question:
    if not isinstance(choices, list) or len(choices) != len(LETTERS):
        raise Unusable("it does not have four choices")
    if not all(isinstance(part, str) for part in (subject, text, *choices)):
        raise Unusable("its subject, question and choices must all be text")
    if (letter := str(label).strip().upper()) not in LETTERS:
        raise Unusable(f"the answer is {label!r:.40}, not A, B, C or D")
    return Question(subject, index, as_unicode(text), tuple(map(as_unicode, choices)), letter)
