"""Work on some of a part's documents, a batch at a time on all threads."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa

from ...storage.progress import Advance, unwatched
from ..compute.background import Background
from ..compute.threads import thread_count
from .documents import StoredPart

Outcome = TypeVar("Outcome")


def on_wanted(
    part: StoredPart,
    wanted: np.ndarray,
    columns: Sequence[str],
    work: Callable[[pa.RecordBatch, np.ndarray, int], Outcome],
    advance: Advance = unwatched,
) -> Iterator[Outcome]:
    """In order. `work` gets a batch, its wanted rows, and the part's row that it starts at."""
    first = 0
    with Background(thread_count()) as threads:
        for batch in part.batches(*columns):
            if len(rows := np.flatnonzero(wanted[first : first + len(batch)])):
                yield from threads.run(work, batch, rows, first)
            first += len(batch)
            advance(len(batch))
        yield from threads.finish()
