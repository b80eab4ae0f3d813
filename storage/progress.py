"""How any work says how far it is, and how long its stages took."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

from .errors import warn_once

Advance = Callable[[float], None]


def unwatched(amount: float) -> None: ...


class Progress(NamedTuple):
    """For a stage that learns its own size, or has something to say."""

    bar: Callable[[str, int, str], AbstractContextManager[Advance]]  # stage, total, unit
    note: Callable[[str], None]
    warn: Callable[[str], None]


SILENT = Progress(lambda *_: nullcontext(unwatched), lambda _: None, warn_once)


class StageTimes:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = round(self.seconds.get(stage, 0) + time.perf_counter() - start, 3)
