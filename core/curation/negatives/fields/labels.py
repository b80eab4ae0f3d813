"""Which rows of labelled pairs are positives."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .....storage.errors import InputError, Unusable
from .....storage.formats.fields import is_empty
from .names import spelled

_YES = "1 true yes relevant positive entailment entails duplicate equivalent"
_NO = "0 -1 false no irrelevant not_relevant negative not_entailment contradiction neutral"
_NO += " not_duplicate not_equivalent"
_MEANINGS: dict[str, bool] = {word: word in _YES.split() for word in f"{_YES} {_NO}".split()}


def as_number(value: Any) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        number = float(value.replace(",", ".") if isinstance(value, str) else value)
        return number if math.isfinite(number) else None
    return None


def _word(value: Any) -> str:
    return spelled(str(value)) if (number := as_number(value)) is None else f"{number + 0:.15g}"


def is_yes_or_no(value: Any) -> bool:
    return _word(value) in _MEANINGS


@dataclass(frozen=True)
class Labels:
    field: str
    in_passages: bool = False  # each passage of a list has its own
    classes: tuple[str, ...] = ()  # what the numbers stand for
    least: float | None = None  # --min-label
    wanted: str | None = None  # --positive-label

    def is_positive(self, value: Any, file: object) -> bool:
        """A grade that no flag explains stops the run: to skip it would lose the best pairs."""
        if is_empty(value) or isinstance(value, list | dict) or not str(value).strip():
            raise Unusable(f"the label {self.field!r} is {value!r:.40}")
        if self.wanted is not None:
            return _word(self.wanted) in (_word(value), self._named(value))
        if self.least is not None:
            if (number := as_number(value)) is None:
                raise Unusable(f"the label {value!r:.40} is no number, which --min-label needs")
            return number >= self.least
        if (meaning := _MEANINGS.get(self._named(value))) is not None:
            return meaning
        if as_number(value) is None:
            raise Unusable(f"the label {value!r:.40} says neither yes nor no")
        raise self.doubt([value], file)

    def _named(self, value: Any) -> str:
        is_class = type(value) is int and 0 <= value < len(self.classes)
        return _word(self.classes[value] if is_class else value)

    def check(self, values: list[Any], file: object) -> None:
        """On the first records, so that the advice can name the values."""
        is_explained = self.least is not None or self.wanted is not None
        if not is_explained and any(self._named(value) not in _MEANINGS for value in values):
            raise self.doubt(values, file)

    def doubt(self, values: list[Any], file: object) -> InputError:
        seen = sorted({self._named(value)[:40] for value in values})
        some = ", ".join(seen if len(seen) < 7 else [*seen[:3], "...", *seen[-3:]])
        ways = ["--positive-label with the label of the positives"]
        if all(as_number(one) is not None for one in seen):
            ways.insert(0, "--min-label with the lowest that counts")
        return InputError(
            f"{file}: the field {self.field!r} holds {some}, so it is unclear which rows are "
            f"positives. Pass {', or '.join(ways)}, or --label-field none if all rows are."
        )

    def described(self) -> str:
        if self.wanted is not None:
            return f"{self.field!r} is {self.wanted}"
        return f"{self.field!r} " + (
            "says yes" if self.least is None else f"is {self.least:g} or more"
        )
