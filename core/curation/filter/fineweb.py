"""The measures of FineWeb's rules (Penedo et al., 2024), in the order of `rules.FINEWEB`."""

import numpy as np

from ...compute.helpers import helper
from .page import FULL_STOP, NEWLINE, Page, code_at, kind_at, stripped
from .repeats import repeated_blocks


@helper
def measure_fineweb(
    page: Page, length: int, words: int, short: int, found: np.ndarray, column: int
) -> None:
    lines = ended = short_lines = place = 0
    breaks = -1
    while place <= length:
        end = place
        while code_at(page, end) != NEWLINE:
            end += 1
        start, stop = stripped(page, place, end)
        if start < stop:
            lines, short_lines = lines + 1, short_lines + (end - place <= short)
            ended += kind_at(page, stop - 1) & FULL_STOP != 0
        breaks, place = breaks + 1, end + 1
    found[column], found[column + 1] = ended / max(lines, 1), short_lines / max(lines, 1)
    found[column + 2] = repeated_blocks(page, 0, length, 1, False)[1] / max(length - breaks, 1)
    found[column + 3] = breaks / max(words, 1)
