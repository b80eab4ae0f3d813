"""A record's fields, whose names may be in another case, have spaces round them, or be nested."""

import math
from collections.abc import Callable, Collection, Iterator
from typing import Any

from ..errors import Unusable
from .text_files import as_unicode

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


def with_value_at(value: Any, path: str, new: object) -> Any:
    """A copy with `new` in the place that `value_at` finds."""
    if isinstance(value, dict) and (name := field_named(value, path)) is not None:
        return value | {name: new}
    first, dot, rest = path.partition(".")
    place: Any = int(first) if isinstance(value, list) else field_named(value, first)
    copy = value.copy()
    copy[place] = with_value_at(value[place], rest, new) if dot else new
    return copy


def is_empty(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))  # pandas' empty cell


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def leaves(value: Any, spell: Callable[[bytes], str] = _decoded) -> Iterator[str]:
    """All that a value holds, as texts that are not empty. An object's have their names."""
    if isinstance(value, list | tuple):
        yield from (text for one in value for text in leaves(one, spell))
    elif isinstance(value, dict):
        for name in sorted(value):
            if text := "\n".join(leaves(value[name], spell)):
                yield f"{name}: {text}"
    elif not is_empty(value) and (text := spell(value) if type(value) is bytes else str(value)):
        yield text


def as_id(value: object) -> str:
    if is_empty(value) or isinstance(value, (bool, list, dict)):
        raise Unusable(f"the id is {value!r:.40}; it must be text or a number")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # pandas turns a column of integers with a gap into floats
    return as_unicode(value.hex() if isinstance(value, bytes) else str(value))


def as_object(value: Any) -> dict[str, Any]:
    if isinstance(value, Unusable):
        raise value
    if not isinstance(value, dict):
        raise Unusable(f"a {type(value).__name__}, not an object")
    return value


def first_step(names: list[str], path: str) -> tuple[str, str]:
    """The field that a path leads into, and the rest of the path."""
    if (name := field_named(names, path)) is not None:
        return name, ""
    first, _, rest = path.partition(".")
    return field_named(names, first) or str(int(first)), rest
