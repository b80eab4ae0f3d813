"""The texts of a part that are still to be judged, a batch at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from ....storage.columns import as_ragged
from ...compute.background import Background
from ...compute.threads import thread_count
from ...corpus.documents import StoredPart

Outcome = TypeVar("Outcome")


class Texts(NamedTuple):
    """Each is the record's own text, without what only describes it."""

    rows: np.ndarray  # in their part
    values: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    can_be_cut: np.ndarray


def texts_of(batch: pa.RecordBatch, chosen: np.ndarray, first: int = 0) -> Texts:
    whole = as_ragged(batch["text"])
    own = batch["own_bytes"].fill_null(-1).to_numpy()[chosen]
    starts, values = whole.offsets[chosen], whole.values.view()
    values.flags.writeable = False  # as mapped ones are, or kernels would be compiled for both
    stops = starts + np.where(own < 0, whole.lengths[chosen], own)
    is_joined = batch["is_joined"].fill_null(False).to_numpy(zero_copy_only=False)
    return Texts(first + chosen, values, starts, stops, ~is_joined[chosen])


def in_batches(
    work: Callable[[Texts], Outcome], part: StoredPart, wanted: np.ndarray
) -> Iterator[Outcome]:
    """In order, and worked on side by side."""
    first = 0
    with Background(thread_count()) as threads:
        for batch in part.batches("text", "own_bytes", "is_joined"):
            if len(chosen := np.flatnonzero(wanted[first : first + len(batch)])):
                yield from threads.run(work, texts_of(batch, chosen, first))
            first += len(batch)
        yield from threads.finish()
