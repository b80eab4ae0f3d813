"""The bytes that go with a passage, so that what is left is spaced as before."""

import numpy as np

from ...compute.compiled import kernel
from ...compute.helpers import helper
from ...compute.mapped_rows import Spread, row_of
from .ends import after_spaces, before_spaces, newlines_in


def spans_of(texts: Spread, cuts: np.ndarray) -> np.ndarray:
    """Rows of a document, a start and a stop. Cuts with only spaces between them become one."""
    spans = np.stack([cuts["document"], cuts["start"], cuts["stop"]], axis=1, dtype=np.int64)
    return spans[: _widen(texts, spans)]


@kernel
def _widen(texts: Spread, spans: np.ndarray) -> int:
    filled = cut = 0
    while cut < len(spans):
        document, start = spans[cut, 0], spans[cut, 1]
        text = row_of(texts, document)
        while (
            cut + 1 < len(spans)
            and spans[cut + 1, 0] == document
            and spans[cut + 1, 1] <= after_spaces(text, spans[cut, 2])
        ):
            cut += 1
        spans[filled, 0] = document
        spans[filled, 1], spans[filled, 2] = _with_spaces(text, start, spans[cut, 2])
        filled, cut = filled + 1, cut + 1
    return filled


@helper
def _with_spaces(text: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """Of the breaks on its two sides the larger stays, and so does the next line's indentation."""
    left, right = before_spaces(text, start), after_spaces(text, stop)
    before, own_line = newlines_in(text, left, start)
    after, next_line = newlines_in(text, stop, right)
    if not left:
        return 0, next_line
    if right == len(text) or (after >= before and right > stop):
        return left, stop
    return own_line if after else start, next_line
