"""The document that a record holds, in whatever format it came."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..errors import InputError, Unusable
from . import limits
from .chats import is_chat
from .fields import ABSENT, as_id, as_object, field_named, is_empty, leaves, value_at
from .record_text import (
    SEVERAL,
    Layout,
    described_text,
    joined_text,
    layout_of,
    media_of,
    settled_text,
)
from .text_files import as_unicode

DEFAULT_ID_FIELD, TITLE_FIELD = "id", "title"
ID_FLAG = "--id-field"


class Document(NamedTuple):
    line: int  # from 1; the row in Parquet
    id: str | None  # None if it has none of its own
    text: str
    tokens: np.ndarray | None = None  # of a dataset that is already tokenised, with no `text`
    extras: tuple[Any, ...] = ()  # what it has in those of the `Fields`, or a query's passages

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


class File(Protocol):
    path: Path
    label: str


class PairLayout(Protocol):
    """How a record holds a query and its passages."""

    @property
    def names(self) -> tuple[str, ...]: ...

    def pairs(self, path: Path, row: dict[str, Any]) -> tuple[str, list[str | None]]: ...


@dataclass(frozen=True)
class Fields:
    text: str = "text"  # or several, with commas between
    id: str | None = None  # None: `id` where a record has one, else its file and line
    wants_id: bool = True
    text_flag: str = "--text-field"  # that chooses `text`, for messages
    split_at: str | None = None  # starts each of a file's sections; None: they are paragraphs
    kept: tuple[str, ...] = ()  # more fields to read, which a record may lack
    rank: str | None = None  # one more, which ranks the documents
    pairs: PairLayout | None = None  # which then reads each record
    table: Any = None  # the `Table` of a CSV or TSV file, if it is known
    titled: bool = False  # put any `title` before the text
    is_named: bool = False  # the user chose `text`
    more_texts: bool = False  # also read a task's usual fields, where a record has them
    compared: bool = False  # the texts will be compared, so media count and none may go unread
    made_of: bool = False  # keep the turns and fields that a text was joined from

    @property
    def extras(self) -> tuple[str, ...]:
        return (*self.kept, self.rank) if self.rank else self.kept

    def layout(self, names: Collection[str]) -> Layout:
        return layout_of(tuple(names), self.text, self.more_texts)

    @property
    def minds_other_fields(self) -> bool:
        return (self.compared or not self.is_named) and not self.pairs


def no_column(path: Path, field: str, flag: str, names: list[str]) -> InputError:
    return InputError(f"{path} has no column {field!r}. Choose one of {names} with {flag}.")


def settled_fields(fields: Fields, names: Collection[str]) -> Fields:
    """A file with no `text` may have its text under other usual names."""
    return replace(fields, text=settled_text(names)) if fields.text == "text" else fields


def as_record(file: File, line: int, value: object, fields: Fields) -> Document | BadRecord:
    try:
        row = as_object(value)
        if fields.pairs:
            query, passages = fields.pairs.pairs(file.path, row)
            name, text, extras = None, query, tuple(passages)
        else:
            text = _record_text(row, fields)
            if (not text or text.isspace()) and fields.minds_other_fields:
                _refuse_text_elsewhere(row, fields)
            text = with_title(row, text) if fields.titled else text
            name = _id(row, fields.id) if fields.wants_id else None
            extras = _extras(row, fields) if fields.extras else ()
        if name is None:
            as_unicode(file.label)  # of which its id will be made
        return Document(line, name, text, None, extras)
    except Unusable as error:
        return BadRecord(line, str(error))


def _extras(row: dict[str, Any], fields: Fields) -> tuple[Any, ...]:
    values = (value_at(row, name) for name in fields.extras)
    return tuple(None if value is ABSENT or is_empty(value) else value for value in values)


def with_title(row: dict[str, Any], text: str) -> str:
    """Joined by a space, as BEIR and Tevatron give a passage to a model."""
    title = value_at(row, TITLE_FIELD)
    if not isinstance(title, str) or not title.strip() or text.startswith(f"{title}\n"):
        return text
    return f"{as_unicode(title)} {text}" if text else as_unicode(title)


def _refuse_text_elsewhere(row: dict[str, Any], fields: Fields) -> None:
    layout = fields.layout(row)
    for name in (name for name in layout.others if "".join(leaves(row[name])).strip()):
        own = ",".join(layout.own)
        raise Unusable(
            f"{own!r} is empty, but the field {name!r} holds text; read that with "
            f"{fields.text_flag} {name}, or both with {fields.text_flag} {own},{name}"
        )


def _record_text(row: dict[str, Any], fields: Fields) -> str:
    flag = fields.text_flag
    if not (fields.more_texts or fields.compared or "," in fields.text):
        return field_text(row, fields.text, flag)
    own, more, _, media, describes = fields.layout(row)
    about = media_of(row, media) if media and fields.compared else []
    if len(own) == 1 and not (more or about):
        return field_text(row, own[0], flag)
    values = [(name, field_value(row, name, flag)) for name in own]
    if len(own) == 1 and fields.text != SEVERAL and not is_chat(values[0][1]):
        values = [(own[0], field_text(row, own[0], flag))]  # which refuses what is no text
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


def field_value(row: dict[str, Any], name: str, flag: str) -> object:
    if (value := value_at(row, name)) is ABSENT:
        if holder := _list_with(row, name):
            raise Unusable(
                f"no field {name!r}; if the records are in {holder!r}, save that list alone, "
                f"and otherwise pass {flag} {holder}.0.{name}"
            )
        raise Unusable(f"no field {name!r}; choose one of {list(row)[:12]} with {flag}")
    return value


def field_text(row: dict[str, Any], name: str, flag: str) -> str:
    if type(text := row.get(name)) is not str:
        text = _as_text(field_value(row, name, flag), name, flag)
    limits.check_record(len(text))
    return as_unicode(text)


def _as_text(text: object, name: str, flag: str) -> str:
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
        raise Unusable(f"field {name!r} is not text; name a part, such as {flag} {example}")
    if not isinstance(text, str):
        raise Unusable(f"field {name!r} is of type {type(text).__name__}, not text")
    return text


def _id(row: dict[str, Any], name: str | None) -> str | None:
    if type(value := row.get(name or DEFAULT_ID_FIELD)) is str and value.isascii():
        return value
    if name:
        value = field_value(row, name, ID_FLAG)
    elif is_empty(value := row.get(field_named(row, DEFAULT_ID_FIELD) or DEFAULT_ID_FIELD)):
        return None
    try:
        return as_id(value)
    except Unusable as error:
        raise Unusable(f"{error} (see {ID_FLAG})") from None
