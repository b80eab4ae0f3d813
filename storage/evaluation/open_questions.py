"""Any benchmark's questions, from a table with a column for them and perhaps one for answers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Self

from ..errors import InputError, Unusable
from ..inputs.arrow_files import open_table
from ..inputs.chats import chat_text, is_chat
from ..inputs.delimited import Evidence, find_header, first_row
from ..inputs.fields import ABSENT, is_empty, plain, value_at
from ..inputs.finding import plain_suffix
from ..inputs.json_files import as_object, json_values
from ..inputs.streams import opened
from ..inputs.text_files import as_unicode, decoded, lines_of
from .questions import Question

# In the order in which they are preferred.
_QUESTIONS = "question", "prompt", "problem", "instruction", "input", "query", "ctx", "goal"
_QUESTIONS += "question_stem", "sentence", "text"
_CHOICES = "choices", "options", "endings"
_ANSWERS = *_CHOICES, "answer", "answers", "solution", "canonical_solution", "target", "output"
_ANSWERS += "response", "completion"
_INNER = "text", "value"  # as in SQuAD's and TriviaQA's answers
_BATCH_ROWS = 256

_Rows = Iterator[tuple[str, Any]]  # each with its place


@dataclass(frozen=True)
class QuestionFields:
    question: str | None
    answer: str | None
    question_label: str  # what messages call the two settings
    answer_label: str

    def settled(self, names: list[str]) -> Self:
        usual = set(map(plain, names)) - {plain(self.question or ""), plain(self.answer or "")}
        question = self.question or next((name for name in _QUESTIONS if name in usual), None)
        answer = self.answer or next((name for name in _ANSWERS if name in usual), None)
        return replace(self, question=question, answer=answer)


def open_questions(
    path: Path, subject: str, fields: QuestionFields
) -> tuple[list[Question], QuestionFields]:
    """An answer stands as the only choice. Also returns the fields that were read."""
    questions: list[Question] = []
    with opened(path) as raw:
        for place, value in _rows(path, raw, fields):
            try:
                row = as_object(value)
                fields = fields if questions else fields.settled(list(row))
                questions.append(_question(row, subject, len(questions), fields))
            except Unusable as error:
                raise InputError(f"{path}, {place}: {error}.") from None
    if not questions:
        raise InputError(f"{path} holds no questions. Fetch it again, or remove it.")
    return questions, fields


def _rows(path: Path, raw: BinaryIO, fields: QuestionFields) -> _Rows:
    ending = plain_suffix(path)
    if ending in (".csv", ".tsv"):
        return _table_rows(path, raw, fields)
    if ending in (".parquet", ".pq", ".arrow", ".feather"):
        table = open_table(raw)
        batches = table.batches(table.schema.names, _BATCH_ROWS)
        rows = (row for batch in batches for row in batch.to_pylist())
        return ((f"row {number}", row) for number, row in enumerate(rows, 1))
    if ending == ".txt":
        lines = enumerate(lines_of(decoded(raw, None)), 1)
        return ((f"line {n}", {"question": line.strip()}) for n, line in lines if line.strip())
    return ((f"record {number}", value) for number, value in json_values(raw))


def _table_rows(path: Path, raw: BinaryIO, fields: QuestionFields) -> _Rows:
    def judge(names: list[str]) -> Evidence:
        found = fields.settled(names)
        if plain(found.question or "") not in filter(None, names):
            return None
        if plain(found.answer or "") in filter(None, names):
            return "sure"
        return "named" if fields.question else "guess"

    if (table := find_header(raw, judge)) is None:
        lack = f"column {fields.question!r}" if fields.question else "column for the question"
        advice = f"Choose one of {first_row(raw)} with {fields.question_label}."
        raise InputError(f"{path} has no {lack}. {advice}")
    return ((f"line {line}", row) for line, row in table.with_its_quoting(raw).rows(raw, path))


def _question(row: dict[str, Any], subject: str, index: int, fields: QuestionFields) -> Question:
    def texts(name: str | None, label: str) -> list[str]:
        if not name or (value := value_at(row, name)) is ABSENT:
            lack = f"field {name!r}" if name else "field for the question"
            raise Unusable(f"no {lack}; choose one of {list(row)[:12]} with {label}")
        return _texts(value, name, label)

    text = "\n".join(texts(fields.question, fields.question_label))
    answers = texts(fields.answer, fields.answer_label) if fields.answer else []
    # Any other list gives one answer in several forms.
    are_choices = not set(_CHOICES).isdisjoint(plain(fields.answer or "").split("."))
    return Question(subject, index, text, tuple(answers if are_choices else answers[:1]), "")


def _texts(value: Any, name: str, label: str) -> list[str]:
    if is_empty(value):
        return []
    if value and is_chat(value) and "role" in value[0]:
        value = chat_text(value)
    if isinstance(value, dict):
        if (inner := next((key for key in _INNER if key in value), None)) is None:
            example = f"{name}.{next(iter(value), 'text')}"
            raise Unusable(f"field {name!r} is not text; name a part, such as {label} {example}")
        return _texts(value[inner], name, label)
    if isinstance(value, list):
        return [text for one in value for text in _texts(one, name, label)]
    return [
        as_unicode(value.decode(errors="surrogateescape") if type(value) is bytes else str(value))
    ]
