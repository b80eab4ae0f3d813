"""All of a corpus's texts at once, as kernels take them. Nothing is copied."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ...storage.columns import as_ragged
from ...storage.curation.arrow_rows import mapped_table
from ..compute.mapped_rows import Spread
from .documents import StoredPart


@contextmanager
def mapped_texts(parts: Sequence[StoredPart], packed: bool = True) -> Iterator[Spread]:
    """Each document's text. Or its `packed` parts, if it has any."""
    parts = [part for part in parts if part.documents]
    tables, each = [mapped_table(part.path) for part in parts], []
    for part, table in zip(parts, tables, strict=True):
        texts, others = (
            Spread.of([(one.values, one.offsets) for one in map(as_ragged, table[name].chunks)])
            for name in ("text", "parts")
        )
        rows = part.stored_rows()
        are_packed = (others.lengths > 0) & packed
        addresses = np.where(are_packed, others.addresses, texts.addresses)[rows]
        each.append((addresses, np.where(are_packed, others.lengths, texts.lengths)[rows]))
    addresses, lengths = map(np.concatenate, zip(*each, strict=True))
    del each
    yield Spread(addresses, lengths, np.empty(0, np.uint8))
