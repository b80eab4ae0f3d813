"""The checks on a value that every kind of record shares."""

import math


class Unusable(Exception):
    """Why one record cannot be used."""


def is_empty(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))  # pandas' empty cell


def as_unicode(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise Unusable(
            f"character {error.start + 1} is not valid Unicode; save the file as UTF-8"
        ) from None
    return text


def as_id(value: object) -> str:
    if is_empty(value) or isinstance(value, bool | list | dict):
        raise Unusable(f"the id is {value!r:.40}; it must be text or a number")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # pandas turns a column of integers with a gap into floats
    return as_unicode(value.hex() if isinstance(value, bytes) else str(value))
