"""A row's start and end: places in its file, or where its clip was cut from."""

from ..errors import Unusable
from .utterance import SPAN_SECONDS

_ROUNDING = 0.01  # seconds

Time = float | None


class UnplacedRow(Unusable):
    """The audio's length does not tell what a row's start and end mean."""


def placed(times: list[Time], offset: float, length: float, rate: int) -> tuple[float, float]:
    """The start and the duration in seconds, in audio of `length`.

    `times` are the row's start, end and duration. The first two are in a unit that is not known.
    """
    start, end, duration = times
    rest, spans = length - offset, _spans(start, end, rate)
    part = _part(start, end, duration, spans) if offset in (0, start) else None
    beyond = sum(part) - length if part else float("inf")
    if part and beyond <= _ROUNDING:
        return part[0], min(part[1], length - part[0])
    accounts = [duration] if duration else spans.values()
    if any(_agree(one, rest) for one in accounts) and not _marks_less(end, spans, length, rest):
        return offset, min(duration or rest, rest)
    if part and beyond <= SPAN_SECONDS and part[0] < length:
        return part[0], length - part[0]
    given = zip(("start", "end", "duration"), times, strict=True)
    named = ", ".join(f"{name} {value:.10g}" for name, value in given if value is not None)
    raise UnplacedRow(
        f"its times ({named or 'no numbers'}) are neither surely a part of its audio of "
        f"{length:g} s nor the whole"
    )


def _agree(one: float, other: float) -> bool:
    return abs(one - other) <= SPAN_SECONDS


def _spans(start: Time, end: Time, rate: int) -> dict[int, float]:
    """The seconds from start to end, by units in a second: as seconds, samples or milliseconds."""
    if end is None or end <= (start or 0):
        return {}
    spans = {unit: round((end - (start or 0)) / unit, 9) for unit in (1, rate, 1000)}
    return {unit: span for unit, span in spans.items() if unit == 1 or span >= SPAN_SECONDS}


def _part(
    start: Time, end: Time, duration: Time, spans: dict[int, float]
) -> tuple[float, float] | None:
    """The times as places in the file. Only a duration can show another unit than seconds."""
    if start is None:
        return None
    if end is None:
        return (start, duration) if duration else None
    if not duration:
        return (start, spans[1]) if spans else None
    unit = min(spans, key=lambda unit: abs(spans[unit] - duration), default=None)
    return (start / unit, spans[unit]) if unit and _agree(spans[unit], duration) else None


def _marks_less(end: Time, spans: dict[int, float], length: float, rest: float) -> bool:
    """The duration may be the file's, with the start and end marking a part of it."""
    if end is None or any(_agree(span, rest) for span in spans.values()):
        return False
    return any(end / unit <= length + SPAN_SECONDS for unit in spans)
