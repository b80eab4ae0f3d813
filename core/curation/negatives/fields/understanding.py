"""The layout of a file of pairs, from its first records: its fields, ids and labels."""

from contextlib import suppress
from dataclasses import replace

from .....storage.errors import InputError, Unusable
from .....storage.formats.corpus_formats import FORMATS
from .....storage.formats.fields import plain, value_at
from .....storage.inputs.finding import InputFile
from .....storage.inputs.first_records import FirstRecords, first_records
from ..settings import NegativesSettings
from . import names
from .field_choice import choose_fields, given_field, holds_codes, items_in, listed
from .labels import Labels, as_number, is_yes_or_no
from .layout import POSITIVE_FLAG, QUERY_FLAG, Layout, items_of
from .names import is_a

_NO_LABELS = "none"
_TOP_GRADE = 10


def sample_pairs(file: InputFile, settings: NegativesSettings) -> FirstRecords:
    if not FORMATS[file.format].has_fields:
        raise InputError(f"{file.path} has no fields. Pairs need JSON, Parquet, Arrow, CSV or TSV.")
    given = [plain(one) for one in (settings.query_field, settings.positive_field) if one]
    named = [one for one in given if not one.isdecimal()]
    first = first_records(file, lambda name: names.is_usual(name) or plain(name) in named)
    if first.header_in_doubt and len(named) < len(given):
        return first_records(file, names.is_usual, headerless=True)
    if first.header_in_doubt:
        raise InputError(
            f"The first line of {file.path} could be its header or a pair. If it is the header, "
            f"choose among {listed(first.names)} with {QUERY_FLAG} and {POSITIVE_FLAG}. If it is "
            f"a pair, give the columns' numbers: {QUERY_FLAG} 1 {POSITIVE_FLAG} 2."
        )
    return first


def understand(first: FirstRecords, settings: NegativesSettings, like: Layout | None) -> Layout:
    """`like` is the layout of the file before, whose names count before this one's places."""
    for name in (one for one in first.names if one and first.table):
        if list(map(plain, first.names)).count(plain(name)) > 1 and names.is_usual(name):
            raise InputError(f"{first.file.path} has the column {name!r} twice. Remove one.")
    if like and not first.is_headerless and {like.query, like.positive} <= set(first.names):
        query, positive = like.query, like.positive
    else:
        query, positive = choose_fields(first, settings.query_field, settings.positive_field)
    layout = Layout(query, positive, *_are_ids(first, query, positive, settings))
    if not settings.positive_field and is_a(names.POSITIVE, positive):
        more = (name for name in first.names if is_a(names.NUMBERED_POSITIVE, name))
        layout = replace(layout, more=tuple(name for name in more if name != positive))
    return _labelled(layout, first, settings)


def _are_ids(
    first: FirstRecords, query: str, positive: str, settings: NegativesSettings
) -> tuple[bool, bool]:
    query_is_id = bool(settings.queries) or is_a(names.QUERY_ID, query)
    query_is_id |= first.is_headerless and holds_codes(first, query)
    is_plain = first.is_headerless or is_a(names.POSITIVE, positive)  # unlike an `answer` of 42
    may_be = query_is_id or (bool(settings.corpus) and is_plain)
    by_name = is_a(names.POSITIVE_ID, positive) or is_a(names.PASSAGE_ID, positive)
    has_words = any(" " in str(one).strip() for one in items_in(first, positive))
    by_values = may_be and holds_codes(first, positive)
    return query_is_id, by_name or by_values or (bool(settings.queries) and not has_words)


def has_titles(first: FirstRecords, layout: Layout) -> bool:
    items = items_in(first, layout.positive)
    return any(isinstance(one, dict) and bool(one.get("title")) for one in items)


def _labelled(layout: Layout, first: FirstRecords, settings: NegativesSettings) -> Layout:
    if plain(settings.label_field or "") == _NO_LABELS:
        return layout
    inside = [
        name for item in items_in(first, layout.positive) if type(item) is dict for name in item
    ]
    name = settings.label_field if settings.label_field in inside else None
    name = name or given_field(first, settings.label_field) or _label_field(layout, first, inside)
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
