"""Whether a kept document is near in meaning, from a map of documents.

Either of two near documents may list the other. If neither does, both lists are full of nearer
ones, so documents with such crowded lists are also compared directly.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...storage.corpus.result import open_result
from ...storage.corpus.vectors import GivenVectors
from ..compute.bundles import Bundle
from ..compute.helpers import helper
from ..compute.mapped_rows import Spread, row_of
from ..compute.slicing import frozen

_CROWDED = 1 << 12  # the latest that were kept. All of them could take quadratic time.


class Meanings(Bundle):
    least: float  # cosine
    neighbors: np.ndarray
    scores: np.ndarray
    documents: np.ndarray  # of each row
    rows: np.ndarray  # of each document, or -1
    vectors: Spread  # of each row
    halves: np.ndarray  # the value of each float16, which Numba lacks
    is_kept: np.ndarray  # each row
    matches: np.ndarray  # for each row, the nearest kept one that lists it
    cosines: np.ndarray
    crowded: np.ndarray  # kept rows, and last their count


@contextmanager
def meanings(folder: Path | None, least: float | None, documents: int) -> Iterator[Meanings | None]:
    if not folder:
        yield None  # and nothing here is compiled
        return
    result = open_result(folder)
    owners = frozen(result.corpus.chunk_documents)
    vectors = [GivenVectors.vectors.read(piece) for piece in result.chunk_vectors.pieces[1:]]
    rows, count = np.full(documents, -1, np.int32), len(owners)
    rows[owners] = np.arange(count)
    yield Meanings(
        least or 1.0,
        frozen(result.neighbors),
        frozen(result.scores),
        owners,
        rows,
        Spread.of(
            [(one.view(np.uint16), np.arange(len(one) + 1) * one.shape[1]) for one in vectors]
        ),
        np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32),
        np.zeros(count, bool),
        np.full(count, -1, np.int32),
        np.full(count, -1, np.float32),
        np.zeros(_CROWDED + 1, np.int64),
    )


@helper
def keep(near: Meanings, document: int) -> None:
    row = near.rows[document]
    if row < 0:
        return
    near.is_kept[row] = True
    for other, cosine in zip(near.neighbors[row], near.scores[row]):  # noqa: B905
        if cosine >= near.least and cosine > near.cosines[other]:
            near.matches[other], near.cosines[other] = row, cosine
    if near.scores[row, -1] >= near.least:
        near.crowded[near.crowded[-1] % _CROWDED] = row
        near.crowded[-1] += 1


@helper
def kept_match(near: Meanings, document: int) -> tuple[Any, Any]:
    """A kept document and its cosine, or -1."""
    row = near.rows[document]
    if row < 0:
        return -1, 0.0
    for other, cosine in zip(near.neighbors[row], near.scores[row]):  # noqa: B905
        if cosine >= near.least and near.is_kept[other]:
            return near.documents[other], cosine
    if near.matches[row] >= 0:
        return near.documents[near.matches[row]], near.cosines[row]
    if near.scores[row, -1] >= near.least:
        for other in near.crowded[: min(near.crowded[-1], _CROWDED)]:
            cosine = _cosine(near, row, other)
            if cosine >= near.least:
                return near.documents[other], cosine
    return -1, 0.0


@helper
def _cosine(near: Meanings, row: int, other: int) -> Any:
    own, theirs = row_of(near.vectors, row), row_of(near.vectors, other)
    product = own_squares = their_squares = 0.0
    for n in range(len(own)):
        one, another = near.halves[own[n]], near.halves[theirs[n]]
        product += one * another
        own_squares += one * one
        their_squares += another * another
    return product / max((own_squares * their_squares) ** 0.5, 1e-12)
