"""Which fields of a file hold the query, the positive and the label: by names, then by places."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ....storage.curation.first_records import FirstRecords, first_records, is_code
from ....storage.errors import InputError, Unusable
from ....storage.inputs.fields import plain, value_at
from ....storage.inputs.finding import InputFile
from . import names
from .labels import Labels, as_number, is_yes_or_no
from .layout import POSITIVE_FLAG, QUERY_FLAG, Layout, items_of
from .names import is_a
from .settings import NegativesSettings

_NO_LABELS = "none"
_TOP_GRADE = 10


def sample_pairs(file: InputFile, settings: NegativesSettings) -> FirstRecords:
    if file.format not in ("jsonl", "parquet", "table"):
        raise InputError(f"{file.path} has no fields. Pairs need JSON, Parquet, Arrow, CSV or TSV.")
    given = [plain(one) for one in (settings.query_field, settings.positive_field) if one]
    named = [one for one in given if not one.isdecimal()]
    first = first_records(file, lambda name: names.is_usual(name) or plain(name) in named)
    if first.header_in_doubt and len(named) < len(given):
        return first_records(file, names.is_usual, headerless=True)
    if first.header_in_doubt:
        raise InputError(
            f"The first line of {file.path} could be its header or a pair. If it is the header, "
            f"choose among {_listed(first.names)} with {QUERY_FLAG} and {POSITIVE_FLAG}. If it is "
            f"a pair, give the columns' numbers: {QUERY_FLAG} 1 {POSITIVE_FLAG} 2."
        )
    return first


def understand(first: FirstRecords, settings: NegativesSettings, like: Layout | None) -> Layout:
    """`like` is the layout of the file before, whose names count before this one's places."""
    for name in (one for one in first.names if one and first.table):
        if list(map(plain, first.names)).count(plain(name)) > 1 and names.is_usual(name):
            raise InputError(f"{first.file.path} has the column {name!r} twice. Remove one.")
    given = [_given(first, one) for one in (settings.query_field, settings.positive_field)]
    if like and not first.is_headerless and {like.query, like.positive} <= set(first.names):
        query, positive = like.query, like.positive
    elif first.is_headerless:
        query, positive = _by_columns(first, *given)
    else:
        query, positive = _by_names(first, *given)
    layout = Layout(query, positive, *_are_ids(first, query, positive, settings))
    return _labelled(layout, first, settings)


def _given(first: FirstRecords, name: str | None) -> str | None:
    """A table's column may be given by its number."""
    if not name or name in first.names or first.file.format == "jsonl":
        return name
    if first.table and name.isdecimal() and 0 < int(name) <= len(first.names):
        return first.names[int(name) - 1]
    if {plain(name), plain(name.partition(".")[0])}.isdisjoint(map(plain, first.names)):
        raise InputError(f"{first.file.path} has no column {name!r}. {_advice(first)}")
    return name


def _by_place(first: FirstRecords, *given: str | None) -> list[str | None]:
    free = (name for name in first.names if plain(name) not in map(plain, filter(None, given)))
    return [one or next(free, None) for one in given]


def _by_columns(first: FirstRecords, query: str | None, positive: str | None) -> tuple[str, str]:
    if not (query or positive) and _is_trec(first):
        return first.names[0], first.names[2]
    one, other = _by_place(first, query, positive)
    if not (one and other) or one == other:
        raise _lack(first)
    codes = [_holds_codes(first, name) for name in first.names]
    if not (query and positive) and _holds_codes(first, one) and not all(codes):
        raise _doubt(first, "query and which the positive")
    return one, other


def _is_trec(first: FirstRecords) -> bool:
    """Its qrels have a query, a round that is always 0, a passage and a grade."""
    return len(first.names) == 4 and set(first.values(first.names[1])) <= {"0", "Q0"}


def _by_names(first: FirstRecords, query: str | None, positive: str | None) -> tuple[str, str]:
    placed = _by_place(first, query, positive)
    taken = [plain(one) for one in (query, positive) if one]
    free = [name for name in first.names if plain(name) not in taken]
    texts = [name for name in free if _may_be_text(first, name)]
    query = query or _named(first, texts, [names.QUERY], placed[0], "query")
    texts = [name for name in texts if name != query]
    if not positive:
        usual = [names.BESIDE_A_QUERY if query else names.PASSAGE, names.ANSWERS]
        positive = _named(first, free, [names.POSITIVE, names.POSITIVE_ID], placed[1], "positive")
        positive = positive or _named(first, texts, usual, placed[1], "positive")
        if positive and query == placed[0] and _is_outweighed(first, positive, placed[1], texts):
            raise _doubt(first, "positive")
    texts = [name for name in texts if name != positive]
    if not (query and positive):
        ids = [name for name in free if name not in (query, positive)]
        query_id = _named(first, ids, [names.QUERY_ID], None, "query")
        passage_id = _named(first, ids, [names.PASSAGE_ID], None, "positive")
        if len(texts) < (not query) + (not positive):
            query, positive = query or query_id, positive or passage_id
    is_choice = len(texts) > (not query) + (not positive) > 0
    others = iter(texts)
    query, positive = query or next(others, None), positive or next(others, None)
    if not (query and positive) or plain(query) == plain(positive):
        raise _lack(first)
    if is_choice and [query, positive] != placed:
        raise _doubt(first, "query and which the positive")
    return query, positive


