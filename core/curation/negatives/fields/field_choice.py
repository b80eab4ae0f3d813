"""Which field holds the query and which the positive: by names, and then by places."""

import re
from collections.abc import Sequence
from typing import Any

from .....storage.errors import InputError
from .....storage.formats.fields import plain
from .....storage.inputs.first_records import FirstRecords, is_code
from . import names
from .labels import as_number
from .layout import POSITIVE_FLAG, QUERY_FLAG, items_of
from .names import is_a


def choose_fields(first: FirstRecords, query: str | None, positive: str | None) -> tuple[str, str]:
    choose = _by_columns if first.is_headerless else _by_names
    return choose(first, given_field(first, query), given_field(first, positive))


def given_field(first: FirstRecords, name: str | None) -> str | None:
    """A table's column may be given by its number."""
    if not name or name in first.names or first.file.format == "jsonl":
        return name
    if first.table and name.isdecimal() and 0 < int(name) <= len(first.names):
        return first.names[int(name) - 1]
    if {plain(name), plain(name.partition(".")[0])}.isdisjoint(map(plain, first.names)):
        raise InputError(f"{first.file.path} has no column {name!r}. {_advice(first)}")
    return name


def _by_place(first: FirstRecords, *given: str | None) -> list[str | None]:
    free = iter(_others(first, *given))
    return [one or next(free, None) for one in given]


def _by_columns(first: FirstRecords, query: str | None, positive: str | None) -> tuple[str, str]:
    if not (query or positive) and _is_trec(first):
        return first.names[0], first.names[2]
    one, other = _by_place(first, query, positive)
    if not (one and other) or one == other:
        raise _lack(first)
    codes = [holds_codes(first, name) for name in first.names]
    if not (query and positive) and holds_codes(first, one) and not all(codes):
        raise _doubt(first, "query and which the positive")
    return one, other


def _is_trec(first: FirstRecords) -> bool:
    """Its qrels have a query, a round that is always 0, a passage and a grade."""
    return len(first.names) == 4 and set(first.values(first.names[1])) <= {"0", "Q0"}


def _by_names(first: FirstRecords, query: str | None, positive: str | None) -> tuple[str, str]:
    placed = _by_place(first, query, positive)
    query, positive = _usual_fields(first, query, positive, placed)
    free = _others(first, query, positive)
    texts, lacking = (
        [name for name in free if _may_be_text(first, name)],
        2 - bool(query) - bool(positive),
    )
    query_id = None if query else _named(first, free, [names.QUERY_ID], None, "query")
    passage_id = None if positive else _named(first, free, [names.PASSAGE_ID], None, "positive")
    if len(texts) < lacking:
        query, positive = query or query_id, positive or passage_id
        lacking, query_id, passage_id = 2 - bool(query) - bool(positive), None, None
    others = iter(texts)
    query, positive = query or next(others, None), positive or next(others, None)
    if not (query and positive) or plain(query) == plain(positive):
        raise _lack(first)
    if (len(texts) > lacking > 0 or query_id or passage_id) and [query, positive] != placed:
        raise _doubt(first, "query and which the positive")
    return query, positive


def _usual_fields(
    first: FirstRecords, query: str | None, positive: str | None, placed: list[str | None]
) -> tuple[str | None, str | None]:
    """Those that are given, or have a usual name."""
    texts = [name for name in _others(first, query, positive) if _may_be_text(first, name)]
    query = query or _named(first, texts, [names.QUERY], placed[0], "query")
    sure = [names.POSITIVE, names.POSITIVE_ID]
    if positive := positive or _named(first, _others(first, query), sure, placed[1], "positive"):
        return query, positive
    texts = [name for name in texts if name != query]
    usual = [names.BESIDE_A_QUERY if query else names.PASSAGE, names.ANSWERS]
    positive = _named(first, texts, usual, placed[1], "positive")
    if positive and query == placed[0] and _is_outweighed(first, positive, placed[1], texts):
        raise _doubt(first, "positive")
    return query, positive


def _others(first: FirstRecords, *taken: str | None) -> list[str]:
    return [name for name in first.names if plain(name) not in map(plain, filter(None, taken))]


def _named(
    first: FirstRecords,
    among: list[str],
    patterns: Sequence[re.Pattern[str]],
    placed: str | None,
    role: str,
) -> str | None:
    """By the first pattern that fits. Of several such fields, only a place can pick one."""
    for pattern in patterns:
        found = [name for name in among if is_a(pattern, name)]
        if len(found) == 1 or (found and all(is_a(names.NUMBERED_POSITIVE, n) for n in found[1:])):
            return found[0]
        if found and placed not in found:
            raise _doubt(first, role)
        if found:
            return placed
    return None


def _is_outweighed(first: FirstRecords, named: str, placed: str | None, texts: list[str]) -> bool:
    """As `answer` is in `question, evidence, answer`."""
    if placed not in texts or is_a(names.ANSWERS, placed):
        return False
    own, other = (sum(len(str(one)) for one in first.values(name)) for name in (named, placed))
    return other > own


def _may_be_text(first: FirstRecords, name: str) -> bool:
    if any(is_a(one, name) for one in (names.NO_TEXT, names.NEGATIVE, *names.LABELS)):
        return False
    values = first.values(name)
    return names.is_usual(name) or not values or any(as_number(one) is None for one in values)


def items_in(first: FirstRecords, name: str) -> list[Any]:
    return [item for value in first.values(name) for item in items_of(value)]


def holds_codes(first: FirstRecords, name: str) -> bool:
    items = items_in(first, name)
    return bool(items) and all(isinstance(one, str | int) and is_code(str(one)) for one in items)


def listed(fields: list[str]) -> list[str]:
    return [name[:40] for name in fields[:12]]


def _advice(first: FirstRecords) -> str:
    if first.is_headerless:
        return f"It has no header, so give {QUERY_FLAG} and {POSITIVE_FLAG} a column's number."
    return f"Choose among {listed(first.names)} with {QUERY_FLAG} and {POSITIVE_FLAG}."


def _doubt(first: FirstRecords, role: str) -> InputError:
    return InputError(f"{first.file.path}: unclear which field is the {role}. {_advice(first)}")


def _lack(first: FirstRecords) -> InputError:
    needs = f"{first.file.path} needs a field for the query and another for the positive."
    if not first.names:
        return InputError(f"{needs} {first.fault or 'It has no records'}.")
    if first.file.path.name.startswith(("queries", "corpus")):
        return InputError(f"{needs} If the pairs are ids, name their file: qrels/train.tsv.")
    return InputError(f"{needs} {_advice(first)}")
