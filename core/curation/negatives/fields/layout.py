"""How a file's records hold pairs, and the pairs of one record."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .....storage.errors import Unusable
from .....storage.formats.documents import field_text, field_value, with_title
from .....storage.formats.fields import ABSENT, as_id, is_empty, value_at
from .labels import Labels
from .names import ITEM_TEXT, is_a

QUERY_FLAG, POSITIVE_FLAG = "--query-field", "--positive-field"


@dataclass(frozen=True)
class Layout:
    query: str
    positive: str
    query_is_id: bool = False
    positive_is_id: bool = False
    labels: Labels | None = None
    more: tuple[str, ...] = ()  # fields such as `positive_2`, which a record may leave empty

    @property
    def names(self) -> tuple[str, ...]:
        return self.query, self.positive, *self.more, *([self.labels.field] if self.labels else [])

    def pairs(self, path: Path, row: dict[str, Any]) -> tuple[str, list[str | None]]:
        """The query and its passages, with None for each whose label says no."""
        if self.query_is_id:
            query = _id(field_value(row, self.query, QUERY_FLAG))
        else:
            query = field_text(row, self.query, QUERY_FLAG)
        items = items_of(field_value(row, self.positive, POSITIVE_FLAG))
        more = (value_at(row, name) for name in self.more)
        items += [one for one in more if not (one is ABSENT or is_empty(one) or one == "")]
        passages = [_id(one) if self.positive_is_id else self._text(one) for one in items]
        if not (self.labels and items):
            return query, [*passages] or [""]
        marks = [self.labels.is_positive(one, path) for one in self.label_values(row, items)]
        return query, [one if mark else None for one, mark in zip(passages, marks, strict=True)]

    def label_values(self, row: dict[str, Any], items: list[Any]) -> list[Any]:
        assert self.labels
        if self.labels.in_passages:
            found = (value_at(item, self.labels.field) for item in items)
            return [None if one is ABSENT else one for one in found]
        value = field_value(row, self.labels.field, "--label-field")
        if len(values := value if isinstance(value, list) else [value]) != len(items):
            raise Unusable(
                f"it has {len(items)} passages, and {len(values)} in {self.labels.field!r}; each "
                "needs a label, unless all are positives and you pass --label-field none"
            )
        return values

    def _text(self, item: Any) -> str:
        if isinstance(item, dict) and (name := _text_name(item)):
            return with_title(item, field_text(item, name, POSITIVE_FLAG))
        return field_text({self.positive: item}, self.positive, POSITIVE_FLAG)


def items_of(value: Any) -> list[Any]:
    """The passages in a field. `datasets` keeps a list of objects as an object of lists."""
    if isinstance(value, dict) and isinstance(texts := value.get(_text_name(value)), list):
        lists = {n: one for n, one in value.items() if type(one) is list and len(one) == len(texts)}
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    is_chat = isinstance(value, list) and any(map(_is_turn, value))
    return [*value] if isinstance(value, list) and not is_chat else [value]


def _is_turn(item: Any) -> bool:
    return isinstance(item, dict) and not item.keys().isdisjoint(["role", "from"])


def _text_name(item: dict[str, Any]) -> str | None:
    return "text" if "text" in item else next((one for one in item if is_a(ITEM_TEXT, one)), None)


def _id(value: Any) -> str:
    return "" if is_empty(value) else as_id(value).strip()