def _named(
    first: FirstRecords,
    among: list[str],
    patterns: Sequence[re.Pattern[str]],
    placed: str | None,
    role: str,
) -> str | None:
    """By the first pattern that fits. Of several such fields, only a place can pick one."""
    for pattern in patterns:
        if len(found := [name for name in among if is_a(pattern, name)]) == 1:
            return found[0]
        if found and placed not in found:
            raise _doubt(first, role)
        if found:
            return placed
    return None


def _is_outweighed(first: FirstRecords, named: str, placed: str | None, texts: list[str]) -> bool:
    """As `answer` is in `question, evidence, answer`."""
    if placed not in texts or is_a(names.POSITIVE, named) or not is_a(names.BESIDE_A_QUERY, named):
        return False
    own, other = (sum(len(str(one)) for one in first.values(name)) for name in (named, placed))
    return other > own and not is_a(names.ANSWERS, placed)


def _may_be_text(first: FirstRecords, name: str) -> bool:
    if any(is_a(one, name) for one in (names.NO_TEXT, names.NEGATIVE, *names.LABELS)):
        return False
    values = first.values(name)
    return names.is_usual(name) or not values or any(as_number(one) is None for one in values)


def _items(first: FirstRecords, name: str) -> list[Any]:
    return [item for value in first.values(name) for item in items_of(value)]


def _holds_codes(first: FirstRecords, name: str) -> bool:
    items = _items(first, name)
    return bool(items) and all(isinstance(one, str | int) and is_code(str(one)) for one in items)


def _are_ids(
    first: FirstRecords, query: str, positive: str, settings: NegativesSettings
) -> tuple[bool, bool]:
    query_is_id = bool(settings.queries) or is_a(names.QUERY_ID, query)
    query_is_id |= first.is_headerless and _holds_codes(first, query)
    may_be = query_is_id or (bool(settings.corpus) and is_a(names.POSITIVE, positive))
    by_name = is_a(names.POSITIVE_ID, positive) or is_a(names.PASSAGE_ID, positive)
    has_words = any(" " in str(one).strip() for one in _items(first, positive))
    by_values = may_be and _holds_codes(first, positive)
    return query_is_id, by_name or by_values or (bool(settings.queries) and not has_words)


def has_titles(first: FirstRecords, layout: Layout) -> bool:
    items = _items(first, layout.positive)
    return any(isinstance(one, dict) and bool(one.get("title")) for one in items)


def _labelled(layout: Layout, first: FirstRecords, settings: NegativesSettings) -> Layout:
    if plain(settings.label_field or "") == _NO_LABELS:
        return layout
    inside = [
        name for item in _items(first, layout.positive) if type(item) is dict for name in item
    ]
    name = settings.label_field if settings.label_field in inside else None
    name = name or _given(first, settings.label_field) or _label_field(layout, first, inside)
    is_explained = settings.min_label is not None or settings.positive_label is not None
    if name is None and is_explained:
        raise InputError(f"{first.file.path} has no usual field of labels. Name --label-field.")
    if name is None:
        return layout
    in_passages = name in inside and name not in first.names
    classes = tuple(first.classes.get(name, ()))
    labels = Labels(name, in_passages, classes, settings.min_label, settings.positive_label)
    layout, values = replace(layout, labels=labels), []
    for row in first.rows:
        with suppress(Unusable):  # the reader says where
            values += layout.label_values(row, items_of(value_at(row, layout.positive)))
    labels.check(values := [one for one in values if one not in (None, "")], first.file.path)
    # Sets of premises disagree on whether entailment is 0 or 1.
    is_bare = not (classes or is_explained) and any(as_number(one) is not None for one in values)
    if is_bare and plain(layout.query) == "premise":
        raise labels.doubt(values, first.file.path)
    return layout


def _label_field(layout: Layout, first: FirstRecords, inside: list[str]) -> str | None:
    others = [name for name in first.names if name not in layout.names and first.values(name)]
    if first.is_headerless:
        return _label_column(layout, first, others)
    if is_a(names.POSITIVE, layout.positive):
        if any(is_a(names.NEGATIVE, name) for name in first.names):
            return None  # any score is of the triplet
        inside = []  # a retriever's scores, as DPR's passages have
    found = (name for one in names.LABELS for name in (*others, *inside) if is_a(one, name))
    return next(found, None)


def _label_column(layout: Layout, first: FirstRecords, others: list[str]) -> str | None:
    """After two ids, a column of numbers may also be the ids of negatives."""
    for name in reversed(others):
        if all(map(is_yes_or_no, values := first.values(name))):
            return name
        numbers = [as_number(one) for one in values]
        is_score = name == first.names[-1] and None not in numbers
        if is_score and (not layout.positive_is_id or max(filter(None, numbers)) <= _TOP_GRADE):
            return name
    return None


def _listed(fields: list[str]) -> list[str]:
    return [name[:40] for name in fields[:12]]


def _advice(first: FirstRecords) -> str:
    if first.is_headerless:
        return f"It has no header, so give {QUERY_FLAG} and {POSITIVE_FLAG} a column's number."
    return f"Choose among {_listed(first.names)} with {QUERY_FLAG} and {POSITIVE_FLAG}."


def _doubt(first: FirstRecords, role: str) -> InputError:
    return InputError(f"{first.file.path}: unclear which field is the {role}. {_advice(first)}")


def _lack(first: FirstRecords) -> InputError:
    needs = f"{first.file.path} needs a field for the query and another for the positive."
    if not first.names:
        return InputError(f"{needs} {first.fault or 'It has no records'}.")
    if first.file.path.name.startswith(("queries", "corpus")):
        return InputError(f"{needs} If the pairs are ids, name their file: qrels/train.tsv.")
    return InputError(f"{needs} {_advice(first)}")
