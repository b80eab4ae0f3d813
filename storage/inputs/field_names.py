"""Finding a field whose name is in another case, has spaces round it, or is nested."""

from collections.abc import Collection
from typing import Any

from .field_values import Unusable

ABSENT: Any = object()
USUAL_TEXT_FIELDS = {"content", "contents", "body", "raw_content", "document", "article"}


def plain(name: str) -> str:
    return name.strip().lower()


def field_named(names: Collection[str], wanted: str) -> str | None:
    if wanted in names:
        return wanted
    found = [name for name in names if plain(name) == plain(wanted)]
    if len(found) > 1:
        raise Unusable(f"both {found[0]!r} and {found[1]!r} could be the field {wanted!r}")
    return found[0] if found else None


def value_at(value: Any, path: str) -> Any:
    """`meta.title` and `turns.0.text` lead into objects and lists. `ABSENT` if nothing is there."""
    if isinstance(value, dict) and (name := field_named(value, path)) is not None:
        return value[name]
    first, dot, rest = path.partition(".")
    if isinstance(value, list) and first.isdecimal() and int(first) < len(value):
        return value_at(value[int(first)], rest) if dot else value[int(first)]
    if isinstance(value, dict) and dot and (name := field_named(value, first)) is not None:
        return None if value[name] is None else value_at(value[name], rest)
    return ABSENT
