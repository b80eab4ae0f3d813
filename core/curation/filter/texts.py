"""The texts of a part that are still to be judged, a batch at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from ....storage.columns import as_ragged
from ...corpus.documents import StoredPart
from ...corpus.threaded import on_wanted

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
    columns = "text", "own_bytes", "is_joined"
    return on_wanted(part, wanted, columns, lambda *chosen: work(texts_of(*chosen)))
