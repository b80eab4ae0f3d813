"""The values of `--keep-by`, as pairs of floats that compare as exactly as the values do."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from ...storage.errors import Unusable
from ...storage.formats.fields import is_empty

_EPOCH = datetime.fromtimestamp(0, UTC)
_BEYOND_MICROSECONDS = re.compile(r":\d\d[.,]\d{6}(\d+)")


class Rank(NamedTuple):
    rounded: float
    rest: float  # what the rounding lost
    is_date: bool


def as_rank(value: Any) -> Rank | None:
    spelled = str(int(value) if isinstance(value, bool) else value).strip()
    if is_empty(value) or not spelled:
        return None
    with suppress(ArithmeticError):
        return None if (number := Decimal(spelled)).is_nan() else _split(number, False)
    with suppress(ValueError):
        date = datetime.fromisoformat(spelled)
        since = date.replace(tzinfo=date.tzinfo or UTC) - _EPOCH
        finer = _BEYOND_MICROSECONDS.search(spelled)
        return _split(
            since // timedelta(microseconds=1) + Decimal(f"0.{finer[1] if finer else 0}"), True
        )
    raise Unusable


def _split(number: Decimal, is_date: bool) -> Rank:
    rounded = float(number)
    return Rank(rounded, float(number - Decimal(rounded)) if math.isfinite(rounded) else 0, is_date)
